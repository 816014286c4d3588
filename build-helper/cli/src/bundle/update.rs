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
use super::stamp::Fingerprint;
use crate::access::{self, Mode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// The file already is what the new bundle would write.
    Keep,
    Replace,
    Remove,
    /// The new bundle does not need the name, but the file stays because it is the user's or was changed.
    Leave,
    /// The new bundle needs the name, so the existing file or folder is renamed to this path.
    RenameTo(PathBuf),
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
    pub fingerprint: Fingerprint,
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
        let (folders, created_folders) = (plan.folders(), update.old.created_folders());
        // Decide on the obsolete files first, because their names may be needed for something else.
        let obsolete = written.iter().filter(|path| !wanted.contains_key(*path));
        let new_folders = folders.keys().filter(|path| !written.contains(*path));
        for path in obsolete.chain(wanted.keys()).chain(new_folders) {
            let Some(metadata) = update.look_up(path)? else {
                continue;
            };
            let entry = wanted.get(path);
            let (origin, is_current) = match metadata.is_dir() {
                true if entry.is_none() && !created_folders.contains(path) => {
                    require_no_wider_access(path, &metadata, folders.get(path).copied().flatten())?;
                    continue;
                }
                true if entry.is_none() || update.will_be_emptied(path, &created_folders) => {
                    continue;
                }
                true => (Origin::User, false),
                false if update.removes_other_spelling(path) => continue,
                false => update.examine(path, &metadata, entry, digests)?,
            };
            let is_taken = |name: &Path| wanted.contains_key(name) || folders.contains_key(name);
            let action = match origin {
                _ if is_current => Action::Keep,
                Origin::Bundle(_) if entry.is_some() => Action::Replace,
                Origin::Bundle(_) => Action::Remove,
                _ if is_taken(path) => Action::RenameTo(update.free_name(path, is_taken)),
                _ => Action::Leave,
            };
            let existing = Existing {
                action,
                origin,
                fingerprint: Fingerprint::of(&metadata),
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

    /// Returns whether the user had already put an identical file at this path. The bundle uses it, but it stays the
    /// user's.
    pub fn reuses_users_file(&self, path: &Path) -> bool {
        self.keeps(path) && !matches!(self.existing[path].origin, Origin::Bundle(_))
    }

    pub fn removed(&self) -> impl Iterator<Item = &PathBuf> {
        let paths = self.existing.keys();
        paths.filter(|path| self.action(path) == Some(&Action::Remove))
    }

    /// Returns the metadata at a path in the bundle. No link is followed, so that nothing outside the folder is ever
    /// mistaken for a part of the bundle.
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

    /// Returns the mode for a copy. `wanted` is the source's mode, and `found` is the metadata of the earlier copy.
    ///
    /// A mode that the user has set is kept until the source's mode changes. Even then, no permission that the user has
    /// removed comes back. The owner always gets the source's permissions.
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

    /// Fails if another process has written to this path, so that no rename destroys what it wrote.
    pub fn require_unchanged(
        &self,
        path: &Path,
        expected: Option<Fingerprint>,
    ) -> anyhow::Result<()> {
        let found = self
            .look_up(path)
            .with_context(|| format!("cannot look at {}", path.display()))?;
        ensure!(
            found.as_ref().map(Fingerprint::of) == expected,
            "{} changed meanwhile; run the command again",
            path.display()
        );
        Ok(())
    }

    /// Returns where a file came from, and whether it already matches `wanted`.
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
            // A file with the same bytes as the source can be replaced without losing anything.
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
                !access::lacks_execute_permission(metadata)
            }
            _ => true,
        };
        Ok((origin, is_identical && has_right_mode))
    }

    /// Returns whether a folder will be removed with the old bundle, because it contains nothing else.
    fn will_be_emptied(&self, path: &Path, created_folders: &BTreeSet<PathBuf>) -> bool {
        let will_be_removed = |path: &Path| {
            created_folders.contains(path) || self.action(path) == Some(&Action::Remove)
        };
        let mut entries = WalkDir::new(self.folder.join(path)).into_iter();
        entries.all(|entry| {
            entry.is_ok_and(|entry| {
                entry
                    .path()
                    .strip_prefix(self.folder)
                    .is_ok_and(will_be_removed)
            })
        })
    }

    /// Returns whether `path` is an obsolete file under another spelling, as happens on a case-insensitive file system.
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

    /// Lists the files that are in neither the old nor the new bundle. This walks the whole folder, so only `--verbose`
    /// and `--json` use it.
    pub fn other_files(&self, plan: &Plan) -> Vec<PathBuf> {
        let mut known = BTreeSet::from_iter(Plan::RESERVED.map(PathBuf::from));
        known.extend(plan.entries().map(|(path, _)| path));
        for (path, existing) in &self.existing {
            known.insert(path.clone());
            if let Action::RenameTo(name) = &existing.action {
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

/// Fails if the user's existing folder is open to more users than the included folder of the same name. `bundle` never
/// changes the mode of a user's folder, so the copies would be exposed.
fn require_no_wider_access(
    path: &Path,
    found: &Metadata,
    source: Option<Mode>,
) -> anyhow::Result<()> {
    if let (Some(source), Some(mode)) = (source, access::mode_of(found)) {
        ensure!(
            mode & !source & 0o011 == 0,
            "its folder {} is yours, and is open to more users than the included folder; give it the mode {source:o}",
            path.display()
        );
    }
    Ok(())
}
