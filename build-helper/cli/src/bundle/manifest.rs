//! The file that marks a folder as a bundle, and tells which of its files may be replaced.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use torch_link_guard_core::files;

pub const NAME: &str = "torch-link-guard-bundle.json";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(default)]
    files: BTreeSet<String>,
    format: u64,
}

pub fn write<'a>(names: impl Iterator<Item = &'a OsString>, folder: &Path) -> anyhow::Result<()> {
    let manifest = Manifest {
        files: names.map(|name| name.to_string_lossy().into()).collect(),
        format: FORMAT,
    };
    let text = serde_json::to_string_pretty(&manifest)? + "\n";
    std::fs::write(folder.join(NAME), text).with_context(|| format!("cannot write {NAME}"))
}

/// The names that an earlier run wrote into `folder`, the manifest's own among them.
pub fn names_in(folder: &Path) -> anyhow::Result<BTreeSet<String>> {
    let text = files::read_small(&folder.join(NAME))
        .context("it is neither empty nor an earlier bundle")?;
    let damaged = || format!("its {NAME} is damaged");
    // Another format may have any shape, so its number is read first.
    let document: Value = serde_json::from_slice(&text).with_context(damaged)?;
    ensure!(
        document["format"] == FORMAT,
        "its {NAME} has a format that this release does not know"
    );
    let mut names = Manifest::deserialize(document).with_context(damaged)?.files;
    names.insert(NAME.to_owned());
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_keeps_its_bytes() {
        let manifest = Manifest {
            files: ["libc10.so", "app"].map(String::from).into(),
            format: FORMAT,
        };
        let text = "{\n  \"files\": [\n    \"app\",\n    \"libc10.so\"\n  ],\n  \"format\": 1\n}";
        assert_eq!(serde_json::to_string_pretty(&manifest).unwrap(), text);
    }
}
