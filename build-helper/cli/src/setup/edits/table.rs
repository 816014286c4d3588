//! Writes settings into the project's committed table, and this machine's choice of backend into a local file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Value};
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, LIBTORCH_KEY, TABLE};

use super::file::{Change, Files};
use super::toml_text;
use crate::setup::situation::Situation;

/// Records the machine that the flags name, and the build for it. An equivalent old value keeps its spelling.
pub fn record(
    files: &mut Files,
    situation: &Situation,
    build: Option<&NamedTorch>,
    root: &Path,
    root_manifest: &DocumentMut,
) {
    let (committed, settings) = (&situation.committed, &situation.settings);
    let mut values: Vec<(String, Value, Origin)> = Vec::new();
    if !situation.typed_gpus.is_empty() && settings.gpus != committed.gpus {
        let gpus = Array::from_iter(&situation.typed_gpus);
        values.push((
            settings::GPU.key(),
            gpus.into(),
            committed.origin(&settings::GPU),
        ));
    }
    if let Some(driver) = situation
        .typed_driver
        .as_ref()
        .filter(|_| settings.driver != committed.driver)
    {
        values.push((
            settings::DRIVER.key(),
            driver.into(),
            committed.origin(&settings::DRIVER),
        ));
    }
    if let Some(build) = build.filter(|&build| Some(build) != committed.recorded_libtorch.as_ref())
    {
        let origin = committed
            .origins
            .get(LIBTORCH_KEY)
            .cloned()
            .unwrap_or_default();
        values.push((LIBTORCH_KEY.to_owned(), build.to_string().into(), origin));
    }
    // A workspace has one libtorch, so values go into its table, unless a package's table would override them.
    let mut by_table: BTreeMap<(&str, PathBuf), Vec<(String, Value)>> = BTreeMap::new();
    for (key, value, origin) in values {
        let table = match origin {
            Origin::PackageTable(path) => ("package", path),
            _ if root_manifest.contains_key("workspace") => ("workspace", root.join("Cargo.toml")),
            _ => ("package", root.join("Cargo.toml")),
        };
        by_table.entry(table).or_default().push((key, value));
    }
    let earlier = Vec::from_iter(
        committed
            .gpus
            .iter()
            .map(ToString::to_string)
            .chain(committed.driver.iter().map(|own| format!("driver {own}")))
            .chain(
                committed
                    .recorded_libtorch
                    .iter()
                    .map(|own| format!("libtorch {own}")),
            ),
    );
    let earlier = match earlier.is_empty() {
        true => String::new(),
        false => format!(" (until now: {})", earlier.join(", ")),
    };
    // The values belong together, so either all are written or none.
    for ((section, path), values) in by_table {
        let lines = Vec::from_iter(values.iter().map(|(key, value)| format!("{key} = {value}")));
        let description = format!(
            "under [{section}.metadata.{TABLE}], set {}{earlier}",
            lines.join(", ")
        );
        let change = Change::new(description, |text| {
            toml_text::in_table(text, &[section, "metadata", TABLE], |table| {
                let changed = values
                    .into_iter()
                    .map(|(key, value)| toml_text::set(table, &key, value));
                changed.filter(|&is_changed| is_changed).count() > 0
            })
        });
        files.edit(&path, Code::ManualEditNeeded, change);
    }
}

/// Stores a backend that differs from the project's in the folder that Git ignores, and returns the file's path.
pub fn keep_local_choice(files: &mut Files, situation: &Situation, root: &Path) -> PathBuf {
    let path = setup_folder::local_choice(root);
    let (key, backend) = (settings::BACKEND.key(), situation.settings.backend);
    let change = match backend == situation.committed.backend {
        true => Change::new(
            format!("remove {key}, which ends the local choice"),
            |text| toml_text::in_table(text, &[], |table| toml_text::remove(table, &key)),
        ),
        false => Change::new(
            format!("set {key} = \"{backend}\", for this machine alone"),
            |text| {
                toml_text::in_table(text, &[], |table| {
                    toml_text::set(table, &key, backend.to_string().into())
                })
            },
        ),
    };
    files.edit(&path, Code::ManualEditNeeded, change);
    path
}
