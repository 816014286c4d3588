//! The torch-sys release that a project's `Cargo.lock` holds.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::files;
use crate::version::Version;

#[derive(Clone, Debug)]
pub struct TorchSys {
    pub version: Version,
    /// A Git checkout can want another libtorch than the release with its number.
    pub from_git: bool,
    pub lockfile: PathBuf,
}

#[derive(Deserialize)]
struct Lockfile {
    #[serde(default)]
    package: Vec<Package>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    name: String,
    version: String,
    source: String,
    /// Each is a name, and a version too where two packages share the name.
    dependencies: Vec<String>,
}

/// Looks in the nearest lock file at or above `folder`. With `package`, only a torch-sys that
/// this package depends on counts.
pub fn torch_sys(folder: &Path, package: Option<&str>) -> Option<TorchSys> {
    let path = folder
        .ancestors()
        .map(|folder| folder.join("Cargo.lock"))
        .find(|path| path.is_file())?;
    parse(&files::read_text(&path)?, path, package)
}

fn parse(text: &str, path: PathBuf, package: Option<&str>) -> Option<TorchSys> {
    let lockfile: Lockfile = toml::from_str(text).ok()?;
    let torch_sys = lockfile
        .package
        .iter()
        .find(|package| package.name == "torch-sys")?;
    let is_used =
        package.is_none_or(|package| lockfile.reached_from(package).contains("torch-sys"));
    Some(TorchSys {
        version: Version::leading(&torch_sys.version).filter(|_| is_used)?,
        from_git: torch_sys.source.starts_with("git+"),
        lockfile: path,
    })
}

impl Lockfile {
    fn reached_from<'a>(&'a self, start: &'a str) -> HashSet<&'a str> {
        let mut dependencies: HashMap<&str, Vec<&str>> = HashMap::new();
        for package in &self.package {
            let names = package
                .dependencies
                .iter()
                .filter_map(|entry| entry.split(' ').next());
            dependencies.entry(&package.name).or_default().extend(names);
        }
        let (mut pending, mut reached) = (vec![start], HashSet::new());
        while let Some(name) = pending.pop() {
            reached.insert(name);
            pending.extend(dependencies.remove(name).unwrap_or_default());
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: &str = r#"
        package = [
            { name = "app", version = "0.1.0", dependencies = ["app", "tch 0.27.0"] },
            { name = "tool", version = "0.1.0" },
            { name = "tch", version = "0.27.0", dependencies = ["torch-sys"] },
            { name = "torch-sys", version = "0.27.0", source = "git+file:///tch-rs#0" },
        ]"#;

    #[test]
    fn torch_sys_counts_only_for_the_packages_that_reach_it() {
        let for_package = |package| parse(LOCK, PathBuf::new(), package);
        let torch_sys = for_package(Some("app")).unwrap();
        assert!(torch_sys.from_git && torch_sys.version.as_str() == "0.27.0");
        assert!(for_package(Some("tool")).is_none() && for_package(None).is_some());
    }

    #[test]
    fn a_lock_file_with_merge_markers_says_nothing() {
        assert!(parse(&format!("<<<<<<< HEAD\n{LOCK}"), PathBuf::new(), None).is_none());
    }
}
