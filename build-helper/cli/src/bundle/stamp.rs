//! What a file's metadata tells of its content.

use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A tick of the coarsest clock that Linux dates files by.
const TICK: Duration = Duration::from_millis(10);
/// The same on a file system that keeps whole seconds.
const LONG_TICK: Duration = Duration::from_secs(2);

/// Stays the same when a file gains or loses a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    pub size: u64,
    modified: Option<SystemTime>,
    inode: (u64, u64),
}

/// Changes with any write, even where the date is set back afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub mark: Mark,
    changed: SystemTime,
}

impl Mark {
    pub fn of(metadata: &Metadata) -> Self {
        Stamp::of(metadata).mark
    }

    /// Ignores the inode, which overlayfs changes when it copies a file to its upper layer.
    pub fn has_same_size_and_date(&self, other: &Self) -> bool {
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
            mark: Mark {
                size: metadata.len(),
                modified,
                inode,
            },
            changed: changed.unwrap_or(UNIX_EPOCH),
        }
    }

    /// None while a write in the same tick could leave the stamp as it is.
    pub fn settled(&self) -> Option<String> {
        let nanoseconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let changed = nanoseconds(self.changed);
        let tick = if changed.subsec_nanos() == 0 {
            LONG_TICK
        } else {
            TICK
        };
        let Mark {
            size,
            modified,
            inode: (device, inode),
        } = self.mark;
        let (modified, changed) = (nanoseconds(modified?).as_nanos(), changed.as_nanos());
        (self.changed.elapsed().ok()? >= tick)
            .then(|| format!("{device}:{inode}:{size}:{modified}:{changed}"))
    }
}

/// After this, the stamps of files that were changed before it are settled.
pub fn wait_for_tick() {
    std::thread::sleep(TICK);
}
