//! Cargo packages, as far as their manifests and build scripts tell.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use toml::{Table, Value};
use torch_link_guard_core::files;

const TORCH_CRATES: [&str; 5] = ["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"];
const GUARD: &str = "torch-link-guard";

struct Manifest {
    real_folder: PathBuf,
    table: Table,
}

/// Parses each manifest once, since a workspace's members keep leading to the same ones.
#[derive(Default)]
pub struct Manifests(RefCell<HashMap<PathBuf, Option<Rc<Manifest>>>>);

impl Manifests {
    fn package_at(&self, folder: &Path) -> Option<Package<'_>> {
        let read = || {
            let table = files::read_text(&folder.join("Cargo.toml"))?.parse().ok()?;
            Some(Rc::new(Manifest {
                real_folder: files::real(folder),
                table,
            }))
        };
        let manifest = self
            .0
            .borrow_mut()
            .entry(folder.to_owned())
            .or_insert_with(read)
            .clone()?;
        Some(Package {
            manifest,
            all: self,
        })
    }

    pub fn nearest(&self, folder: &Path) -> Option<Package<'_>> {
        folder
            .ancestors()
            .find_map(|folder| self.package_at(folder))
    }
}

/// A package, or the root of a workspace.
#[derive(Clone)]
pub struct Package<'a> {
    manifest: Rc<Manifest>,
    all: &'a Manifests,
}

struct Dependency {
    key: String,
    package: String,
    folder: Option<PathBuf>,
}

impl Package<'_> {
    pub fn folder(&self) -> &Path {
        &self.manifest.real_folder
    }

    pub fn workspace_root(&self) -> Self {
        let root = self
            .folder()
            .ancestors()
            .filter_map(|folder| self.all.package_at(folder))
            .find(|root| root.manifest.table.contains_key("workspace"));
        root.unwrap_or_else(|| self.clone())
    }

    /// Itself, and the members if it is the root of a workspace.
    pub fn with_members(&self) -> Vec<Self> {
        let patterns = self
            .value("workspace", "members")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let folders = patterns
            .filter_map(Value::as_str)
            .flat_map(|pattern| files::expand(self.folder(), pattern));
        let members = folders
            .filter_map(|folder| self.all.package_at(&folder))
            .filter(|member| member.folder() != self.folder());
        members.chain([self.clone()]).collect()
    }

    /// Itself, and all that it reaches through path dependencies.
    pub fn with_dependencies(&self) -> Vec<Self> {
        let (mut reached, mut pending, mut seen) = (Vec::new(), vec![self.clone()], HashSet::new());
        while let Some(package) = pending.pop() {
            if seen.insert(package.folder().to_owned()) {
                let folders = package
                    .dependencies("dependencies")
                    .into_iter()
                    .filter_map(|used| used.folder);
                pending.extend(folders.filter_map(|folder| self.all.package_at(&folder)));
                reached.push(package);
            }
        }
        reached
    }

    pub fn names_tch(&self) -> bool {
        self.dependencies("dependencies")
            .iter()
            .any(|used| TORCH_CRATES.contains(&used.package.as_str()))
    }

    /// Whether it links a file that is shipped, which only its own build script can give an rpath.
    pub fn is_final(&self) -> bool {
        let kinds = self
            .value("lib", "crate-type")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let has_program = ["src/main.rs", "src/bin"]
            .iter()
            .any(|path| self.folder().join(path).exists());
        has_program
            || self.manifest.table.contains_key("bin")
            || kinds.filter_map(Value::as_str).any(|kind| kind == "cdylib")
    }

    pub fn calls_guard(&self) -> bool {
        let script = match self.value("package", "build") {
            Some(Value::Boolean(false)) => return false,
            named => named.and_then(Value::as_str).unwrap_or("build.rs"),
        };
        let guard = self
            .dependencies("build-dependencies")
            .into_iter()
            .find(|used| used.package == GUARD);
        let name = guard
            .as_ref()
            .map_or(GUARD, |guard| &guard.key)
            .replace('-', "_");
        let source = files::read_text(&self.folder().join(script)).unwrap_or_default();
        source.lines().any(|line| {
            line.split("//")
                .next()
                .is_some_and(|code| code.contains(&name))
        })
    }

    fn value(&self, table: &str, key: &str) -> Option<&Value> {
        self.manifest.table.get(table)?.get(key)
    }

    /// From every table of that kind, with `workspace = true` resolved.
    fn dependencies(&self, kind: &str) -> Vec<Dependency> {
        let root = self.workspace_root();
        let targets = self
            .manifest
            .table
            .get("target")
            .and_then(Value::as_table)
            .into_iter()
            .flatten();
        let tables = self
            .manifest
            .table
            .get(kind)
            .into_iter()
            .chain(targets.filter_map(|(_, table)| table.get(kind)));
        let resolve = |(key, own): (&String, &Value)| {
            let inherited = own
                .get("workspace")
                .and_then(|_| root.value("workspace", "dependencies")?.get(key));
            let (entry, base) =
                inherited.map_or((own, self.folder()), |entry| (entry, root.folder()));
            let text = |field: &str| entry.get(field).and_then(Value::as_str);
            let package = text("package").unwrap_or(key).to_owned();
            Dependency {
                key: key.clone(),
                package,
                folder: text("path").map(|path| base.join(path)),
            }
        };
        tables
            .filter_map(Value::as_table)
            .flatten()
            .map(resolve)
            .collect()
    }
}
