//! Adds tch and the guard to a `Cargo.toml`.

use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Value};
use torch_link_guard_loader::paths;
use torch_link_guard_loader::version::Version;

use super::file::Change;
use super::toml_text;
use crate::cargo::GUARD;

fn set(table: &'static str, name: &'static str, entry: Value) -> Change<'static> {
    Change::new(
        format!("under [{table}], set {name} = {entry}"),
        move |text| {
            toml_text::in_table(text, &[table], |entries| {
                toml_text::set(entries, name, entry)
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
    set("dependencies", "tch", entry)
}

/// Sets the build-dependency on the guard. A clone inside the workspace, such as a submodule, gets a relative path.
pub fn set_guard(source: &InlineTable, manifest: &Path, root: &Path) -> Change<'static> {
    let mut keys = source.clone();
    let path = keys.get("path").and_then(Value::as_str).map(Path::new);
    let inside = path.filter(|path| path.starts_with(root));
    if let Some(path) =
        inside.and_then(|path| pathdiff::diff_paths(path, paths::folder_of(manifest)))
    {
        keys.insert("path", paths::with_slashes(&path).into());
    }
    let mut change = set("build-dependencies", GUARD, keys.into());
    change.follow_up = "\nand run this again".to_owned();
    change
}
