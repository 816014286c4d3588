//! The cache of installs that projects share. `wheel-VERSION` is complete only while `wheel-VERSION.done` exists.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use torch_link_guard_core::catalog::Build;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::settings::choices::Rpath;
use torch_link_guard_core::settings::messages::InvalidRpathEntry;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::{files, paths};

use super::examination::Verdict;
use super::installer::Installer;
use super::situation::Situation;
use crate::{interrupt, output, user_cache};

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(environment: &Environment) -> anyhow::Result<Self> {
        Ok(Self {
            folder: user_cache::folder(environment)?,
        })
    }

    pub fn folder_of(&self, build: &Build) -> PathBuf {
        self.folder.join(format!("wheel-{}", build.wheel_version()))
    }

    /// Checks, before a download, that the cache's path can be written into an rpath.
    pub fn fits_into_rpath(&self, situation: &Situation) -> Result<(), InvalidRpathEntry> {
        let has_rpath = situation
            .conditions
            .target
            .platform
            .os
            .conventions()
            .rpath
            .is_some();
        match has_rpath && situation.settings.rpath == Rpath::Absolute {
            true => InvalidRpathEntry::check(&self.folder.to_string_lossy()),
            false => Ok(()),
        }
    }

    /// Returns the `torch` folder of each complete install.
    pub fn roots(&self) -> Vec<PathBuf> {
        let mut roots = files::expand(&self.folder, "wheel-*/torch");
        roots.retain(|root| !self.is_unfinished(root));
        roots
    }

    /// Returns whether `root` is in a cache entry that has no `.done` file.
    pub fn is_unfinished(&self, root: &Path) -> bool {
        let entry = paths::folder_of(root);
        let is_entry = paths::name_of(entry)
            .as_encoded_bytes()
            .starts_with(b"wheel-");
        is_entry
            && entry.parent() == Some(&self.folder)
            && !setup_folder::done_marker(entry).exists()
    }

    /// Downloads a build, and moves it into the cache only if it passes `examine`.
    pub fn install(
        &self,
        build: &Build,
        installer: &Installer,
        examine: impl Fn(&Path) -> Verdict,
    ) -> anyhow::Result<Verdict> {
        let entry = self.folder_of(build);
        let (root, done) = (entry.join("torch"), setup_folder::done_marker(&entry));
        let cannot_write = || format!("cannot write in {}", self.folder.display());
        fs::create_dir_all(&self.folder).with_context(cannot_write)?;
        let _lock =
            lock(File::create(paths::with_suffix(&entry, ".lock")).with_context(cannot_write)?)?;
        // Another run may have installed it in the meantime.
        if let Some(Ok(examined)) = done.exists().then(|| examine(&root)) {
            return Ok(Ok(examined));
        }

        // Each run has a folder of its own, since the installer of a killed one may still be writing.
        // Its name is short, because PyTorch's own paths leave little of Windows's 260 characters.
        let prefix = format!("{}~", build.wheel_version());
        for abandoned in files::expand(&self.folder, &format!("{prefix}*")) {
            let _ = fs::remove_dir_all(abandoned);
        }
        let partial = tempfile::Builder::new()
            .prefix(&prefix)
            .rand_bytes(3)
            .tempdir_in(&self.folder)
            .with_context(cannot_write)?;
        let [site, scratch, old] = ["n", "t", "o"].map(|name| partial.path().join(name));
        fs::create_dir(&scratch).with_context(cannot_write)?;
        installer.install(build, &site, &scratch)?;
        if let Err(diagnostics) = examine(&site.join("torch")) {
            return Ok(Err(diagnostics));
        }

        let commit = || {
            flush(&site)?;
            files::unless_absent(fs::remove_file(&done))?;
            files::unless_absent(fs::rename(&entry, &old))?;
            fs::rename(&site, &entry)?;
            File::create(&done)
        };
        commit().with_context(cannot_write)?;
        Ok(examine(&root))
    }
}

/// Waits for an exclusive lock on the file. The system releases it when this process ends, even by a crash.
fn lock(file: File) -> anyhow::Result<File> {
    let mut has_announced_wait = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the cache"),
            Err(TryLockError::WouldBlock) if !std::mem::replace(&mut has_announced_wait, true) => {
                output::print_to_stderr(
                    "Waiting for another run, which is installing the same build.\n",
                );
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(100)),
        }
        interrupt::check()?;
    }
}

/// Writes the install to the disk, so that a power cut cannot leave the `.done` file without the other files.
fn flush(folder: &Path) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(folder)?)?;
    #[cfg(not(target_os = "linux"))]
    let _ = folder;
    Ok(())
}
