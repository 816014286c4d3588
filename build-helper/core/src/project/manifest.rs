//! One `Cargo.toml`, for where Cargo itself cannot be asked.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::files;

pub struct Manifest {
    folder: PathBuf,
    table: Table,
}

impl Manifest {
    pub fn read(folder: &Path) -> Option<Self> {
        let table = files::read_text(&folder.join("Cargo.toml"))?.parse().ok()?;
        Some(Self {
            folder: folder.to_owned(),
            table,
        })
    }

    /// Whether the package builds a program or a library for other languages.
    pub fn is_final(&self) -> bool {
        let crate_types = self
            .value("lib", "crate-type")
            .or(self.value("lib", "crate_type"));
        let mut crate_types = crate_types.and_then(Value::as_array).into_iter().flatten();
        let declared = self.table.get("bin").and_then(Value::as_array);
        let discovers = self.value("package", "autobins") != Some(&Value::Boolean(false));
        declared.is_some_and(|programs| !programs.is_empty())
            || crate_types.any(|kind| kind.as_str() == Some("cdylib"))
            || discovers
                && ["src/main.rs", "src/bin"]
                    .iter()
                    .any(|path| self.folder.join(path).exists())
    }

    /// Where Cargo looks for the build script.
    pub fn build_script(&self) -> Option<PathBuf> {
        let named = self.value("package", "build");
        let path = named.and_then(Value::as_str).unwrap_or("build.rs");
        (named != Some(&Value::Boolean(false))).then(|| self.folder.join(path))
    }

    /// The key and the package of each entry in every table of that name, for any target.
    pub fn dependencies(&self, table: &str) -> Vec<(&str, &str)> {
        let targets = self
            .table
            .get("target")
            .and_then(Value::as_table)
            .into_iter()
            .flatten();
        let for_targets = targets.filter_map(|(_, tables)| tables.get(table));
        let tables = self.table.get(table).into_iter().chain(for_targets);
        let entries = tables.filter_map(Value::as_table).flatten();
        entries
            .map(|(key, entry)| {
                (
                    key.as_str(),
                    entry.get("package").and_then(Value::as_str).unwrap_or(key),
                )
            })
            .collect()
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
        assert_eq!(
            manifest.dependencies("dependencies"),
            [("a", "a"), ("torch", "tch")]
        );
    }
}
