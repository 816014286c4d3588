//! Puts a prepared update in place, one rename at a time, and takes it back after an error.
//!
//! The first rename marks the manifest as unfinished and the last one completes it. In between, the manifest knows
//! both the old and the new files, so the run after a crash can tell either from the user's.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use torch_link_guard_core::paths;

use super::access::{self, Mode};
use super::manifest::{self, Manifest};
use super::plan::Plan;
use super::stamp::{Mark, Stamp};
use super::update::{Action, Origin, Update};
use super::work_folder::WorkFolder;

/// What takes one step back.
enum Undo {
    /// It applies only while `guarded`, the name that the bundle uses, is as the step left it.
    Rename {
        from: PathBuf,
        to: PathBuf,
        guarded: PathBuf,
        mark: Option<Mark>,
    },
    RemoveFolder(PathBuf),
    RestoreFolder(PathBuf, Option<Mode>),
}

struct Commit<'a> {
    update: &'a Update<'a>,
    work: &'a WorkFolder,
    undo: Vec<Undo>,
    /// The folders whose changed entries may not have reached the disk.
    unsynced: BTreeSet<PathBuf>,
}

/// Signals are not looked at here, so an update that has begun is completed.
pub fn run(plan: &Plan, update: &Update, new: &Manifest, work: &WorkFolder) -> anyhow::Result<()> {
    let mut commit = Commit {
        update,
        work,
        undo: Vec::new(),
        unsynced: BTreeSet::new(),
    };
    let folder = update.folder.display();
    commit
        .apply(plan, new)
        .with_context(|| match commit.roll_back() {
            Ok(()) => format!("{folder} was left as it was"),
            Err(_) => {
                format!("the update of {folder} is unfinished, and the next run will finish it")
            }
        })
}

impl Commit<'_> {
    fn apply(&mut self, plan: &Plan, new: &Manifest) -> anyhow::Result<()> {
        let (update, folders) = (self.update, plan.folders());
        let arriving = plan.entries_in_order_of_arrival();
        let arriving = Vec::from_iter(arriving.filter(|path| !update.keeps(path)));
        let is_quiet = arriving.is_empty() && update.old == *new;
        if !is_quiet {
            self.put_manifest(&unfinished(update, &arriving, new))?;
        }

        let lowercase = |path: &Path| path.as_os_str().to_ascii_lowercase();
        let new_files = HashSet::<_>::from_iter(arriving.iter().map(|path| lowercase(path)));
        let is_in_the_way = |path: &&PathBuf| {
            let mut names = path.ancestors().map(lowercase);
            folders.contains_key(*path) || names.any(|name| new_files.contains(&name))
        };
        let mut obsolete_folders = update.old.own_folders();
        obsolete_folders.retain(|path| !folders.contains_key(path));
        let obsolete = update.removed().chain(obsolete_folders.iter().rev());
        let (early, late): (Vec<_>, Vec<_>) = obsolete.partition(is_in_the_way);

        early.into_iter().try_for_each(|path| self.remove(path))?;
        for (path, existing) in &update.existing {
            if let Action::SetAside(name) = &existing.action {
                self.require_as_seen(name, None)?;
                self.move_away(path, self.at(name))?;
            }
        }
        let own_folders = new.own_folders();
        for (path, &mode) in folders
            .iter()
            .filter(|(path, _)| own_folders.contains(*path))
        {
            self.make_folder(path, mode)
                .with_context(|| format!("cannot make the folder {}", path.display()))?;
        }
        for path in &arriving {
            let replaced = update.existing.get(path);
            let replaced = replaced.filter(|existing| existing.action == Action::Replace);
            self.require_as_seen(path, replaced.map(|existing| existing.mark))?;
            self.put(path)?;
        }
        // The old programs needed these until they were replaced.
        late.into_iter().try_for_each(|path| self.remove(path))?;
        if !is_quiet {
            self.put_manifest(new)?;
        }
        Ok(())
    }

    fn at(&self, path: &Path) -> PathBuf {
        self.update.folder.join(path)
    }

    fn mark(&self, path: &Path) -> io::Result<Option<Mark>> {
        Ok(self
            .update
            .look_up(path)?
            .map(|found| Stamp::of(&found).mark))
    }

    /// Fails if someone else has written to this name, so that no rename destroys what they wrote.
    fn require_as_seen(&self, path: &Path, seen: Option<Mark>) -> anyhow::Result<()> {
        ensure!(
            self.mark(path)? == seen,
            "{} changed meanwhile; run the command again",
            path.display()
        );
        Ok(())
    }

    /// Every earlier step reaches the disk before the manifest does, and the manifest before any later step.
    fn put_manifest(&mut self, manifest: &Manifest) -> anyhow::Result<()> {
        let path = self.work.new.join(manifest::NAME);
        let write = || -> io::Result<()> {
            let mut file = File::create_new(&path)?;
            access::inherit_owner(&path);
            file.write_all(manifest.text()?.as_bytes())?;
            file.sync_all()
        };
        write().with_context(|| format!("cannot write {}", manifest::NAME))?;
        self.sync_folders()?;
        self.put(manifest::NAME.as_ref())?;
        Ok(self.sync_folders()?)
    }

    /// Moves a prepared file to its place. The name never stands empty, and a running program keeps its old file.
    fn put(&mut self, path: &Path) -> anyhow::Result<()> {
        let (new, place, backup) = (self.work.new.join(path), self.at(path), self.backup_name());
        let cannot_put = || format!("cannot put {} in place", place.display());
        let (from, to) = match self.mark(path)? {
            None => (place.clone(), new.clone()),
            Some(_) => {
                fs::hard_link(&place, &backup)
                    .or_else(|_| fs::copy(&place, &backup).map(drop))
                    .with_context(cannot_put)?;
                (backup, place.clone())
            }
        };
        let mark = Stamp::of(&new.symlink_metadata()?).mark;
        fs::rename(&new, &place).with_context(cannot_put)?;
        self.record(path, Some(mark), from, to);
        Ok(())
    }

    /// Removes an obsolete file, or an obsolete folder if the user keeps nothing in it.
    fn remove(&mut self, path: &Path) -> anyhow::Result<()> {
        let place = self.at(path);
        match self.update.look_up(path)? {
            Some(folder) if folder.is_dir() && fs::remove_dir(&place).is_ok() => {
                let mode = access::mode_of(&folder);
                self.undo.push(Undo::RestoreFolder(place, mode));
            }
            Some(_) if self.update.action(path) == Some(&Action::Remove) => {
                self.require_as_seen(path, Some(self.update.existing[path].mark))?;
                self.move_away(path, self.backup_name())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn make_folder(&mut self, path: &Path, mode: Option<Mode>) -> io::Result<()> {
        let (place, mut created) = (self.at(path), Vec::new());
        access::create_folders(&place, &mut created)?;
        for folder in created {
            self.unsynced.insert(paths::folder_of(&folder).to_owned());
            self.undo.push(Undo::RemoveFolder(folder));
        }
        let before = access::mode_of(&place.metadata()?);
        if let Some(mode) = mode.filter(|_| mode != before) {
            access::set_mode(&place, mode)?;
            self.undo.push(Undo::RestoreFolder(place, before));
        }
        Ok(())
    }

    fn backup_name(&self) -> PathBuf {
        self.work.old.join(self.undo.len().to_string())
    }

    fn move_away(&mut self, path: &Path, to: PathBuf) -> anyhow::Result<()> {
        let place = self.at(path);
        fs::rename(&place, &to)
            .with_context(|| format!("cannot move {} to {}", place.display(), to.display()))?;
        self.record(path, None, to, place);
        Ok(())
    }

    /// Notes that a step has left `mark` at `path`, and which rename would take that back.
    fn record(&mut self, path: &Path, mark: Option<Mark>, from: PathBuf, to: PathBuf) {
        self.unsynced
            .insert(paths::folder_of(&self.at(path)).to_owned());
        let guarded = path.to_owned();
        self.undo.push(Undo::Rename {
            from,
            to,
            guarded,
            mark,
        });
    }

    fn sync_folders(&mut self) -> io::Result<()> {
        // Windows cannot open a folder for this, and some network file systems do not know the call.
        let folders = std::mem::take(&mut self.unsynced).into_iter();
        for folder in folders.filter(|folder| cfg!(unix) && folder.is_dir()) {
            match File::open(folder)?.sync_all() {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                result => result?,
            }
        }
        Ok(())
    }

    /// Stops at the first failure, which leaves the manifest marked as unfinished.
    fn roll_back(&mut self) -> anyhow::Result<()> {
        while let Some(step) = self.undo.pop() {
            match step {
                Undo::Rename {
                    from,
                    to,
                    guarded,
                    mark,
                } => {
                    self.require_as_seen(&guarded, mark)?;
                    fs::rename(from, to)?;
                }
                // A file that the user has put there meanwhile keeps its folder.
                Undo::RemoveFolder(path) => drop(fs::remove_dir(path)),
                Undo::RestoreFolder(path, mode) => {
                    access::create_folders(&path, &mut Vec::new())?;
                    mode.map_or(Ok(()), |mode| access::set_mode(&path, mode))?;
                }
            }
        }
        Ok(())
    }
}

/// The manifest that stands while the files change.
fn unfinished(update: &Update, arriving: &[PathBuf], new: &Manifest) -> Manifest {
    let mut manifest = Manifest::empty();
    for (path, existing) in &update.existing {
        if let Origin::Bundle(digest) = &existing.origin {
            manifest.digests.insert(manifest::key(path), digest.clone());
            manifest.files.insert(manifest::key(path));
        }
    }
    let folders = &update.old.own_folders() | &new.own_folders();
    manifest.folders = Some(folders.iter().map(|path| manifest::key(path)).collect());
    let names = arriving.iter().map(|path| manifest::key(path));
    let with_digest = |name: String| (name.clone(), new.digests[&name].clone());
    manifest.unfinished = Some(names.map(with_digest).collect());
    manifest
}
