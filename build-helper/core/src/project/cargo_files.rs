//! Where Cargo keeps a workspace's lock file, and the sources of the packages in it. Nothing is
//! fetched or unpacked.

use std::path::{Path, PathBuf};

use toml::Value;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, paths};

use super::config::ConfigFiles;
use super::lockfile::{Locked, Lockfile, NonRegistrySource};
use super::manifest::Manifest;
use super::torch_sys::{BuildScript, TorchSys};

/// The most levels below the top of a Git repository at which its packages are looked for.
const DEEPEST_PACKAGE: usize = 5;
const LOCKFILE_VARIABLE: &str = "CARGO_RESOLVER_LOCKFILE_PATH";

pub struct CargoFiles<'a> {
    pub workspace_root: &'a Path,
    /// The folder in which Cargo is run.
    pub working_folder: &'a Path,
    /// The `--config` and `-Z` options with which Cargo is run.
    pub options: &'a [String],
    pub config: &'a ConfigFiles,
    pub environment: &'a Environment,
}

impl CargoFiles<'_> {
    pub fn lockfile_path(&self) -> PathBuf {
        let from_variable = self.environment.get_untracked(LOCKFILE_VARIABLE);
        let configured = from_variable
            .map(|path| self.working_folder.join(path))
            .or_else(|| self.config.lockfile_path());
        configured
            .filter(|_| self.honours_lockfile_path())
            .unwrap_or_else(|| self.workspace_root.join("Cargo.lock"))
    }

    /// Whether Cargo honours `resolver.lockfile-path`. Before 1.97, it does so only with an unstable flag. The test is
    /// to pass a name other than `Cargo.lock`, which a Cargo that honours the setting rejects.
    fn honours_lockfile_path(&self) -> bool {
        let bad_name = "--config=resolver.lockfile-path='no-lock-file'";
        let arguments = ["metadata", "--no-deps", "--format-version=1", bad_name];
        self.run_cargo(&arguments).is_none()
    }

    /// Runs Cargo offline, and returns its output. Returns `None` if Cargo fails or is not installed.
    fn run_cargo(&self, arguments: &[&str]) -> Option<String> {
        let mut environment = self.environment.clone();
        environment.set("RUSTUP_AUTO_INSTALL", "0");
        let manifest = self.workspace_root.join("Cargo.toml");
        let mut words = vec![arguments[0]];
        words.extend(self.options.iter().map(String::as_str));
        words.extend(&arguments[1..]);
        words.extend(["--offline", "--manifest-path", manifest.to_str()?]);
        let cargo = environment.cargo()?;
        environment.ask_in(self.working_folder, &cargo, &words).ok()
    }

    /// Returns the packages that a `[patch]` in the workspace's manifest or in the configuration replaces.
    pub fn patches(&self) -> Vec<(String, NonRegistrySource)> {
        let manifest = Manifest::read(self.workspace_root);
        let from_config = self.config.files.iter().map(|file| &file.table);
        let tables = manifest.iter().map(Manifest::table).chain(from_config);
        let registries = tables.filter_map(|table| table.get("patch")?.as_table());
        let patches = (registries.flatten()).filter_map(|(_, patches)| patches.as_table());
        let describe = |(key, patch): (&String, &Value)| {
            let name = patch.get("package").and_then(Value::as_str).unwrap_or(key);
            let path = patch.get("path").map(|_| NonRegistrySource::Path);
            let source = path.or(patch.get("git").map(|_| NonRegistrySource::Git))?;
            Some((name.to_owned(), source))
        };
        patches.flatten().filter_map(describe).collect()
    }

    /// Describes the torch-sys in a lock file. If `dependent` is given, only a torch-sys that the package of that name
    /// depends on counts.
    pub fn torch_sys(&self, lockfile: &Lockfile, dependent: Option<&str>) -> Option<TorchSys> {
        let locked = lockfile.torch_sys(dependent)?;
        let mut used = locked.dependencies.iter();
        Some(TorchSys {
            version: Version::leading(&locked.version)?,
            from_git: locked.commit().is_some(),
            is_local: locked.source.is_empty(),
            can_download: used
                .any(|&index| matches!(&*lockfile.packages[index].name, "ureq" | "curl")),
            named_in: lockfile.path.clone(),
            script: self
                .manifest(locked)
                .and_then(|manifest| BuildScript::read(&manifest)),
        })
    }

    /// Describes a torch-sys from a registry, which the manifest `named_in` asks for and no lock file lists yet.
    pub fn unlocked_torch_sys(&self, version: Version, named_in: PathBuf) -> TorchSys {
        let folders = self.config.vendor_folders().chain(self.registries());
        let manifest = find_among(folders, "torch-sys", version.as_str());
        TorchSys {
            named_in,
            script: manifest.and_then(|manifest| BuildScript::read(&manifest)),
            ..TorchSys::of_release(version)
        }
    }

    pub fn manifest(&self, package: &Locked) -> Option<Manifest> {
        let (name, version) = (&package.name, &package.version);
        if package.source.is_empty() {
            // The lock file has no paths, and a `[patch]` may be in any configuration file, so ask Cargo.
            let answer = self.run_cargo(&["pkgid", &format!("{name}@{version}")])?;
            let url = answer.lines().find_map(|line| line.strip_prefix("path+"))?;
            return Manifest::read(&paths::from_file_url(url)?);
        }
        let vendored = find_among(self.config.vendor_folders(), name, version);
        vendored.or_else(|| match package.commit() {
            Some(commit) => self
                .folders_of_commit(commit)
                .find_map(|folder| read_package(&folder, name, version)),
            None => find_among(self.registries(), name, version),
        })
    }

    fn registries(&self) -> impl Iterator<Item = PathBuf> {
        self.in_home("registry/src/*")
    }

    fn in_home(&self, pattern: &str) -> impl Iterator<Item = PathBuf> {
        let home = self.config.home.iter();
        home.flat_map(move |home| files::expand(home, pattern))
    }

    /// Returns the folders in Cargo's checkouts of a commit. They come level by level, so that a package is found
    /// before any test fixture with its name.
    fn folders_of_commit(&self, commit: &str) -> impl Iterator<Item = PathBuf> {
        // Each checkout is named for the start of its commit.
        let is_checkout = |folder: &PathBuf| {
            let name = folder.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| commit.starts_with(name))
        };
        let top: Vec<PathBuf> = self
            .in_home("git/checkouts/*/*")
            .filter(is_checkout)
            .collect();
        let is_plain_folder =
            |path: &PathBuf| path.is_dir() && !path.is_symlink() && !path.ends_with(".git");
        let levels = std::iter::successors(Some(top), move |level| {
            let below = level.iter().flat_map(|folder| files::expand(folder, "*"));
            Some(below.filter(is_plain_folder).collect())
        });
        levels.take(DEEPEST_PACKAGE + 1).flatten()
    }
}

fn read_package(folder: &Path, name: &str, version: &str) -> Option<Manifest> {
    Manifest::read(folder).filter(|found| found.describes(name, version))
}

/// Finds a package's manifest in folders that each hold many packages side by side.
fn find_among(
    folders: impl Iterator<Item = PathBuf>,
    name: &str,
    version: &str,
) -> Option<Manifest> {
    let mut places =
        folders.flat_map(|folder| [folder.join(format!("{name}-{version}")), folder.join(name)]);
    places.find_map(|folder| read_package(&folder, name, version))
}
