//! The commands that install packages into the user's existing install.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use torch_link_guard_loader::platform::Os;

use super::fix::Fix;
use super::script::Script;
use crate::catalog::{OsExt, PYTORCH_INDEX};
use crate::report::text::listed;

const SCRIPT: Script = Script::HOST;
const STAGING_FOLDER: &str = ".torch-link-guard-download";

/// The package manager of an install.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Installer {
    /// The Python of an environment that has pip.
    Pip(PathBuf),
    /// The Python of an environment that uv made.
    Uv(PathBuf),
    /// Any pip, for a folder that no environment owns. The flags select the same Python version and platform again.
    PipTarget { site: PathBuf, flags: Vec<String> },
    Conda {
        program: &'static str,
        prefix: PathBuf,
    },
}

/// The packages to reinstall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reinstall {
    pub installer: Installer,
    /// The packages in the installer's syntax: requirements for pip, and names or URLs for conda.
    pub packages: Vec<String>,
}

impl Reinstall {
    pub fn add(&mut self, other: &Self) {
        add_new(&mut self.packages, &other.packages);
    }

    pub fn fix(&self) -> Fix {
        // An extra, such as `cuda-toolkit[cublas]`, consists only of its dependencies.
        let can_skip_dependencies = self.packages.iter().all(|package| !package.contains('['));
        let flags = match &self.installer {
            Installer::Conda { .. } => vec!["--force-reinstall"],
            Installer::PipTarget { .. } => {
                Vec::from_iter(can_skip_dependencies.then_some("--no-deps"))
            }
            // Without the first flag, pip trusts its records and does nothing.
            _ => ["--force-reinstall"]
                .into_iter()
                .chain(can_skip_dependencies.then_some("--no-deps"))
                .collect(),
        };
        let titles = self
            .packages
            .iter()
            .map(|package| package.rsplit('/').next().unwrap_or_default());
        Fix::run(
            format!("install {}", listed(titles, 3)),
            self.installer.install(&flags, &self.packages),
        )
    }
}

/// Appends the items that `list` does not contain yet.
pub(crate) fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, items: &[T]) {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

pub(crate) fn reinstall_or(reinstall: &Option<Reinstall>, otherwise: impl Into<Fix>) -> Fix {
    reinstall
        .as_ref()
        .map_or_else(|| otherwise.into(), Reinstall::fix)
}

impl Installer {
    pub fn install(&self, flags: &[&str], packages: &[String]) -> Vec<String> {
        let line = |start: &[&dyn AsRef<OsStr>], site_flags: &[String]| {
            let start = start.iter().map(|word| word.as_ref().to_owned());
            let rest = flags
                .iter()
                .map(|&flag| flag.to_owned())
                .chain(site_flags.to_vec())
                .chain(with_index(packages));
            SCRIPT.line(start.chain(rest.map(OsString::from)))
        };
        match self {
            Self::Pip(python) => vec![line(&[python, &"-m", &"pip", &"install"], &[])],
            Self::Uv(python) => vec![line(&[&"uv", &"pip", &"install", &"--python", python], &[])],
            Self::Conda { program, prefix } => {
                vec![line(&[program, &"install", &"-y", &"-p", prefix], &[])]
            }
            // With `--target`, pip's `--upgrade` deletes whole folders, even `nvidia`, which many wheels share.
            // So pip installs into a staging folder, and the files are copied from there.
            Self::PipTarget { site, flags } => {
                let staging = site.join(STAGING_FOLDER);
                let download = line(
                    &[
                        &python(),
                        &"-m",
                        &"pip",
                        &"install",
                        &"--upgrade",
                        &"--target",
                        &staging,
                    ],
                    flags,
                );
                // A leftover record would go on stating the old version.
                let remove_records = packages.iter().map(|requirement| {
                    SCRIPT.remove_matching_folders(site, &record_pattern(requirement))
                });
                let steps = [download].into_iter().chain(remove_records).chain([
                    SCRIPT.copy_contents(&staging, site),
                    SCRIPT.remove_folder(&staging),
                ]);
                vec![SCRIPT.sequence(&Vec::from_iter(steps))]
            }
        }
    }
}

/// Returns a pattern for the `.dist-info` folders of a requirement's package, whatever their version.
fn record_pattern(requirement: &str) -> String {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let name: String = requirement.chars().take_while(is_in_name).collect();
    format!("{}-*.dist-info", name.replace('-', "_"))
}

pub fn python() -> &'static str {
    Os::HOST.torch().python
}

/// Returns the packages as pip's arguments. Adds PyTorch's index for a torch or torchvision with a label such as
/// `+cu124`, which is published only there.
pub(crate) fn with_index(packages: &[String]) -> Vec<String> {
    let label = packages
        .iter()
        .find_map(|package| package.strip_prefix("torch")?.split_once('+'));
    let index =
        label.map(|(_, label)| ["--index-url".to_owned(), format!("{PYTORCH_INDEX}/{label}")]);
    packages
        .iter()
        .cloned()
        .chain(index.into_iter().flatten())
        .collect()
}

/// Returns the commands that download NVIDIA's wheels for a libtorch that no package manager owns. They link the
/// libraries into libtorch's own `folder`, where it looks first.
pub(crate) fn supply(folder: &Path, packages: &[String]) -> Vec<String> {
    const WHEELS: &str = "nvidia-wheels";
    let start = [python(), "-m", "pip", "install", "--upgrade", "--target"].map(OsString::from);
    let words = start
        .into_iter()
        .chain([folder.with_file_name(WHEELS).into()])
        .chain(packages.iter().map(OsString::from));
    let links = format!(
        "(cd {} && for file in ../{WHEELS}/nvidia/*/lib/*.so*; do [ -e \"${{file##*/}}\" ] || ln -s \"$file\" .; done)",
        SCRIPT.quote(folder)
    );
    vec![SCRIPT.line(words), links]
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn reinstall(installer: Installer, package: &str) -> Vec<String> {
        Reinstall {
            installer,
            packages: vec![package.to_owned()],
        }
        .fix()
        .commands
    }

    #[test]
    fn a_labelled_torch_comes_from_its_own_index() {
        assert_eq!(
            reinstall(
                Installer::Pip("/my env/bin/python".into()),
                "torch==2.5.1+cu124"
            ),
            [
                "'/my env/bin/python' -m pip install --force-reinstall --no-deps torch==2.5.1+cu124 --index-url https://download.pytorch.org/whl/cu124"
            ]
        );
        assert_eq!(
            reinstall(Installer::Uv("/env/bin/python".into()), "torch==2.5.1"),
            ["uv pip install --python /env/bin/python --force-reinstall --no-deps torch==2.5.1"]
        );
    }
}
