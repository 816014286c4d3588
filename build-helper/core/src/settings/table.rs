//! The settings in TOML files: the tables that a project commits, and the uncommitted `local.toml`.

use std::path::Path;

use toml::{Table, Value};
use torch_link_guard_loader::{files, paths};

use super::declarations::{ALL, Settings};
use super::messages::BadTable;
use super::named_torch::NamedTorch;
use super::origin::Origin;
use super::setting::Setting;
use crate::project::manifest::{Manifest, line_of};
use crate::report::text;

/// The name of the table below `package.metadata` or `workspace.metadata`.
pub const TABLE: &str = "torch-link-guard";
/// The key that records the build of libtorch. It is the only key that is not a setting.
pub const LIBTORCH_KEY: &str = "libtorch";

/// Whether `typed` spells `key`. Letter case does not matter, and `_` stands for `-`.
pub fn is_spelling_of(key: &str, typed: &str) -> bool {
    typed.replace('_', "-").eq_ignore_ascii_case(key)
}

/// Whether a table is probably meant for the guard. Other tools have metadata tables too, so the name may differ
/// from [`TABLE`] by at most two letters.
pub fn resembles_table(name: &str) -> bool {
    strsim::damerau_levenshtein(&name.to_lowercase().replace('_', "-"), TABLE) <= 2
}

impl Settings {
    /// Applies the workspace's table, and then that of the package in `package`.
    pub fn apply_tables(&mut self, package: &Path) -> Result<(), BadTable> {
        let root = Manifest::workspace_root(package);
        let origins = [
            (
                "workspace",
                &*root,
                Origin::WorkspaceTable(root.join("Cargo.toml")),
            ),
            (
                "package",
                package,
                Origin::PackageTable(package.join("Cargo.toml")),
            ),
        ];
        for (section, folder, origin) in origins {
            let manifest = Manifest::read(folder);
            let tables = manifest
                .iter()
                .filter_map(|manifest| manifest.metadata(section))
                .flatten();
            for (name, value) in tables.filter(|(name, _)| resembles_table(name)) {
                if !is_spelling_of(TABLE, name) {
                    return Err(BadTable::Misnamed(name.clone(), folder.join("Cargo.toml")));
                }
                let table = value.as_table().ok_or(BadTable::NoTable(origin.clone()))?;
                self.apply_table(table, folder, &origin)?;
            }
        }
        Ok(())
    }

    /// Applies the `local.toml` in `setup`'s folder, if it exists.
    pub fn apply_local_choice(&mut self, file: &Path) -> Result<(), BadTable> {
        let text = files::read_text(file).unwrap_or_default();
        let table = text.parse().map_err(|error| BadTable::NotToml {
            path: file.to_owned(),
            line: line_of(&error, &text),
        })?;
        let root = paths::folder_of(paths::folder_of(file));
        self.apply_table(&table, root, &Origin::Local(file.to_owned()))
    }

    /// Applies one table, and resolves its relative paths against `folder`.
    fn apply_table(
        &mut self,
        table: &Table,
        folder: &Path,
        origin: &Origin,
    ) -> Result<(), BadTable> {
        let mut layer = Self::default();
        for (key, value) in table {
            let invalid = |item: &Value, expected: String| BadTable::Value {
                key: key.clone(),
                value: text_of(item).map_or(format!("a TOML {}", item.type_str()), |value| {
                    text::quoted(&value)
                }),
                origin: origin.clone(),
                expected,
            };
            if is_spelling_of(LIBTORCH_KEY, key) {
                let named = text_of(value).and_then(|text| NamedTorch::parse(&text));
                let named = named.map_err(|expected| invalid(value, expected))?;
                self.recorded_libtorch = Some(named);
                self.origins.insert(LIBTORCH_KEY.to_owned(), origin.clone());
                continue;
            }
            let setting = ALL
                .iter()
                .find(|setting| is_spelling_of(&setting.key(), key));
            let setting = setting.ok_or_else(|| unknown_key(key, origin))?;
            let items = value.as_array().filter(|_| setting.is_list());
            for item in items.map_or(std::slice::from_ref(value), Vec::as_slice) {
                let added = text_of(item).and_then(|text| setting.add(&mut layer, text.as_ref()));
                added.map_err(|expected| invalid(item, expected))?;
            }
            layer.set_origin(setting, origin.clone());
        }
        layer.resolve_paths(folder);
        self.overlay(&layer);
        Ok(())
    }
}

/// Converts a TOML value to text. A float is refused, because TOML reads the driver version 535.10 as 535.1.
fn text_of(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(is_on) => Ok(is_on.to_string()),
        _ => Err("one value in quotes".to_owned()),
    }
}

fn unknown_key(key: &str, origin: &Origin) -> BadTable {
    let keys = ALL.iter().map(Setting::key);
    let known = Vec::from_iter(keys.chain([LIBTORCH_KEY.to_owned()]));
    BadTable::UnknownKey {
        key: key.to_owned(),
        origin: origin.clone(),
        nearest: text::nearest(key, known.iter().map(String::as_str)).map(str::to_owned),
        known,
    }
}
