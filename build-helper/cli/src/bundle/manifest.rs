//! The manifest, which marks a folder as a bundle and lists the files that belong to the bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, ErrorKind};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use torch_link_guard_loader::{files, paths};

use super::work_folder;

pub const NAME: &str = "torch-link-guard-bundle.json";
const FORMAT: u64 = 1;

/// Maps each path, as [`key`] spells it, to a digest.
pub type DigestTable = BTreeMap<String, String>;

/// The contents of the manifest. Older ones lack some fields, and the oldest have only `files` and `format`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The value of `--backend` that the bundle was made with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// The digest of every file that the bundle needs, including any that the user had put there first.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub digests: DigestTable,
    /// The files and links that `bundle` wrote.
    pub files: BTreeSet<String>,
    /// The folders that `bundle` created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folders: Option<BTreeSet<String>>,
    pub format: u64,
    /// The folder of the GPU part, which the bundle can do without.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_dir: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub inputs: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub models: BTreeSet<String>,
    /// The mode of each source, in octal. A copy with another mode has been changed by the user.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub modes: BTreeMap<String, String>,
    /// The files that an update is putting in place. It is None once the update is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<DigestTable>,
}

/// Returns a path in the bundle as the manifest spells it.
pub fn key(path: &Path) -> String {
    paths::with_slashes(path)
}

/// Returns the text that the manifest records for a symbolic link, in place of a digest.
pub fn link_digest(target: &Path) -> String {
    format!("link:{}", target.display())
}

/// Returns the link's target if `digest` came from [`link_digest`].
pub fn link_target(digest: &str) -> Option<&Path> {
    digest.strip_prefix("link:").map(Path::new)
}

impl Manifest {
    pub fn empty() -> Self {
        Self {
            format: FORMAT,
            ..Self::default()
        }
    }

    pub fn text(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Reads a folder's manifest. Returns an empty manifest if the folder is empty or missing.
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        ensure!(folder.is_dir() || !folder.exists(), "it is not a folder");
        let file = match files::open(&folder.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return require_empty(folder).map(|()| Self::empty());
            }
            file => file.with_context(|| format!("cannot read its {NAME}"))?,
        };
        let damaged =
            || format!("its {NAME} is damaged (restore that file, or bundle into a new folder)");
        // Another format may have any shape, so its number is read first.
        let document: Value =
            serde_json::from_reader(BufReader::new(file)).with_context(damaged)?;
        ensure!(
            document["format"] == FORMAT,
            "its {NAME} has a format that this release does not know"
        );
        let manifest = Self::deserialize(document).with_context(damaged)?;
        manifest.require_paths_inside().with_context(damaged)?;
        Ok(manifest)
    }

    fn require_paths_inside(&self) -> anyhow::Result<()> {
        let others = [&self.inputs, &self.models]
            .into_iter()
            .chain(&self.folders);
        let all = self
            .written()
            .chain(self.digests.keys())
            .chain(&self.gpu_dir);
        for name in all.chain(others.flatten()) {
            let mut parts = Path::new(name).components();
            let is_inside = parts.all(|part| matches!(part, Component::Normal(_)));
            ensure!(
                is_inside && !name.is_empty(),
                "it lists {name:?}, which is no path in the bundle"
            );
        }
        Ok(())
    }

    /// Returns the files that `bundle` wrote, or was about to write.
    pub fn written(&self) -> impl Iterator<Item = &String> {
        let unfinished = self.unfinished.iter().flat_map(BTreeMap::keys);
        self.files.iter().chain(unfinished)
    }

    /// Returns the digests of what `bundle` wrote under this name. During an unfinished update there may be two.
    pub fn digests_written(&self, name: &str) -> Vec<&String> {
        let finished = self.digests.get(name).filter(|_| self.files.contains(name));
        let unfinished = self.unfinished.as_ref().and_then(|table| table.get(name));
        finished.into_iter().chain(unfinished).collect()
    }

    /// Returns the folders that `bundle` created. If the manifest is too old to list them, returns the folders of its
    /// files.
    pub fn created_folders(&self) -> BTreeSet<PathBuf> {
        match &self.folders {
            Some(folders) => folders.iter().map(PathBuf::from).collect(),
            None => {
                let parents = self.files.iter().flat_map(|name| parents(name.as_ref()));
                parents.map(Path::to_owned).collect()
            }
        }
    }
}

/// Returns the folders between a path and the bundle's root, innermost first.
pub fn parents(path: &Path) -> impl Iterator<Item = &Path> {
    let above = path.ancestors().skip(1);
    above.filter(|folder| !folder.as_os_str().is_empty())
}

fn require_empty(folder: &Path) -> anyhow::Result<()> {
    // A fresh ext4 volume has `lost+found`.
    const IGNORED: [&str; 2] = [work_folder::NAME, "lost+found"];
    if !folder.exists() {
        return Ok(());
    }
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        if !IGNORED.iter().any(|ignored| name == *ignored) {
            bail!(
                "it is neither empty nor an earlier bundle: it has {}, and no {NAME}",
                name.display()
            );
        }
    }
    Ok(())
}
