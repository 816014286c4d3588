//! A `Cargo.lock`: the graph of packages, and the torch-sys release in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};
use torch_link_guard_loader::files;

#[derive(Default)]
pub struct Lockfile {
    pub path: PathBuf,
    pub packages: Vec<Locked>,
    /// The patches that Cargo saw but did not use.
    unused_patches: Vec<Locked>,
}

/// Where a package comes from, if not from a registry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NonRegistrySource {
    Path,
    Git,
}

/// One package in a lock file.
pub struct Locked {
    pub name: String,
    pub version: String,
    /// The registry or repository that the package comes from. It is empty for a path dependency.
    pub source: String,
    /// The dependencies as they are written: `NAME`, `NAME VERSION` or `NAME VERSION (SOURCE)`, whichever is enough to
    /// be unique.
    entries: Vec<String>,
    /// The dependencies as indices into [`Lockfile::packages`]. The file does not distinguish build dependencies from
    /// others.
    pub dependencies: Vec<usize>,
}

impl Locked {
    /// Reads an array of packages. Its dependencies are not resolved yet.
    fn list(array: Option<&Value>) -> Vec<Self> {
        let text =
            |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
        let read = |package: &Value| Self {
            name: text(package.get("name")),
            version: text(package.get("version")),
            source: text(package.get("source")),
            entries: Vec::from_iter(
                items(package.get("dependencies"))
                    .iter()
                    .map(|entry| text(Some(entry))),
            ),
            dependencies: Vec::new(),
        };
        items(array).iter().map(read).collect()
    }

    /// Returns the commit, if the package comes from a Git repository.
    pub fn commit(&self) -> Option<&str> {
        Some(self.source.strip_prefix("git+")?.rsplit_once('#')?.1)
    }

    fn matches_entry(&self, version: Option<&str>, source: Option<&str>) -> bool {
        let without_commit = |source: &str| source.split('#').next().map(str::to_owned);
        version.is_none_or(|version| version == self.version)
            && source.is_none_or(|source| {
                without_commit(source.trim_matches(['(', ')'])) == without_commit(&self.source)
            })
    }
}

fn items(array: Option<&Value>) -> &[Value] {
    array.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

impl Lockfile {
    pub fn read(path: &Path) -> Option<Self> {
        Some(Self {
            path: path.to_owned(),
            ..Self::parse(&files::read_text(path)?)?
        })
    }

    /// Whether the lock file lists this release of the package, from any source.
    pub fn lists(&self, package: &str, version: &str) -> bool {
        let is_match = |locked: &Locked| locked.name == package && locked.version == version;
        self.packages.iter().any(is_match)
    }

    /// Whether Cargo has seen the package at a source of this kind, as a dependency or as a patch.
    pub fn has_seen(&self, package: &str, source: NonRegistrySource) -> bool {
        let all = self.packages.iter().chain(&self.unused_patches);
        all.filter(|locked| locked.name == package)
            .any(|locked| match source {
                NonRegistrySource::Path => locked.source.is_empty(),
                NonRegistrySource::Git => locked.commit().is_some(),
            })
    }

    fn parse(text: &str) -> Option<Self> {
        let table: Table = text.parse().ok()?;
        let mut lockfile = Self {
            path: PathBuf::new(),
            packages: Locked::list(table.get("package")),
            unused_patches: Locked::list(table.get("patch").and_then(|patch| patch.get("unused"))),
        };
        let packages = &mut lockfile.packages;
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, package) in packages.iter().enumerate() {
            by_name.entry(package.name.clone()).or_default().push(index);
        }
        for index in 0..packages.len() {
            let resolve = |entry: &String| {
                let mut words = entry.splitn(3, ' ');
                let same_name = by_name.get(words.next()?)?.iter().copied();
                let (version, source) = (words.next(), words.next());
                // A path dependency has no source, so an entry that names no source prefers it.
                same_name
                    .filter(|&other| packages[other].matches_entry(version, source))
                    .min_by_key(|&other| !packages[other].source.is_empty())
            };
            let dependencies = packages[index].entries.iter().filter_map(resolve).collect();
            packages[index].dependencies = dependencies;
        }
        Some(lockfile)
    }

    /// Returns, for each package, whether it has a wanted name or depends on such a package, directly or not.
    pub fn leads_to(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
        let mut dependents = vec![Vec::new(); self.packages.len()];
        let mut pending = Vec::new();
        for (index, package) in self.packages.iter().enumerate() {
            package
                .dependencies
                .iter()
                .for_each(|&used| dependents[used].push(index));
            pending.extend(is_wanted(&package.name).then_some(index));
        }
        let mut reaches_wanted = vec![false; self.packages.len()];
        while let Some(index) = pending.pop() {
            reaches_wanted[index] = true;
            pending.append(&mut dependents[index]);
        }
        reaches_wanted
    }

    /// Finds the locked torch-sys. If `package` is given, only a torch-sys that this package depends on counts.
    pub fn torch_sys(&self, package: Option<&str>) -> Option<&Locked> {
        let is_start =
            |&index: &usize| package.is_none_or(|name| self.packages[index].name == name);
        let mut pending: Vec<usize> = (0..self.packages.len()).filter(is_start).collect();
        let mut is_reached = vec![false; self.packages.len()];
        while let Some(index) = pending.pop() {
            let locked = &self.packages[index];
            if locked.name == "torch-sys" {
                return Some(locked);
            }
            if !std::mem::replace(&mut is_reached[index], true) {
                pending.extend(&locked.dependencies);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: &str = r#"
        package = [
            { name = "app", version = "0.1.0", dependencies = ["app", "tch 0.27.0 (git+file:///tch-rs)"] },
            { name = "tool", version = "0.1.0", dependencies = ["tch 0.1.0", "tch 0.27.0", "gone"] },
            { name = "tch", version = "0.1.0" },
            { name = "tch", version = "0.27.0", source = "git+file:///tch-rs#0", dependencies = ["torch-sys"] },
            { name = "tch", version = "0.27.0" },
            { name = "torch-sys", version = "0.27.0", source = "git+file:///tch-rs#0" },
        ]"#;

    #[test]
    fn torch_sys_counts_only_for_the_packages_that_reach_it() {
        let lockfile = Lockfile::parse(LOCK).unwrap();
        let for_package = |package| lockfile.torch_sys(package);
        let torch_sys = for_package(Some("app")).unwrap();
        assert!(torch_sys.commit().is_some() && torch_sys.version == "0.27.0");
        assert!(for_package(Some("tool")).is_none() && for_package(None).is_some());
        assert_eq!(lockfile.packages[1].dependencies, [2, 4]);
    }

    #[test]
    fn only_the_named_file_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let [path, below] = ["Cargo.lock", "app/Cargo.lock"].map(|name| folder.path().join(name));
        std::fs::write(&path, LOCK).unwrap();
        let lockfile = Lockfile::read(&path).unwrap();
        assert!(lockfile.lists("app", "0.1.0") && !lockfile.lists("app", "0.27.0"));
        assert!(Lockfile::read(&below).is_none());
    }

    #[test]
    fn a_lock_file_with_merge_markers_is_not_parsed() {
        assert!(Lockfile::parse(&format!("<<<<<<< HEAD\n{LOCK}")).is_none());
    }
}
