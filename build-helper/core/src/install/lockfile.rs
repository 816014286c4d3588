//! The torch-sys release that a project's `Cargo.lock` holds.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::files;
use crate::version::Version;

#[derive(Clone, Debug)]
pub struct TorchSys {
    pub version: Version,
    /// A Git checkout can want another libtorch than the release with its number.
    pub from_git: bool,
    pub lockfile: PathBuf,
}

#[derive(Default)]
struct Package<'a> {
    name: &'a str,
    version: &'a str,
    source: &'a str,
    dependencies: Vec<&'a str>,
}

/// Looks in the nearest lock file at or above `folder`. With `package`, only a torch-sys that
/// this package depends on counts.
pub fn torch_sys(folder: &Path, package: Option<&str>) -> Option<TorchSys> {
    let lockfile = folder
        .ancestors()
        .map(|folder| folder.join("Cargo.lock"))
        .find(|path| path.is_file())?;
    let text = files::read_text(&lockfile)?;
    let packages = parse(&text);
    let found = packages
        .iter()
        .find(|package| package.name == "torch-sys")?;
    let (mut pending, mut reached): (Vec<&str>, HashSet<&str>) =
        (vec![package.unwrap_or(found.name)], HashSet::new());
    while let Some(name) = pending.pop() {
        if reached.insert(name) {
            pending.extend(
                packages
                    .iter()
                    .filter(|package| package.name == name)
                    .flat_map(|package| &package.dependencies),
            );
        }
    }
    let version = Version::leading(found.version).filter(|_| reached.contains(found.name))?;
    Some(TorchSys {
        version,
        from_git: found.source.starts_with("git+"),
        lockfile,
    })
}

/// Cargo writes the file in one fixed shape, so no TOML parser need reach users' builds.
fn parse(text: &str) -> Vec<Package<'_>> {
    let mut packages: Vec<Package> = Vec::new();
    let mut in_package = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            in_package = line.starts_with("[[package]]");
            packages.extend(in_package.then(Package::default));
        }
        let Some(package) = packages.last_mut().filter(|_| in_package) else {
            continue;
        };
        let mut values = line.split(['"', '\'']).skip(1).step_by(2);
        match line
            .split(['=', '"', '\''])
            .next()
            .unwrap_or_default()
            .trim()
        {
            "name" => package.name = values.next().unwrap_or_default(),
            "version" => package.version = values.next().unwrap_or_default(),
            "source" => package.source = values.next().unwrap_or_default(),
            "" | "dependencies" => package
                .dependencies
                .extend(values.filter_map(|value| value.split(' ').next())),
            _ => {}
        }
    }
    packages
}
