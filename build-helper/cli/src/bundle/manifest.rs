//! The file that marks a folder as a bundle, and tells which of its files may be replaced.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use torch_link_guard_core::files;

use super::plan::Plan;

pub const NAME: &str = "torch-link-guard-bundle.json";
const FORMAT: u64 = 1;

pub fn write(plan: &Plan, folder: &Path) -> anyhow::Result<()> {
    let names = plan
        .members
        .iter()
        .flat_map(|member| member.aliases.iter().chain([&member.name]));
    let names: BTreeSet<_> = names.map(|name| name.to_string_lossy()).collect();
    let document = json!({"format": FORMAT, "files": names});
    std::fs::write(folder.join(NAME), format!("{document:#}\n"))
        .with_context(|| format!("cannot write {NAME}"))
}

/// The names that an earlier run wrote into `folder`, the manifest's own among them.
pub fn names_in(folder: &Path) -> anyhow::Result<BTreeSet<String>> {
    let text = files::read_small(&folder.join(NAME))
        .context("it is neither empty nor an earlier bundle")?;
    let document: Value =
        serde_json::from_slice(&text).with_context(|| format!("its {NAME} is damaged"))?;
    ensure!(
        document["format"] == FORMAT,
        "its {NAME} has a format that this release does not know"
    );
    let names = document["files"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    Ok(names.chain([NAME]).map(str::to_owned).collect())
}
