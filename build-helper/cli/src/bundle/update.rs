//! What becomes of each file that is in the output folder now.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::Context;
use torch_link_guard_core::binary::Binary;
use torch_link_guard_core::paths;

use super::digests::Digests;
use super::manifest::{self, Manifest};
use super::patch::Patch;
use super::plan::{Entry, Plan};
use super::tree::{self, Tree};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is what the new bundle would write.
    Unchanged,
    Replaced,
    Removed,
    /// The user's own, or one of the old bundle's that the user has changed.
    Stays {
        is_changed: bool,
    },
    /// The same, where the new bundle needs its name.
    SetAside {
        to: PathBuf,
        is_changed: bool,
    },
}

pub struct Update {
    pub tree: Tree,
    /// Of all but folders and the manifest.
    pub fates: BTreeMap<PathBuf, Fate>,
    /// The folders that hold nothing of the old bundle, and are not in the way.
    pub users_folders: Vec<PathBuf>,
}

struct Judge<'a> {
    folder: &'a Path,
    manifest: Manifest,
    wanted: BTreeMap<PathBuf, Entry<'a>>,
    wanted_folders: BTreeSet<PathBuf>,
    digests: &'a Digests,
}

impl Update {
    pub fn new(plan: &Plan, folder: &Path, digests: &Digests) -> anyhow::Result<Self> {
        Self::work_out(plan, folder, digests)
            .with_context(|| format!("will not replace {}", folder.display()))
    }

    fn work_out(plan: &Plan, folder: &Path, digests: &Digests) -> anyhow::Result<Self> {
        let wanted = BTreeMap::from_iter(plan.entries());
        let judge = Judge {
            folder,
            manifest: Manifest::read(folder)?,
            wanted_folders: folders_of(wanted.keys().map(PathBuf::as_path)),
            wanted,
            digests,
        };
        let tree = tree::read(folder)?;
        let own_folders = folders_of(judge.manifest.files.iter().map(Path::new));
        let (mut fates, mut users_folders) = (BTreeMap::new(), Vec::new());
        for (path, metadata) in tree
            .iter()
            .filter(|(path, _)| *path != Path::new(manifest::NAME))
        {
            if !metadata.is_dir() {
                fates.insert(path.clone(), judge.fate(path, metadata, &tree)?);
            } else if !own_folders.contains(path) && judge.taken_part(path).is_none() {
                users_folders.push(path.clone());
            }
        }
        Ok(Self {
            tree,
            fates,
            users_folders,
        })
    }

    pub fn keeps(&self, path: &Path) -> bool {
        self.fates.get(path) == Some(&Fate::Unchanged)
    }
}

fn folders_of<'a>(paths: impl Iterator<Item = &'a Path>) -> BTreeSet<PathBuf> {
    let folders = paths.flat_map(|path| path.ancestors().skip(1));
    folders.map(Path::to_owned).collect()
}

impl Judge<'_> {
    fn fate(&self, path: &Path, metadata: &Metadata, tree: &Tree) -> anyhow::Result<Fate> {
        let (wanted, is_listed) = (
            self.wanted.get(path),
            self.manifest.files.contains(&manifest::key(path)),
        );
        if let Some(entry) = wanted
            && self.is_as_wanted(path, metadata, entry)?
        {
            return Ok(Fate::Unchanged);
        }
        if is_listed && self.is_as_written(path, metadata)? {
            return Ok(if wanted.is_some() {
                Fate::Replaced
            } else {
                Fate::Removed
            });
        }
        let in_the_way = self
            .taken_part(path)
            .or(self.wanted_folders.contains(path).then_some(path));
        let Some(part) = in_the_way else {
            return Ok(Fate::Stays {
                is_changed: is_listed,
            });
        };
        let mut names = (1..).map(|number| match number {
            1 => paths::with_suffix(part, ".yours"),
            _ => paths::with_suffix(part, &format!(".yours-{number}")),
        });
        let is_free = |name: &PathBuf| !tree.contains_key(name) && !self.wanted.contains_key(name);
        let mut to = names.find(is_free).unwrap_or_default();
        to.extend(path.strip_prefix(part)?);
        Ok(Fate::SetAside {
            to,
            is_changed: is_listed,
        })
    }

    /// The path itself or a folder above it, where the new bundle has a file.
    fn taken_part<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors()
            .find(|part| self.wanted.contains_key(*part))
    }

    fn digest(&self, path: &Path, metadata: &Metadata) -> anyhow::Result<Option<String>> {
        let file = self.folder.join(path);
        Ok(match metadata.file_type() {
            kind if kind.is_symlink() => Some(manifest::link_digest(&file.read_link()?)),
            kind if kind.is_file() => Some(self.digests.of(&file, &Patch::default())?),
            _ => None,
        })
    }

    fn is_as_wanted(
        &self,
        path: &Path,
        metadata: &Metadata,
        entry: &Entry,
    ) -> anyhow::Result<bool> {
        if let Entry::File(member) = entry {
            let is_usable =
                member.is_executable != Some(true) || tree::is_executable(metadata) == Some(true);
            if metadata.len() != member.patch.size_after(member.size) || !is_usable {
                return Ok(false);
            }
        }
        Ok(self.digest(path, metadata)? == Some(entry.digest(self.digests)?))
    }

    fn is_as_written(&self, path: &Path, metadata: &Metadata) -> anyhow::Result<bool> {
        if let Some(recorded) = self.manifest.digests.get(&manifest::key(path)) {
            return Ok(self.digest(path, metadata)?.as_ref() == Some(recorded));
        }
        // The first release kept no digests. It wrote only binaries, and links between them.
        let file = self.folder.join(path);
        Ok(match file.read_link() {
            Ok(target) => self.manifest.files.contains(&manifest::key(&target)),
            Err(_) => Binary::open(&file).is_ok(),
        })
    }
}
