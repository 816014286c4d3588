//! Reading any number of files with a limited number of them open.

use std::cell::{Cell, RefCell};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::files::{self, Identity};

/// macOS allows a process 256 open files by default.
const KEPT_OPEN: usize = 156;
/// The files beyond those take turns, and a lookup goes back and forth between a few of them.
const TAKING_TURNS: usize = 4;

#[derive(Default)]
pub(super) struct OpenFiles {
    kept: Cell<usize>,
    /// The latest used comes last.
    recent: RefCell<Vec<(Identity, File)>>,
}

impl OpenFiles {
    fn remember(&self, identity: &Identity, file: File) {
        let mut recent = self.recent.borrow_mut();
        if recent.len() == TAKING_TURNS {
            recent.remove(0);
        }
        recent.push((identity.clone(), file));
    }

    fn take(&self, identity: &Identity) -> Option<File> {
        let mut recent = self.recent.borrow_mut();
        let at = recent.iter().position(|(known, _)| known == identity)?;
        Some(recent.remove(at).1)
    }
}

pub(super) struct Handle {
    path: PathBuf,
    pub identity: Identity,
    kept: Option<File>,
    shared: Rc<OpenFiles>,
}

impl Handle {
    pub fn open(path: &Path, metadata: &Metadata, shared: &Rc<OpenFiles>) -> io::Result<Self> {
        files::require_regular(metadata)?;
        let (file, identity) = (File::open(path)?, Identity::new(path, metadata));
        let kept = if shared.kept.get() < KEPT_OPEN {
            shared.kept.set(shared.kept.get() + 1);
            Some(file)
        } else {
            shared.remember(&identity, file);
            None
        };
        Ok(Self {
            path: path.to_owned(),
            identity,
            kept,
            shared: Rc::clone(shared),
        })
    }

    pub fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if let Some(file) = &self.kept {
            return read_at(file, offset, buffer);
        }
        let file = self
            .shared
            .take(&self.identity)
            .map_or_else(|| files::open(&self.path), Ok)?;
        read_at(&file, offset, buffer)?;
        self.shared.remember(&self.identity, file);
        Ok(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        match self.kept {
            Some(_) => self.shared.kept.set(self.shared.kept.get() - 1),
            None => drop(self.shared.take(&self.identity)),
        }
    }
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, buffer)
}
