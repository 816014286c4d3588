//! A project's torch-sys, and what it asks of libtorch and of the C++ compiler.

use std::path::PathBuf;

use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;

use super::manifest::Manifest;
use crate::catalog;

#[derive(Clone, Debug)]
pub struct TorchSys {
    pub version: Version,
    /// Whether torch-sys comes from Git. A checkout can need another libtorch than the release with the same number.
    pub from_git: bool,
    /// Whether torch-sys is a path dependency, which Cargo has not downloaded.
    pub is_local: bool,
    /// Whether the `download-libtorch` feature is on.
    pub can_download: bool,
    /// The file that names this torch-sys: the lock file, or the manifest if no current lock file lists it.
    pub named_in: PathBuf,
    /// The build script, or `None` if Cargo has not fetched the source yet.
    pub script: Option<BuildScript>,
}

/// The facts that are read from torch-sys's `build.rs`.
#[derive(Clone, Debug)]
pub struct BuildScript {
    pub path: PathBuf,
    pub libtorch: Option<Version>,
    /// The C++ standard, such as 17 for `-std=c++17`.
    pub cxx_standard: Option<u32>,
}

impl TorchSys {
    /// Describes a release in the registry whose source has not been read, so that only the tables apply.
    pub fn of_release(version: Version) -> Self {
        Self {
            version,
            from_git: false,
            is_local: false,
            can_download: false,
            named_in: "Cargo.toml".into(),
            script: None,
        }
    }

    /// Returns the release of libtorch that torch-sys's build script names.
    pub(crate) fn stated_libtorch(&self) -> Option<&Version> {
        self.script.as_ref()?.libtorch.as_ref()
    }

    /// Returns the path of the build script, if the script names a release of libtorch.
    pub fn stated_in(&self) -> Option<PathBuf> {
        let script = self
            .script
            .as_ref()
            .filter(|script| script.libtorch.is_some())?;
        Some(script.path.clone())
    }

    /// Whether torch-sys comes from a path or from Git, and so may differ from the release with the same number.
    pub fn is_fork(&self) -> bool {
        self.is_local || self.from_git
    }

    /// Whether the libtorch that torch-sys needs is unknown. That includes a Git checkout that is not fetched yet,
    /// which may need another release than its number suggests.
    pub fn is_libtorch_unknown(&self) -> bool {
        self.libtorch().is_none() || self.from_git && self.script.is_none()
    }

    /// Returns the release of libtorch that torch-sys is written for. Its build script takes priority over the table.
    pub fn libtorch(&self) -> Option<Version> {
        let stated = self.stated_libtorch().cloned();
        stated.or_else(|| catalog::libtorch_for_torch_sys(&self.version))
    }

    /// Whether [`libtorch`](Self::libtorch) is more than a guess.
    pub fn is_libtorch_certain(&self) -> bool {
        self.stated_libtorch().is_some() || !self.from_git && self.libtorch().is_some()
    }

    pub(crate) fn cxx_standard(&self) -> u32 {
        let stated = self.script.as_ref().and_then(|script| script.cxx_standard);
        stated.unwrap_or_else(|| catalog::cxx_standard(&self.version))
    }
}

impl BuildScript {
    pub fn read(manifest: &Manifest) -> Option<Self> {
        let path = manifest.build_script()?;
        Some(Self::parse(&files::read_text(&path)?, path))
    }

    fn parse(source: &str, path: PathBuf) -> Self {
        let lines = source.lines().map(str::trim_start);
        let code: String = lines
            .filter(|line| !line.starts_with("//"))
            .flat_map(str::split_whitespace)
            .collect();
        let libtorch = only_value(&code, "constTORCH_VERSION:", |rest| {
            let (_, value) = rest.split(';').next()?.split_once('=')?;
            Version::leading(value.strip_prefix('"')?)
        });
        let cxx_standard = only_value(&code, "\"-std=c++", |rest| {
            rest.split('"').next()?.parse().ok()
        });
        Self {
            path,
            libtorch,
            cxx_standard,
        }
    }
}

/// Reads the value that follows `label`. Returns `None` if the code has several different values, as it may for
/// different features.
fn only_value<T: PartialEq>(code: &str, label: &str, read: fn(&str) -> Option<T>) -> Option<T> {
    let mut values = code.split(label).skip(1).map(read);
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_read_however_the_constant_is_laid_out() {
        let read = |source| BuildScript::parse(source, PathBuf::new()).libtorch;
        for source in [
            "const TORCH_VERSION: &str = \"2.99.1\";",
            "pub const TORCH_VERSION : &'static str =\r\n    \"2.99.1+cpu\"; // \"1.0\"",
            "// const TORCH_VERSION: &str = \"2.4.0\";\nconst TORCH_VERSION: &str = \"2.99.1\";",
        ] {
            assert_eq!(read(source), Some(Version::new(2, 99, 1)), "{source}");
        }
        for source in [
            "",
            "const TORCH_VERSION: &str = env!(\"2.4\");",
            "const OLD_TORCH_VERSION: &str = \"2.4.0\";",
            "#[cfg(a)] const TORCH_VERSION: &str = \"2.4.0\"; #[cfg(b)] const TORCH_VERSION: &str = \"2.5.0\";",
        ] {
            assert_eq!(read(source), None, "{source}");
        }
    }

    #[test]
    fn the_build_script_takes_priority_over_the_table() {
        let mut torch_sys = TorchSys::of_release(Version::new(0, 22, 0));
        let wants = |torch_sys: &TorchSys| {
            (
                torch_sys.libtorch().unwrap().series(),
                torch_sys.cxx_standard(),
            )
        };
        assert_eq!(wants(&torch_sys), ((2, 9), 17));
        let source = "const TORCH_VERSION: &str = \"2.99.0\"; a.flag(\"-std=c++23\")";
        torch_sys.script = Some(BuildScript::parse(source, PathBuf::new()));
        assert_eq!(wants(&torch_sys), ((2, 99), 23));
    }
}
