//! Detects changes to a file from its metadata, without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The resolution of the coarsest clock that Linux uses for file timestamps.
const TICK: Duration = Duration::from_millis(10);
/// The resolution to assume on a file system that stores only whole seconds.
const WHOLE_SECONDS_TICK: Duration = Duration::from_secs(2);

/// A file's size, modification time and inode. Renaming the file or linking to it changes none of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub size: u64,
    modified: Option<SystemTime>,
    inode: (u64, u64),
}

/// A [`Fingerprint`] with the file's change time. Any write changes it, even if the modification time is set back
/// afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub fingerprint: Fingerprint,
    changed: SystemTime,
}

impl Fingerprint {
    pub fn of(metadata: &Metadata) -> Self {
        Stamp::of(metadata).fingerprint
    }

    /// Compares two fingerprints without the inode, which overlayfs changes when it copies a file to its upper layer.
    pub fn has_same_size_and_mtime(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let seconds = metadata.ctime().try_into().unwrap_or_default();
            let age = Duration::new(seconds, metadata.ctime_nsec() as u32);
            (
                (metadata.dev(), metadata.ino()),
                UNIX_EPOCH.checked_add(age),
            )
        };
        #[cfg(not(unix))]
        let (inode, changed) = ((0, 0), metadata.created().ok().max(modified));
        Self {
            fingerprint: Fingerprint {
                size: metadata.len(),
                modified,
                inode,
            },
            changed: changed.unwrap_or(UNIX_EPOCH),
        }
    }

    /// Returns the stamp as a cache key. Returns None if the file changed within the last clock tick, because another
    /// write in that tick would leave the stamp the same.
    pub fn cache_key(&self) -> Option<String> {
        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let changed = since_epoch(self.changed);
        let tick = if changed.subsec_nanos() == 0 {
            WHOLE_SECONDS_TICK
        } else {
            TICK
        };
        let Fingerprint {
            size,
            modified,
            inode: (device, inode),
        } = self.fingerprint;
        let (modified, changed) = (since_epoch(modified?).as_nanos(), changed.as_nanos());
        (self.changed.elapsed().ok()? >= tick)
            .then(|| format!("{device}:{inode}:{size}:{modified}:{changed}"))
    }
}

/// Sleeps for one clock tick, so that the files written so far have a [`Stamp::cache_key`].
pub fn wait_for_tick() {
    std::thread::sleep(TICK);
}
