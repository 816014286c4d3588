//! The hidden folder in which a bundle is built, and the swap that puts it in place.
//!
//! The work folder holds `lock`, the bundle in the making as `new`, and for a moment the previous one as `old`
//! or a single file as `passing`.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::files::{self, Identity};

use super::destination::Destination;
use super::handover::{self, PASSING};
use super::plan::Plan;
use super::stamp::Mark;
use super::tree::Tree;
use super::update::Update;

/// Dropping it removes whatever was not committed.
pub struct Staging<'a> {
    destination: &'a Destination,
    new: PathBuf,
    old: PathBuf,
    /// The system releases it even after SIGKILL, which tells leftovers from a run in progress.
    lock: Option<File>,
    /// The parents that this run creates, innermost first.
    missing_parents: Vec<&'a Path>,
}

impl<'a> Staging<'a> {
    pub fn begin(destination: &'a Destination) -> anyhow::Result<Self> {
        let work = &destination.work_folder;
        let missing_parents = work
            .ancestors()
            .skip(1)
            .take_while(|parent| !parent.exists())
            .collect();
        let mut staging = Self {
            destination,
            new: work.join("new"),
            old: work.join("old"),
            lock: None,
            missing_parents,
        };
        let mut prepare = || -> anyhow::Result<()> {
            staging.lock = Some(lock(work)?);
            staging.tidy()?;
            Ok(fs::create_dir(&staging.new)?)
        };
        prepare().with_context(|| {
            format!(
                "cannot build {} in {}",
                destination.path.display(),
                work.display()
            )
        })?;
        Ok(staging)
    }

    pub fn folder(&self) -> &Path {
        &self.new
    }

    pub fn destination(&self) -> &Path {
        &self.destination.path
    }

    /// `built` is what the new bundle holds.
    pub fn commit(self, update: &Update, plan: &Plan, built: &Tree) -> anyhow::Result<()> {
        let path = self.destination();
        let cannot_move = || format!("cannot move the bundle to {}", path.display());
        let Ok(previous) = fs::metadata(path) else {
            return fs::rename(&self.new, path).with_context(cannot_move);
        };
        // A private folder stays private. A read-only one could not be cleaned up after a failure.
        if !previous.permissions().readonly() {
            fs::set_permissions(&self.new, previous.permissions()).with_context(cannot_move)?;
        }
        if exchange(&self.new, path).is_err() {
            // If the second rename never happens, `tidy` undoes the first.
            fs::rename(path, &self.old)
                .and_then(|()| fs::rename(&self.new, path))
                .with_context(cannot_move)?;
            return self.rescue(&self.old, &update.tree, Mark::eq);
        }
        // The new bundle is in place, and stays there if the folder itself cannot come back.
        let is_back = handover::catch_up(update, plan, &self.new, path).is_ok()
            && exchange(&self.new, path).is_ok();
        match is_back {
            // What was written into a shared file is in the folder already.
            true => self.rescue(&self.new, built, Mark::has_same_inode),
            false => self.rescue(&self.new, &update.tree, Mark::eq),
        }
    }

    fn rescue(
        &self,
        discarded: &Path,
        known: &Tree,
        is_same: fn(&Mark, &Mark) -> bool,
    ) -> anyhow::Result<()> {
        handover::rescue(discarded, known, is_same, self.destination()).with_context(|| {
            let kept = discarded.with_file_name("kept");
            let _ = fs::rename(discarded, &kept);
            format!(
                "the new bundle is in place, but a file that arrived meanwhile may be left in {}; remove that folder before the next run",
                kept.display()
            )
        })
    }

    /// Cleans up after this run or a killed one.
    fn tidy(&self) -> io::Result<()> {
        if self.old.exists() && !self.destination.path.exists() {
            fs::rename(&self.old, &self.destination.path)?;
        }
        let _ = fs::remove_file(self.new.with_file_name(PASSING));
        [&self.new, &self.old]
            .into_iter()
            .filter(|folder| folder.exists())
            .try_for_each(fs::remove_dir_all)
    }
}

impl Drop for Staging<'_> {
    /// What cannot be removed now is removed by the next run.
    fn drop(&mut self) {
        let work = &self.destination.work_folder;
        if let Some(lock) = self.lock.take() {
            let _ = self.tidy();
            let _ = fs::remove_file(work.join("lock"));
            drop(lock);
        }
        for folder in std::iter::once(work.as_path()).chain(self.missing_parents.iter().copied()) {
            let _ = fs::remove_dir(folder);
        }
    }
}

fn lock(work: &Path) -> anyhow::Result<File> {
    let path = work.join("lock");
    // A run that ends just now removes the lock file, so the one that was locked may be gone.
    for _ in 0..8 {
        ensure!(!work.is_symlink(), "it is a link");
        fs::create_dir_all(work)?;
        let is_ours = |name: &std::ffi::OsString| {
            matches!(name.to_str(), Some("lock" | "new" | "old" | PASSING))
        };
        ensure!(
            files::names_in(work).iter().all(is_ours),
            "it holds other files"
        );
        let file = match File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
        {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        match file.try_lock() {
            Ok(()) if Identity::of(&path) == Some(Identity::new(&path, &file.metadata()?)) => {
                return Ok(file);
            }
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => break,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    bail!("another run is writing this bundle")
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_one: &Path, _other: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
