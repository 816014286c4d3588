//! The hidden folder in which a bundle is built, and the swap that puts it in place.
//!
//! The work folder holds `lock`, the bundle in the making as `new`, and for a moment the previous one as `old`.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::files::{self, Identity};

use super::destination::Destination;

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

    pub fn commit(self) -> anyhow::Result<()> {
        // Files may have arrived while the copy ran.
        self.destination.require_replaceable()?;
        let path = &self.destination.path;
        self.swap(path)
            .with_context(|| format!("cannot move the bundle to {}", path.display()))
    }

    fn swap(&self, path: &Path) -> io::Result<()> {
        let Ok(previous) = fs::metadata(path) else {
            return fs::rename(&self.new, path);
        };
        // A private folder stays private. A read-only one could not be cleaned up after a failure.
        if !previous.permissions().readonly() {
            fs::set_permissions(&self.new, previous.permissions())?;
        }
        // If the second rename never happens, `tidy` undoes the first.
        exchange(&self.new, path)
            .or_else(|_| fs::rename(path, &self.old).and_then(|()| fs::rename(&self.new, path)))
    }

    /// Cleans up after this run or a killed one.
    fn tidy(&self) -> io::Result<()> {
        if self.old.exists() && !self.destination.path.exists() {
            fs::rename(&self.old, &self.destination.path)?;
        }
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
        let is_ours =
            |name: &std::ffi::OsString| matches!(name.to_str(), Some("lock" | "new" | "old"));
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
