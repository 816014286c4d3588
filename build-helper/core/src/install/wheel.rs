//! A torch wheel's pins, which name the package that holds a missing library.

use std::path::{Path, PathBuf};

use crate::{catalog, files};

#[derive(Clone, Debug, Default)]
pub struct Wheel {
    /// The folder that holds `torch`.
    pub site: PathBuf,
    pub version: Option<String>,
    /// Each without spaces, brackets or conditions.
    pub requirements: Vec<String>,
    /// Those of the `cuda-toolkit` wheel beside it.
    pub toolkit_requirements: Vec<String>,
}

fn requirements(metadata: &str) -> Vec<String> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    let values = headers.filter_map(|line| line.strip_prefix("Requires-Dist:")?.split(';').next());
    values
        .map(|value| value.replace([' ', '(', ')'], ""))
        .collect()
}

impl Wheel {
    /// The wheel whose `torch` folder is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let site = root.parent().filter(|_| root.ends_with("torch"))?;
        let metadata = |start: &str| {
            let records = files::expand(site, &format!("{start}*.dist-info/METADATA"));
            records
                .iter()
                .rev()
                .find_map(|record| files::read_text(record))
        };
        Some(Self::parse(
            site,
            &metadata("torch-")?,
            &metadata("cuda_toolkit-").unwrap_or_default(),
        ))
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
        }
    }

    /// Such as `nvidia-nvshmem-cu13==3.7.2`.
    pub fn requirement_for(&self, stem: &str) -> Option<String> {
        if catalog::is_torch(stem) {
            return Some(format!("torch=={}", self.version.as_ref()?));
        }
        let component = catalog::nvidia_component(stem)?;
        let names_it = |requirement: &&String| {
            let rest = requirement
                .strip_prefix("nvidia-")
                .and_then(|rest| rest.strip_prefix(component.wheel));
            rest.is_some_and(|rest| {
                rest.starts_with("-cu") || rest.starts_with(['=', '<', '>', '~'])
            })
        };
        let through_toolkit = || {
            let toolkit = self
                .requirements
                .iter()
                .find(|requirement| requirement.starts_with("cuda-toolkit["))?;
            let (extra, pin) = (component.toolkit_extra, toolkit.split_once(']')?.1);
            let exact = self
                .toolkit_requirements
                .iter()
                .find(names_it)
                .map(|pin| pin.replace(".*", ""));
            exact.or_else(|| (!extra.is_empty()).then(|| format!("cuda-toolkit[{extra}]{pin}")))
        };
        self.requirements
            .iter()
            .find(names_it)
            .cloned()
            .or_else(through_toolkit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_leads_to_its_own_pin_or_to_the_toolkits() {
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
