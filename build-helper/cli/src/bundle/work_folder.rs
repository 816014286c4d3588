//! The hidden folder in which an update is prepared.
//!
//! It is inside the output folder, so that a rename can put its files in place even if the output folder is a mount
//! point or has a read-only parent. It never contains a file of the user's.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_loader::files;
use torch_link_guard_loader::files::Identity;

use crate::access;

pub const NAME: &str = ".torch-link-guard-update";
const LOCK: &str = "lock";

/// The locked work folder. Dropping it removes the folder, and also the output folder if this run created that and left
/// it empty.
pub struct WorkFolder {
    path: PathBuf,
    /// The new bundle, in its final layout.
    pub new: PathBuf,
    /// The files that the update has replaced or removed, until it is complete.
    pub old: PathBuf,
    /// The lock that shows that a run is in progress. The system releases it even after SIGKILL, so leftovers are never
    /// locked.
    lock: Option<File>,
    /// The folders that this run created, outermost first.
    created: Vec<PathBuf>,
}

impl WorkFolder {
    pub fn create(bundle: &Path) -> anyhow::Result<Self> {
        let path = bundle.join(NAME);
        let mut work = Self {
            new: path.join("new"),
            old: path.join("old"),
            path,
            lock: None,
            created: Vec::new(),
        };
        work.prepare()
            .with_context(|| format!("cannot prepare the update in {}", work.path.display()))?;
        Ok(work)
    }

    fn prepare(&mut self) -> anyhow::Result<()> {
        self.lock = Some(self.lock()?);
        for folder in [&self.new, &self.old] {
            files::unless_absent(fs::remove_dir_all(folder))?;
            access::create_folders(folder, &mut Vec::new())?;
            // A file from a private folder must not be readable while it waits here.
            access::set_mode(folder, Some(0o700))?;
        }
        Ok(())
    }

    fn lock(&mut self) -> anyhow::Result<File> {
        let path = self.path.join(LOCK);
        // Another run removes the lock file as it ends, so the file that was just locked may be gone. Try again then.
        for _ in 0..8 {
            ensure!(!self.path.is_symlink(), "it is a link");
            access::create_folders(&self.path, &mut self.created)?;
            let mut options = File::options();
            let file = match options.write(true).create(true).truncate(false).open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file?,
            };
            access::inherit_owner(&path);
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
}

impl Drop for WorkFolder {
    /// Ignores errors, because the next run removes whatever is left.
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take() {
            let _ = [&self.new, &self.old].map(fs::remove_dir_all);
            let _ = fs::remove_file(self.path.join(LOCK));
            drop(lock);
        }
        for folder in self.created.iter().chain([&self.path]).rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}
