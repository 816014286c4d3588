//! An installed torch wheel and its requirements, which name the wheel that provides a missing library.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, paths};

use crate::catalog;

#[derive(Clone, Debug, Default)]
pub struct Wheel {
    /// The site: the folder that holds `torch`, usually `site-packages`.
    pub site: PathBuf,
    pub version: Option<String>,
    /// The wheel's own `.dist-info` folder.
    pub record: PathBuf,
    /// The `.dist-info` folders of all the wheels in the site.
    pub records: Vec<PathBuf>,
    /// The wheel's requirements, without spaces, parentheses or conditions.
    pub requirements: Vec<String>,
    /// The requirements of the `cuda-toolkit` wheel in the same site.
    pub toolkit_requirements: Vec<String>,
}

/// Returns the requirements in a wheel's `METADATA` as they are written, with their conditions.
pub fn declared_requirements(metadata: &str) -> impl Iterator<Item = &str> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim()))
}

fn requirements(metadata: &str) -> Vec<String> {
    let values = declared_requirements(metadata).filter_map(|value| value.split(';').next());
    values
        .map(|value| value.replace([' ', '(', ')'], ""))
        .collect()
}

impl Wheel {
    /// Reads the wheel whose `torch` folder is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let site = root.parent().filter(|_| root.ends_with("torch"))?;
        let names = files::names_in(site)
            .into_iter()
            .filter(|name| name.as_encoded_bytes().ends_with(b".dist-info"));
        let mut wheel = Self {
            records: names.map(|name| site.join(name)).collect(),
            ..Self::default()
        };
        let metadata = |record: &PathBuf| files::read_text(&record.join("METADATA"));
        let mut torch_records = wheel.records_of("torch");
        // `pip install --target --upgrade` leaves the records of earlier releases behind.
        if torch_records.len() > 1 {
            let stated = files::read_text(&root.join("version.py"))
                .and_then(|text| Version::after(&text, "__version__ ="));
            let release = |record: &PathBuf| {
                Version::after(&paths::name_of(record).to_string_lossy(), "torch-")
            };
            torch_records.sort_by_key(|record| {
                (
                    release(record) == stated,
                    release(record).map(|release| release.numbers()),
                )
            });
        }
        let toolkit = wheel.records_of("cuda-toolkit").last().and_then(metadata);
        wheel.record = torch_records.pop()?;
        let parsed = Self::parse(
            site,
            &metadata(&wheel.record)?,
            &toolkit.unwrap_or_default(),
        );
        Some(Self {
            record: wheel.record,
            records: wheel.records,
            ..parsed
        })
    }

    /// Returns the requirements of another wheel in a site.
    pub(crate) fn requirements_of(site: &Path, package: &str) -> Vec<String> {
        let records = files::expand(site, &format!("{package}-*.dist-info/METADATA"));
        let metadata = records.last().and_then(|record| files::read_text(record));
        requirements(&metadata.unwrap_or_default())
    }

    /// Returns the `.dist-info` folders of a package, for any release.
    fn records_of(&self, name: &str) -> Vec<PathBuf> {
        let start = format!("{}-", name.replace('-', "_"));
        let is_for_package = |record: &&PathBuf| {
            paths::name_of(record)
                .as_encoded_bytes()
                .starts_with(start.as_bytes())
        };
        self.records
            .iter()
            .filter(is_for_package)
            .cloned()
            .collect()
    }

    fn parse(site: &Path, metadata: &str, toolkit_metadata: &str) -> Self {
        let version = metadata
            .lines()
            .find_map(|line| line.strip_prefix("Version:"));
        Self {
            site: site.to_owned(),
            version: version.map(|version| version.trim().to_owned()),
            requirements: requirements(metadata),
            toolkit_requirements: requirements(toolkit_metadata),
            ..Self::default()
        }
    }

    /// Returns the version specifier of the wheel's requirement on `cuda-toolkit`, such as `==13.2.2`.
    pub(crate) fn toolkit_specifier(&self) -> Option<String> {
        let mut requirements = self.requirements.iter();
        let rest = requirements.find_map(|requirement| requirement.strip_prefix("cuda-toolkit"))?;
        Some(rest.rsplit(']').next()?.to_owned())
    }

    /// Returns the requirement that installs a library, such as `nvidia-nvshmem-cu13==3.7.2`.
    pub(crate) fn requirement_for(&self, stem: &str) -> Option<String> {
        if catalog::is_torch(stem) {
            return Some(format!("torch=={}", self.version.as_ref()?));
        }
        let component = catalog::nvidia_component(stem)?;
        let names_component = |requirement: &&String| {
            let rest = requirement
                .strip_prefix("nvidia-")
                .and_then(|rest| rest.strip_prefix(component.wheel));
            rest.is_some_and(|rest| {
                rest.starts_with("-cu") || rest.starts_with(['=', '<', '>', '~'])
            })
        };
        let through_toolkit = || {
            let (extra, specifier) = (component.toolkit_extra, self.toolkit_specifier()?);
            let exact = self
                .toolkit_requirements
                .iter()
                .find(names_component)
                .map(|requirement| requirement.replace(".*", ""));
            exact.or_else(|| {
                (!extra.is_empty()).then(|| format!("cuda-toolkit[{extra}]{specifier}"))
            })
        };
        self.requirements
            .iter()
            .find(names_component)
            .cloned()
            .or_else(through_toolkit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_requirement_comes_from_torch_or_from_the_toolkit() {
        let torch = "Version: 2.15.0\r\nRequires-Dist: nvidia-cusparselt-cu13 (==0.8); os_name\r\n\
                     Requires-Dist: cuda-toolkit[cublas,cusparse]==13.2\r\n\r\nRequires-Dist: nvidia-nccl==1";
        let wheel = Wheel::parse(Path::new(""), torch, "Requires-Dist: nvidia-cublas==13.4.*");
        let requirement = |stem| wheel.requirement_for(stem).unwrap_or_default();
        assert_eq!(requirement("c10"), "torch==2.15.0");
        assert_eq!(requirement("cusparselt"), "nvidia-cusparselt-cu13==0.8");
        assert_eq!(requirement("cublaslt"), "nvidia-cublas==13.4");
        assert_eq!(requirement("cusparse"), "cuda-toolkit[cusparse]==13.2");
        assert_eq!(requirement("nccl"), "");
    }

    #[test]
    fn of_two_records_the_later_release_counts() {
        let site = tempfile::tempdir().unwrap();
        for version in ["2.9.0", "2.10.0"] {
            let record = site.path().join(format!("torch-{version}.dist-info"));
            std::fs::create_dir(&record).unwrap();
            std::fs::write(record.join("METADATA"), format!("Version: {version}")).unwrap();
            let wheel = Wheel::at(&site.path().join("torch")).unwrap();
            assert_eq!(wheel.version.unwrap(), version);
        }
    }
}
