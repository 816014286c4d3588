//! Cargo packages, as far as their manifests and build scripts tell.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use toml::{Table, Value};
use torch_link_guard_core::files;

const TORCH_CRATES: [&str; 5] = ["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"];
const GUARD: &str = "torch-link-guard";

/// A package, or the root of a workspace.
#[derive(Clone)]
pub struct Package {
    pub folder: PathBuf,
    manifest: Table,
}

struct Dependency {
    key: String,
    package: String,
    folder: Option<PathBuf>,
}

impl Package {
    fn at(folder: &Path) -> Option<Self> {
        let manifest = files::read_text(&folder.join("Cargo.toml"))?.parse().ok()?;
        Some(Self { folder: files::real(folder), manifest })
    }

    pub fn nearest(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(Self::at)
    }

    pub fn workspace_root(&self) -> Self {
        let root = self.folder.ancestors().filter_map(Self::at).find(|root| root.manifest.contains_key("workspace"));
        root.unwrap_or_else(|| self.clone())
    }

    /// Itself, and the members if it is the root of a workspace.
    pub fn with_members(&self) -> Vec<Self> {
        let patterns = self.value("workspace", "members").and_then(Value::as_array).into_iter().flatten();
        let folders = patterns.filter_map(Value::as_str).flat_map(|pattern| files::expand(&self.folder, pattern));
        let members = folders.filter_map(|folder| Self::at(&folder)).filter(|member| member.folder != self.folder);
        members.chain([self.clone()]).collect()
    }

    /// Itself, and all that it reaches through path dependencies.
    pub fn with_dependencies(&self) -> Vec<Self> {
        let (mut reached, mut pending, mut seen) = (Vec::new(), vec![self.clone()], HashSet::new());
        while let Some(package) = pending.pop() {
            if seen.insert(package.folder.clone()) {
                let folders = package.dependencies("dependencies").into_iter().filter_map(|used| used.folder);
                pending.extend(folders.filter_map(|folder| Self::at(&folder)));
                reached.push(package);
            }
        }
        reached
    }

    pub fn names_tch(&self) -> bool {
        self.dependencies("dependencies").iter().any(|used| TORCH_CRATES.contains(&used.package.as_str()))
    }

    /// Whether it links a file that is shipped, which only its own build script can give an rpath.
    pub fn is_final(&self) -> bool {
        let kinds = self.value("lib", "crate-type").and_then(Value::as_array).into_iter().flatten();
        let has_program = ["src/main.rs", "src/bin"].iter().any(|path| self.folder.join(path).exists());
        has_program || self.manifest.contains_key("bin") || kinds.filter_map(Value::as_str).any(|kind| kind == "cdylib")
    }

    pub fn calls_guard(&self) -> bool {
        let script = match self.value("package", "build") {
            Some(Value::Boolean(false)) => return false,
            named => named.and_then(Value::as_str).unwrap_or("build.rs"),
        };
        let guard = self.dependencies("build-dependencies").into_iter().find(|used| used.package == GUARD);
        let name = guard.as_ref().map_or(GUARD, |guard| &guard.key).replace('-', "_");
        let source = files::read_text(&self.folder.join(script)).unwrap_or_default();
        source.lines().any(|line| line.split("//").next().is_some_and(|code| code.contains(&name)))
    }

    fn value(&self, table: &str, key: &str) -> Option<&Value> {
        self.manifest.get(table)?.get(key)
    }

    /// From every table of that kind, with `workspace = true` resolved.
    fn dependencies(&self, kind: &str) -> Vec<Dependency> {
        let root = self.workspace_root();
        let targets = self.manifest.get("target").and_then(Value::as_table).into_iter().flatten();
        let tables = self.manifest.get(kind).into_iter().chain(targets.filter_map(|(_, table)| table.get(kind)));
        let resolve = |(key, own): (&String, &Value)| {
            let inherited = own.get("workspace").and_then(|_| root.value("workspace", "dependencies")?.get(key));
            let (entry, base) = inherited.map_or((own, &self.folder), |entry| (entry, &root.folder));
            let text = |field: &str| entry.get(field).and_then(Value::as_str);
            let package = text("package").unwrap_or(key).to_owned();
            Dependency { key: key.clone(), package, folder: text("path").map(|path| base.join(path)) }
        };
        tables.filter_map(Value::as_table).flatten().map(resolve).collect()
    }
}
