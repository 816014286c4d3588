//! The lines that a `Cargo.toml` gains.

use std::path::Path;

use toml_edit::{Array, DocumentMut, InlineTable, Item, Value};
use torch_link_guard_core::version::Version;
use torch_link_guard_core::{paths, setup_folder};

use super::file::Change;
use super::toml_text;
use crate::cargo::GUARD;

fn add(table: &'static str, name: &'static str, entry: Value) -> Change<'static> {
    Change::new(
        format!("under [{table}], add {name} = {entry}"),
        move |text| {
            toml_text::in_table(text, table, |entries| {
                Ok(!entries.contains_key(name) && toml_text::set(entries, name, entry))
            })
        },
    )
}

pub fn add_tch(tch: &Version, root_manifest: &DocumentMut) -> Change<'static> {
    let of_workspace = || {
        root_manifest
            .get("workspace")?
            .get("dependencies")?
            .get("tch")
    };
    let entry = match (of_workspace(), tch.series()) {
        (Some(_), _) => InlineTable::from_iter([("workspace", true)]).into(),
        (None, (major, minor)) => format!("{major}.{minor}").into(),
    };
    add("dependencies", "tch", entry)
}

pub fn add_guard(source: &InlineTable, manifest: &Path, call: &str) -> Change<'static> {
    let mut keys = source.clone();
    let path = keys.get("path").and_then(Value::as_str);
    if let Some(path) = path.and_then(|path| pathdiff::diff_paths(path, paths::folder_of(manifest)))
    {
        keys.insert("path", paths::with_slashes(&path).into());
    }
    let mut change = add("build-dependencies", GUARD, keys.into());
    change.sequel = format!("\nand call torch_link_guard::{call}() in build.rs");
    change
}

/// Cargo would make the guard's copy a member.
pub fn exclude_folder() -> Change<'static> {
    let name = setup_folder::NAME;
    Change::new(
        format!("under [workspace], add \"{name}\" to exclude"),
        move |text| {
            toml_text::in_table(text, "workspace", |workspace| {
                let list = workspace
                    .entry("exclude")
                    .or_insert(Item::Value(Array::new().into()));
                let list = list.as_array_mut().ok_or("its `exclude` is not a list")?;
                let is_absent = !list.iter().any(|own| own.as_str() == Some(name));
                list.extend(is_absent.then_some(name));
                Ok(is_absent)
            })
        },
    )
}
