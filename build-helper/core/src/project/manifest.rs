//! Reads a `Cargo.toml` directly, for the cases in which Cargo itself cannot be run.

use std::path::{Path, PathBuf};

use toml::{Table, Value};
use torch_link_guard_loader::files;

use crate::settings::messages::BadManifest;

/// Returns the line of `text` that the error is about, counted from 1.
pub fn line_of(error: &toml::de::Error, text: &str) -> usize {
    let before = text.bytes().take(error.span().map_or(0, |span| span.start));
    before.filter(|&byte| byte == b'\n').count() + 1
}

pub struct Manifest {
    folder: PathBuf,
    table: Table,
}

pub struct Dependency {
    /// The name that the manifest and its features use for the dependency.
    pub key: String,
    pub package: String,
    pub is_optional: bool,
    pub is_for_some_targets: bool,
}

impl Manifest {
    pub fn read(folder: &Path) -> Option<Self> {
        Self::try_read(folder)?.ok()
    }

    /// Reads the manifest in a folder. Returns `None` if there is no file to read.
    pub fn try_read(folder: &Path) -> Option<Result<Self, BadManifest>> {
        let path = folder.join("Cargo.toml");
        let text = files::read_text(&path)?;
        Some(match text.parse::<Table>() {
            Ok(table) => Ok(Self {
                folder: folder.to_owned(),
                table,
            }),
            Err(error) => Err(BadManifest::NotToml {
                path,
                line: line_of(&error, &text),
                cause: error.message().to_owned(),
            }),
        })
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    /// Returns the first folder that has a `Cargo.toml`, from this one upwards.
    pub fn nearest_folder(folder: &Path) -> Option<&Path> {
        let mut folders = folder.ancestors();
        folders.find(|folder| folder.join("Cargo.toml").is_file())
    }

    /// Returns the folder whose `Cargo.lock` applies to the package in `folder`.
    pub fn workspace_root(folder: &Path) -> PathBuf {
        let named = Self::read(folder).and_then(|manifest| {
            Some(folder.join(manifest.value("package", "workspace")?.as_str()?))
        });
        let above = || {
            let mut manifests = folder.ancestors().filter_map(Self::read);
            Some(
                manifests
                    .find(|manifest| manifest.is_workspace_of(folder))?
                    .folder,
            )
        };
        named
            .map(|root| files::real(&root))
            .or_else(above)
            .unwrap_or_else(|| folder.to_owned())
    }

    fn is_workspace_of(&self, package: &Path) -> bool {
        let lists = |key: &str| {
            let paths = self
                .value("workspace", key)
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            paths
                .filter_map(Value::as_str)
                .any(|path| package.starts_with(self.folder.join(path)))
        };
        self.table.contains_key("workspace") && (lists("members") || !lists("exclude"))
    }

    /// Returns the `metadata` table of the `package` or the `workspace` section.
    pub fn metadata(&self, section: &str) -> Option<&Table> {
        self.value(section, "metadata")?.as_table()
    }

    pub fn package_name(&self) -> Option<&str> {
        self.value("package", "name")?.as_str()
    }

    /// Returns each feature, with what it turns on.
    pub fn features(&self) -> impl Iterator<Item = (&String, Vec<&str>)> {
        let table = self.table.get("features").and_then(Value::as_table);
        table.into_iter().flatten().map(|(name, entries)| {
            let entries = entries.as_array().into_iter().flatten();
            (name, entries.filter_map(Value::as_str).collect())
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the manifest describes this release. A version that is inherited from the workspace matches any.
    pub fn describes(&self, name: &str, version: &str) -> bool {
        let text = |key: &str| self.value("package", key).and_then(Value::as_str);
        text("name") == Some(name) && text("version").is_none_or(|stated| stated == version)
    }

    pub fn is_proc_macro(&self) -> bool {
        ["proc-macro", "proc_macro"]
            .iter()
            .any(|key| self.value("lib", key) == Some(&Value::Boolean(true)))
    }

    /// Whether the package builds a program, a macro or a library for other languages.
    pub fn is_final(&self) -> bool {
        let crate_types = self
            .value("lib", "crate-type")
            .or(self.value("lib", "crate_type"));
        let mut crate_types = crate_types.and_then(Value::as_array).into_iter().flatten();
        let declared = self.table.get("bin").and_then(Value::as_array);
        let discovers = self.value("package", "autobins") != Some(&Value::Boolean(false));
        declared.is_some_and(|programs| !programs.is_empty())
            || crate_types.any(|kind| kind.as_str() == Some("cdylib"))
            || self.is_proc_macro()
            || discovers
                && ["src/main.rs", "src/bin"]
                    .iter()
                    .any(|path| self.folder.join(path).exists())
    }

    /// Returns the path where Cargo looks for the build script.
    pub fn build_script(&self) -> Option<PathBuf> {
        let named = self.value("package", "build");
        let path = named.and_then(Value::as_str).unwrap_or("build.rs");
        (named != Some(&Value::Boolean(false))).then(|| self.folder.join(path))
    }

    /// Returns the entries of every dependency table with this name, for any target.
    pub fn dependencies(&self, table: &str) -> Vec<Dependency> {
        let targets = self.table.get("target").and_then(Value::as_table);
        let for_targets = targets
            .into_iter()
            .flatten()
            .filter_map(|(_, target)| Some((target.as_table()?, true)));
        let (mut dependencies, mut workspace) = (Vec::new(), None);
        for (section, is_for_some_targets) in [(&self.table, false)].into_iter().chain(for_targets)
        {
            let entries = section.get(table).or(section.get(&table.replace('-', "_")));
            for (key, entry) in entries.and_then(Value::as_table).into_iter().flatten() {
                let is_set = |name: &str| entry.get(name) == Some(&Value::Boolean(true));
                if is_set("workspace") && workspace.is_none() {
                    workspace = Self::read(&Self::workspace_root(&self.folder));
                }
                let inherited = workspace.as_ref().filter(|_| is_set("workspace"));
                let inherited = inherited
                    .and_then(|manifest| manifest.value("workspace", "dependencies")?.get(key));
                let package = inherited
                    .unwrap_or(entry)
                    .get("package")
                    .and_then(Value::as_str);
                dependencies.push(Dependency {
                    key: key.clone(),
                    package: package.unwrap_or(key).to_owned(),
                    is_optional: is_set("optional"),
                    is_for_some_targets,
                });
            }
        }
        dependencies
    }

    fn value(&self, table: &str, key: &str) -> Option<&Value> {
        self.table.get(table)?.get(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(text: &str) -> Manifest {
        Manifest {
            folder: "/nowhere".into(),
            table: text.parse().unwrap(),
        }
    }

    #[test]
    fn programs_are_seen_in_each_spelling_and_only_where_declared() {
        for text in [
            "[[ bin ]]\nname = 'a'",
            "bin = [{ name = 'a' }]",
            "lib.crate-type = ['cdylib']",
        ] {
            assert!(manifest(text).is_final(), "{text}");
        }
        for text in ["bin = []", "package.description = 'no cdylib, no [[bin]]'"] {
            assert!(!manifest(text).is_final(), "{text}");
        }
    }

    #[test]
    fn a_renamed_dependency_goes_by_its_package() {
        let manifest =
            manifest("dependencies.a = '1'\ntarget.'cfg(unix)'.dependencies.torch.package = 'tch'");
        let all = manifest.dependencies("dependencies");
        let all = all
            .iter()
            .map(|entry| (&*entry.key, &*entry.package, entry.is_for_some_targets));
        assert_eq!(
            Vec::from_iter(all),
            [("a", "a", false), ("torch", "tch", true)]
        );
    }
}
