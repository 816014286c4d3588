//! Where Cargo keeps the sources of the packages in a lock file. Nothing is fetched or unpacked.

use std::path::{Path, PathBuf};

use torch_link_guard_core::files;
use torch_link_guard_core::project::lockfile::Locked;
use torch_link_guard_core::project::manifest::Manifest;

use super::config::CargoConfig;

/// How far below the top of a repository its packages are looked for.
const DEEPEST_PACKAGE: usize = 5;

pub struct Sources {
    patches: Vec<PathBuf>,
    vendored: Vec<PathBuf>,
    registries: Vec<PathBuf>,
    /// Each is named for the start of its commit.
    checkouts: Vec<PathBuf>,
}

impl Sources {
    pub fn new(config: &CargoConfig, workspace_root: &Path) -> Self {
        let in_home = |pattern| {
            config
                .home
                .iter()
                .flat_map(|home| files::expand(home, pattern))
                .collect()
        };
        Self {
            patches: Manifest::read(workspace_root).map_or_else(Vec::new, |root| root.patches()),
            vendored: config.vendor_folders.clone(),
            registries: in_home("registry/src/*"),
            checkouts: in_home("git/checkouts/*/*"),
        }
    }

    pub fn manifest(&self, package: &Locked) -> Option<Manifest> {
        let (name, version) = (&package.name, &package.version);
        let read =
            |folder: &Path| Manifest::read(folder).filter(|found| found.describes(name, version));
        let among = |folders: &[PathBuf]| {
            let names = [format!("{name}-{version}"), name.clone()];
            folders
                .iter()
                .find_map(|folder| names.iter().find_map(|name| read(&folder.join(name))))
        };
        if package.source.is_empty() {
            return self.patches.iter().find_map(|folder| read(folder));
        }
        among(&self.vendored).or_else(|| match package.commit() {
            Some(commit) => self
                .folders_of_commit(commit)
                .find_map(|folder| read(&folder)),
            None => among(&self.registries),
        })
    }

    /// Level by level, so that a package is found before any test fixture with its name.
    fn folders_of_commit(&self, commit: &str) -> impl Iterator<Item = PathBuf> {
        let is_checkout = |folder: &&PathBuf| {
            let name = folder.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| commit.starts_with(name))
        };
        let top: Vec<PathBuf> = self.checkouts.iter().filter(is_checkout).cloned().collect();
        let is_plain_folder =
            |path: &PathBuf| path.is_dir() && !path.is_symlink() && !path.ends_with(".git");
        let levels = std::iter::successors(Some(top), move |level| {
            let below = level.iter().flat_map(|folder| files::expand(folder, "*"));
            Some(below.filter(is_plain_folder).collect())
        });
        levels.take(DEEPEST_PACKAGE + 1).flatten()
    }
}
