//! Puts a prepared update in place, one rename at a time, and rolls it back after an error.
//!
//! The first rename marks the manifest as unfinished, and the last one completes it. In between, the manifest lists
//! both the old and the new files, so that the run after a crash can distinguish them from the user's files.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use tempfile::TempPath;

use crate::access::{self, Mode};
use crate::bundle::manifest::{self, Manifest};
use crate::bundle::plan::Plan;
use crate::bundle::stamp::Fingerprint;
use crate::bundle::update::{Action, Origin, Update};
use crate::bundle::work_folder::WorkFolder;

struct Commit<'a> {
    update: &'a Update<'a>,
    work: &'a WorkFolder,
    /// The backup of each old file that is about to be deleted, with the file's path in the bundle.
    backups: Vec<(PathBuf, PathBuf)>,
    /// The functions that undo the steps taken so far, oldest first.
    undo: Vec<Box<dyn FnOnce() -> anyhow::Result<()> + 'a>>,
}

/// Applies the update. Signals are ignored here, so that an update that has begun is completed.
pub fn run(plan: &Plan, update: &Update, new: &Manifest, work: &WorkFolder) -> anyhow::Result<()> {
    let (folder, backups, undo) = (update.folder.display(), Vec::new(), Vec::new());
    let mut commit = Commit {
        update,
        work,
        backups,
        undo,
    };
    let result = commit.apply(plan, new);
    // The rollback stops at its first failure, which leaves the manifest marked as unfinished.
    result.with_context(
        || match commit.undo.into_iter().rev().try_for_each(|step| step()) {
            Ok(()) => format!("{folder} was left as it was"),
            Err(_) => format!("the update of {folder} is unfinished; the next run will finish it"),
        },
    )
}

impl<'a> Commit<'a> {
    fn apply(&mut self, plan: &Plan, new: &Manifest) -> anyhow::Result<()> {
        let (update, folders) = (self.update, plan.folders());
        let incoming = plan.paths_in_install_order();
        let incoming = Vec::from_iter(incoming.filter(|path| !update.keeps(path)));
        let has_changes = !incoming.is_empty() || update.old != *new;
        if has_changes {
            self.put_manifest(&unfinished_manifest(update, &incoming, new))?;
        }

        // The old programs need their files until they are replaced, so at first remove only what blocks a new name.
        let lowercase = |path: &Path| path.as_os_str().to_ascii_lowercase();
        let new_files = HashSet::<_>::from_iter(incoming.iter().map(|path| lowercase(path)));
        let mut obsolete_folders = update.old.created_folders();
        obsolete_folders.retain(|path| !folders.contains_key(path));
        let obsolete = update.removed().chain(obsolete_folders.iter().rev());
        let (in_the_way, others): (Vec<_>, Vec<_>) = obsolete.partition(|path| {
            let mut names = path.ancestors().map(lowercase);
            folders.contains_key(*path) || names.any(|name| new_files.contains(&name))
        });
        in_the_way.iter().try_for_each(|path| self.remove(path))?;
        for (path, existing) in &update.existing {
            if let Action::RenameTo(name) = &existing.action {
                update.require_unchanged(name, None)?;
                self.move_away(path, update.folder.join(name))?;
            }
        }
        for path in new.created_folders() {
            self.make_folder(&path, folders[&path])
                .with_context(|| format!("cannot make the folder {}", path.display()))?;
        }
        for path in &incoming {
            let is_replaced = update.action(path) == Some(&Action::Replace);
            update
                .require_unchanged(path, is_replaced.then(|| update.existing[path].fingerprint))?;
            self.put(path)?;
        }
        others.iter().try_for_each(|path| self.remove(path))?;
        // Another process may have written to a file just before it was renamed.
        for (backup, path) in &self.backups {
            ensure!(
                Fingerprint::of(&backup.symlink_metadata()?)
                    .has_same_size_and_mtime(&update.existing[path].fingerprint),
                "{} changed meanwhile; run the command again",
                path.display()
            );
        }

        if has_changes {
            let changed =
                BTreeSet::from_iter(incoming.iter().flat_map(|path| path.ancestors().skip(1)));
            changed
                .iter()
                .try_for_each(|path| sync_folder(&update.folder.join(path)))?;
            self.put_manifest(new)?;
        }
        Ok(())
    }

    /// Replaces the manifest, and flushes it to the disk.
    fn put_manifest(&mut self, manifest: &Manifest) -> anyhow::Result<()> {
        let path = self.work.new.join(manifest::NAME);
        let mut file = File::create_new(&path)?;
        access::inherit_owner(&path);
        file.write_all(manifest.text()?.as_bytes())
            .and_then(|()| file.sync_all())
            .with_context(|| format!("cannot write {}", manifest::NAME))?;
        self.put(manifest::NAME.as_ref())?;
        Ok(sync_folder(self.update.folder)?)
    }

    /// Moves a prepared file into place. The path exists at every moment, and a running program keeps its old file.
    fn put(&mut self, path: &Path) -> anyhow::Result<()> {
        let (update, path) = (self.update, path.to_owned());
        let (new, place) = (self.work.new.join(&path), update.folder.join(&path));
        let backup = update.look_up(&path)?.map(|_| self.backup_name());
        let fingerprint = Fingerprint::of(&new.symlink_metadata()?);
        let result = match &backup {
            None => TempPath::try_from_path(new)?
                .persist_noclobber(&place)
                .map_err(Into::into),
            Some(backup) if fs::hard_link(&place, backup).is_ok() => {
                self.backups
                    .extend(update.action(&path).map(|_| (backup.clone(), path.clone())));
                fs::rename(&new, &place)
            }
            Some(backup) => fs::copy(&place, backup).and_then(|_| fs::rename(&new, &place)),
        };
        result.map_err(|error| cannot_move(&place, error))?;
        self.push_undo(move || {
            update.require_unchanged(&path, Some(fingerprint))?;
            Ok(backup.map_or_else(|| fs::remove_file(&place), |old| fs::rename(old, &place))?)
        });
        Ok(())
    }

    /// Removes an obsolete file, or an obsolete folder if the user keeps nothing in it.
    fn remove(&mut self, path: &Path) -> anyhow::Result<()> {
        let (update, place) = (self.update, self.update.folder.join(path));
        if update.action(path) == Some(&Action::Remove) {
            update.require_unchanged(path, Some(update.existing[path].fingerprint))?;
            self.backups.push((self.backup_name(), path.to_owned()));
            self.move_away(path, self.backup_name())?;
        } else if let Some(folder) = update.look_up(path)?.filter(Metadata::is_dir)
            && fs::remove_dir(&place).is_ok()
        {
            self.push_undo(move || {
                access::create_folders(&place, &mut Vec::new())?;
                Ok(access::set_mode(&place, access::mode_of(&folder))?)
            });
        }
        Ok(())
    }

    fn move_away(&mut self, path: &Path, to: PathBuf) -> anyhow::Result<()> {
        let (update, path, place) = (self.update, path.to_owned(), self.update.folder.join(path));
        fs::rename(&place, &to).map_err(|error| cannot_move(&place, error))?;
        self.push_undo(move || {
            update.require_unchanged(&path, None)?;
            Ok(fs::rename(to, place)?)
        });
        Ok(())
    }

    fn make_folder(&mut self, path: &Path, mode: Option<Mode>) -> io::Result<()> {
        let (place, mut created) = (self.update.folder.join(path), Vec::new());
        access::create_folders(&place, &mut created)?;
        let found = place.metadata()?;
        let (before, earlier) = (
            access::mode_of(&found),
            created.is_empty().then_some(&found),
        );
        let mode = self.update.mode_for(path, mode, earlier);
        let undone = place.clone();
        self.push_undo(move || {
            // A new folder stays if the user has put a file into it meanwhile.
            if created.is_empty() || fs::remove_dir(&undone).is_err() {
                access::set_mode(&undone, before)?;
            }
            Ok(())
        });
        access::set_mode(&place, mode.filter(|_| mode != before))
    }

    fn push_undo(&mut self, step: impl FnOnce() -> anyhow::Result<()> + 'a) {
        self.undo.push(Box::new(step));
    }

    fn backup_name(&self) -> PathBuf {
        self.work.old.join(self.undo.len().to_string())
    }
}

fn cannot_move(place: &Path, error: io::Error) -> anyhow::Error {
    let hint = match error.kind() {
        io::ErrorKind::CrossesDevices | io::ErrorKind::ResourceBusy => {
            "; the bundle's files cannot be on a mount inside it"
        }
        _ => "",
    };
    anyhow!("cannot update {}: {error}{hint}", place.display())
}

/// Flushes a folder to the disk where possible. Windows cannot open a folder for this, and some network file systems do
/// not support it.
fn sync_folder(path: &Path) -> io::Result<()> {
    match cfg!(unix).then(|| File::open(path)?.sync_all()) {
        Some(Err(error)) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

/// Returns the manifest that is in place while the files are being replaced.
fn unfinished_manifest(update: &Update, incoming: &[PathBuf], new: &Manifest) -> Manifest {
    let mut manifest = Manifest::empty();
    manifest.modes.clone_from(&update.old.modes);
    for (path, existing) in &update.existing {
        if let Origin::Bundle(digest) = &existing.origin {
            manifest.digests.insert(manifest::key(path), digest.clone());
            manifest.files.insert(manifest::key(path));
        }
    }
    let folders = &update.old.created_folders() | &new.created_folders();
    manifest.folders = Some(folders.iter().map(|path| manifest::key(path)).collect());
    let names = incoming.iter().map(|path| manifest::key(path));
    let with_digest = |name: String| (name.clone(), new.digests[&name].clone());
    manifest.unfinished = Some(names.map(with_digest).collect());
    manifest
}
