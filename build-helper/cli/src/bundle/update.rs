//! Decides what becomes of the files in the output folder.
//!
//! Only the paths that the old manifest or the new plan names are looked at, so the user's other files cost nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use torch_link_guard_loader::{files, paths};
use walkdir::WalkDir;

use super::digests::Digests;
use super::manifest::{self, Manifest};
use super::patch::Patch;
use super::plan::{Entry, Plan};
use super::stamp::Mark;
use crate::access::{self, Mode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// The file already is what the new bundle would write.
    Keep,
    Replace,
    Remove,
    /// The new bundle does not need the name, and the file is not ours to delete.
    Leave,
    /// The new bundle needs the name, so the file or folder takes this other one.
    SetAside(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `bundle` wrote the file, which still has this digest.
    Bundle(String),
    /// `bundle` wrote the file, and it was changed afterwards.
    Changed,
    /// The manifest lists the file, and has no digest that would show it to be unchanged.
    Unknown,
    User,
}

/// A file that is in the output folder now.
pub struct Existing {
    pub action: Action,
    pub origin: Origin,
    pub mark: Mark,
}

pub struct Update<'a> {
    pub folder: &'a Path,
    pub old: Manifest,
    pub existing: BTreeMap<PathBuf, Existing>,
}

impl<'a> Update<'a> {
    pub fn new(plan: &Plan, folder: &'a Path, digests: &Digests) -> anyhow::Result<Self> {
        let mut update = Self {
            folder,
            old: Manifest::read(folder)?,
            existing: BTreeMap::new(),
        };
        let wanted = BTreeMap::from_iter(plan.entries());
        let written = BTreeSet::from_iter(update.old.written().map(PathBuf::from));
        let (folders, own_folders) = (plan.folders(), update.old.own_folders());
        // What goes away is decided first, because its name may be wanted for something else.
        let obsolete = written.iter().filter(|path| !wanted.contains_key(*path));
        let new_folders = folders.keys().filter(|path| !written.contains(*path));
        for path in obsolete.chain(wanted.keys()).chain(new_folders) {
            let Some(metadata) = update.look_up(path)? else {
                continue;
            };
            let entry = wanted.get(path);
            let (origin, is_current) = match metadata.is_dir() {
                true if entry.is_none() && !own_folders.contains(path) => {
                    require_as_private(path, &metadata, folders.get(path).copied().flatten())?;
                    continue;
                }
                true if entry.is_none() || update.empties(path, &own_folders) => continue,
                true => (Origin::User, false),
                false if update.removes_other_spelling(path) => continue,
                false => update.examine(path, &metadata, entry, digests)?,
            };
            let is_taken = |name: &Path| wanted.contains_key(name) || folders.contains_key(name);
            let action = match origin {
                _ if is_current => Action::Keep,
                Origin::Bundle(_) if entry.is_some() => Action::Replace,
                Origin::Bundle(_) => Action::Remove,
                _ if is_taken(path) => Action::SetAside(update.free_name(path, is_taken)),
                _ => Action::Leave,
            };
            let existing = Existing {
                action,
                origin,
                mark: Mark::of(&metadata),
            };
            update.existing.insert(path.clone(), existing);
        }
        Ok(update)
    }

    pub fn action(&self, path: &Path) -> Option<&Action> {
        Some(&self.existing.get(path)?.action)
    }

    pub fn keeps(&self, path: &Path) -> bool {
        self.action(path) == Some(&Action::Keep)
    }

    /// Whether the user had put the very file there that the bundle needs. It stays theirs.
    pub fn borrows(&self, path: &Path) -> bool {
        self.keeps(path) && !matches!(self.existing[path].origin, Origin::Bundle(_))
    }

    pub fn removed(&self) -> impl Iterator<Item = &PathBuf> {
        let paths = self.existing.keys();
        paths.filter(|path| self.action(path) == Some(&Action::Remove))
    }

    /// Follows no link, so that nothing outside the folder is ever taken for a part of the bundle.
    pub fn look_up(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let (mut reached, mut found) = (self.folder.to_owned(), None::<Metadata>);
        for part in path {
            if found.is_some_and(|parent| !parent.is_dir()) {
                return Ok(None);
            }
            reached.push(part);
            found = match reached.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                metadata => Some(metadata?),
            };
        }
        Ok(found)
    }

    /// The mode for a copy whose source has `wanted`, where the bundle's earlier copy is as `found`.
    ///
    /// A mode that the user has set stands until the source's changes. Even then, no right that the user has taken
    /// away comes back. The owner always gets the source's rights.
    pub fn mode_for(
        &self,
        path: &Path,
        wanted: Option<Mode>,
        found: Option<&Metadata>,
    ) -> Option<Mode> {
        let (wanted, Some(current)) = (wanted?, found.and_then(access::mode_of)) else {
            return wanted;
        };
        let recorded = self.old.modes.get(&manifest::key(path));
        Some(
            match recorded.and_then(|text| Mode::from_str_radix(text, 8).ok()) {
                Some(recorded) if recorded == current => wanted,
                Some(recorded) if recorded == wanted => current | wanted & 0o700,
                _ => wanted & (current | 0o1700),
            },
        )
    }

    /// Fails if someone else has written to this name, so that no rename destroys what they wrote.
    pub fn require_mark(&self, path: &Path, expected: Option<Mark>) -> anyhow::Result<()> {
        let found = self
            .look_up(path)
            .with_context(|| format!("cannot look at {}", path.display()))?;
        ensure!(
            found.as_ref().map(Mark::of) == expected,
            "{} changed meanwhile; run the command again",
            path.display()
        );
        Ok(())
    }

    /// Returns where a file came from, and whether it can stay as `wanted`.
    fn examine(
        &self,
        path: &Path,
        metadata: &Metadata,
        wanted: Option<&Entry>,
        digests: &Digests,
    ) -> anyhow::Result<(Origin, bool)> {
        let name = manifest::key(path);
        let digest = digests.of_existing(&self.folder.join(path), metadata)?;
        let is_identical = match wanted {
            Some(Entry::File(member)) if metadata.len() != member.size_of_copy() => false,
            Some(entry) => digest == Some(entry.digest(digests)?),
            None => false,
        };
        let is_source = |digest: &String| match wanted {
            Some(Entry::File(member)) => digests
                .of(&member.source, &Patch::default())
                .is_ok_and(|source| source == *digest),
            _ => false,
        };
        let recorded = self.old.digests_written(&name);
        let has_no_digest = self.old.files.contains(&name) && !self.old.digests.contains_key(&name);
        let origin = match digest {
            Some(digest) if recorded.contains(&&digest) => Origin::Bundle(digest),
            // Nothing is lost with a file whose bytes the source has too.
            Some(digest) if has_no_digest && (is_identical || is_source(&digest)) => {
                Origin::Bundle(digest)
            }
            _ if has_no_digest => Origin::Unknown,
            _ if self.old.files.contains(&name) => Origin::Changed,
            _ => Origin::User,
        };
        let has_right_mode = match (wanted, &origin) {
            (Some(Entry::File(member)), Origin::Bundle(_)) => {
                self.mode_for(path, member.mode, Some(metadata)) == access::mode_of(metadata)
            }
            (Some(Entry::File(member)), _) if member.is_program => {
                !access::lacks_right_to_execute(metadata)
            }
            _ => true,
        };
        Ok((origin, is_identical && has_right_mode))
    }

    /// Whether a folder goes away with the old bundle, because it holds nothing else.
    fn empties(&self, path: &Path, own_folders: &BTreeSet<PathBuf>) -> bool {
        let goes =
            |path: &Path| own_folders.contains(path) || self.action(path) == Some(&Action::Remove);
        let mut entries = WalkDir::new(self.folder.join(path)).into_iter();
        entries.all(|entry| {
            entry.is_ok_and(|entry| entry.path().strip_prefix(self.folder).is_ok_and(goes))
        })
    }

    /// Where the file system ignores letter case, a new name may lead to the file of an obsolete one.
    fn removes_other_spelling(&self, path: &Path) -> bool {
        !self.old.files.contains(&manifest::key(path))
            && self.removed().any(|other| {
                other.as_os_str().eq_ignore_ascii_case(path)
                    && files::same_file(&self.folder.join(other), &self.folder.join(path))
            })
    }

    fn free_name(&self, path: &Path, is_taken: impl Fn(&Path) -> bool) -> PathBuf {
        let mut names = (1..).map(|number| match number {
            1 => paths::with_suffix(path, ".yours"),
            _ => paths::with_suffix(path, &format!(".yours-{number}")),
        });
        let exists = |name: &Path| self.folder.join(name).symlink_metadata().is_ok();
        let free = names.find(|name| !is_taken(name) && !exists(name));
        free.unwrap_or_default()
    }

    /// Lists the files that neither bundle names. This reads the whole folder, so only a detailed report asks for it.
    pub fn other_files(&self, plan: &Plan) -> Vec<PathBuf> {
        let mut known = BTreeSet::from_iter(Plan::RESERVED.map(PathBuf::from));
        known.extend(plan.entries().map(|(path, _)| path));
        for (path, existing) in &self.existing {
            known.insert(path.clone());
            if let Action::SetAside(name) = &existing.action {
                known.insert(name.clone());
            }
        }
        let relative = |path: &Path| path.strip_prefix(self.folder).unwrap_or(path).to_owned();
        let walk = WalkDir::new(self.folder).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| !known.contains(&relative(entry.path())));
        let files = entries
            .flatten()
            .filter(|entry| !entry.file_type().is_dir());
        files.map(|entry| relative(entry.path())).collect()
    }
}

/// `bundle` changes no folder of the user's, so it cannot put the files of a private folder into an open one.
fn require_as_private(path: &Path, found: &Metadata, source: Option<Mode>) -> anyhow::Result<()> {
    if let (Some(source), Some(mode)) = (source, access::mode_of(found)) {
        ensure!(
            mode & !source & 0o011 == 0,
            "its folder {} is yours, and lets in users whom the included one keeps out; give it the mode {source:o}",
            path.display()
        );
    }
    Ok(())
}
