//! Writes a project's files, and remembers their contents so that every write can be undone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use torch_link_guard_loader::{files, paths};

use crate::access;

#[derive(Default)]
pub struct Originals {
    /// Each file with its earlier bytes, or `None` if it did not exist.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    created_folders: Vec<PathBuf>,
}

impl Originals {
    /// Remembers a file that this program, or Cargo, is about to write.
    pub fn remember(&mut self, path: &Path) -> anyhow::Result<()> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => Some(bytes.with_context(|| format!("cannot read {}", path.display()))?),
        };
        self.files.push((path.to_owned(), bytes));
        Ok(())
    }

    pub fn write(&mut self, path: &Path, text: &str) -> anyhow::Result<()> {
        self.remember(path)?;
        access::create_folders(paths::folder_of(path), &mut self.created_folders)
            .and_then(|()| overwrite(path, text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Keeps the writes, and gives the new files to the project's owner if root has created them.
    pub fn keep(self) {
        let created = self.files.iter().filter(|(_, bytes)| bytes.is_none());
        created.for_each(|(path, _)| access::inherit_owner(path));
    }

    /// Restores every file that it can, and returns the first failure.
    pub fn restore(self) -> anyhow::Result<()> {
        let restore = |(path, bytes): &(PathBuf, Option<Vec<u8>>)| {
            let result = match bytes {
                _ if fs::read(path).ok() == *bytes => Ok(()),
                Some(bytes) => overwrite(path, bytes),
                None => files::unless_absent(fs::remove_file(path)),
            };
            result.with_context(|| format!("cannot restore {}", path.display()))
        };
        let results = Vec::from_iter(self.files.iter().rev().map(restore));
        for folder in self.created_folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
        results.into_iter().collect()
    }
}

/// Writes in place, which keeps a file's owner, permissions and links. The file is not truncated first, so that its old
/// bytes can still be restored on a full disk.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}
