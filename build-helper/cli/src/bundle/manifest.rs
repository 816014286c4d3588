//! The file that marks a folder as a bundle, and tells which of its files are the bundle's own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use torch_link_guard_core::binary::{Binary, Kind};
use torch_link_guard_core::{files, paths};

pub const NAME: &str = "torch-link-guard-bundle.json";
const FORMAT: u64 = 1;

/// The first release wrote only `files` and `format`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: BTreeMap<String, String>,
    pub files: BTreeSet<String>,
    format: u64,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    inputs: BTreeSet<String>,
}

/// A path in the bundle, as the manifest spells it.
pub fn key(path: &Path) -> String {
    paths::with_slashes(path)
}

/// What stands for the digest of a symbolic link.
pub fn link_digest(target: &Path) -> String {
    format!("link:{}", target.display())
}

impl Manifest {
    pub fn new(digests: BTreeMap<String, String>, inputs: BTreeSet<String>) -> Self {
        Self {
            files: digests.keys().cloned().collect(),
            digests,
            format: FORMAT,
            inputs,
        }
    }

    pub fn text(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// An empty one for a folder that is empty or missing.
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let is_empty = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => true,
            Err(_) if !folder.is_dir() => bail!("it is not a folder"),
            entries => entries?.next().is_none(),
        };
        if is_empty {
            return Ok(Self::default());
        }
        let file = match files::open(&folder.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let first = files::names_in(folder)
                    .into_iter()
                    .next()
                    .unwrap_or_default();
                bail!(
                    "it is neither empty nor an earlier bundle: it has {}, and no {NAME}",
                    Path::new(&first).display()
                )
            }
            file => file.with_context(|| format!("cannot read its {NAME}"))?,
        };
        let damaged = || format!("its {NAME} is damaged");
        // Another format may have any shape, so its number is read first.
        let document: Value =
            serde_json::from_reader(std::io::BufReader::new(file)).with_context(damaged)?;
        ensure!(
            document["format"] == FORMAT,
            "its {NAME} has a format that this release does not know"
        );
        Self::deserialize(document).with_context(damaged)
    }

    /// Those of its files that are no longer in `folder`.
    pub fn lost(&self, folder: &Path) -> Vec<String> {
        let is_lost = |name: &&String| matches!(folder.join(name).try_exists(), Ok(false));
        self.files.iter().filter(is_lost).cloned().collect()
    }

    /// The files that were bundled into `folder`. Where it does not say, its programs.
    pub fn inputs(&self, folder: &Path) -> Vec<PathBuf> {
        let is_input = |name: &&String| match self.inputs.is_empty() {
            true => Binary::open(&folder.join(name)).is_ok_and(|own| own.kind == Kind::Executable),
            false => self.inputs.contains(*name),
        };
        let inputs = self.files.iter().filter(is_input);
        inputs.map(|name| folder.join(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_of_the_first_release_keeps_its_bytes() {
        let text = "{\n  \"files\": [\n    \"app\",\n    \"libc10.so\"\n  ],\n  \"format\": 1\n}\n";
        let manifest: Manifest = serde_json::from_str(text).unwrap();
        assert_eq!(manifest.text().unwrap(), text);
    }
}
