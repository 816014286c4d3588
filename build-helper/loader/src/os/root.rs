//! The file system as the inspected program sees it: this machine's, or a sysroot.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::{files, paths};

/// The most symbolic links to follow in one path, as on Linux.
const MOST_LINKS: u32 = 40;

#[derive(Clone, Debug, Default)]
pub struct Root {
    /// The sysroot, or `None` for this machine's own root.
    folder: Option<PathBuf>,
    /// Whether a path in a binary may refer to this machine's files. A program outside the sysroot is a
    /// cross build, whose rpath may name this machine's folders. A program inside it is part of an
    /// image, which must be self-contained.
    reaches_host: bool,
}

impl Root {
    pub fn new(sysroot: Option<&Path>, program: &Path) -> Self {
        let folder = Self::from_outside(sysroot).folder;
        let as_typed = sysroot.is_some_and(|sysroot| program.starts_with(sysroot));
        let inside = |folder: &PathBuf| {
            as_typed || files::real(paths::folder_of(program)).starts_with(folder)
        };
        Self {
            reaches_host: !folder.as_ref().is_some_and(inside),
            folder,
        }
    }

    /// Returns the root for a program that is outside the sysroot, such as one that is not linked yet.
    pub fn from_outside(sysroot: Option<&Path>) -> Self {
        Self {
            folder: sysroot
                .map(files::real)
                .filter(|folder| folder.parent().is_some()),
            reaches_host: true,
        }
    }

    pub fn is_host(&self) -> bool {
        self.folder.is_none()
    }

    /// Converts an absolute path of the target's system to a path on this machine.
    pub fn system(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match (&self.folder, path.strip_prefix("/")) {
            (Some(folder), Ok(relative)) => folder.join(relative),
            _ => path.to_owned(),
        }
    }

    /// Converts a path that is recorded in a binary to a path on this machine. In an image, the result
    /// is always inside the sysroot.
    pub fn recorded(&self, path: impl AsRef<Path>) -> PathBuf {
        if self.reaches_host {
            self.chosen(path)
        } else {
            self.system(path)
        }
    }

    /// Converts a path that may be either the target's or this machine's. The file in the sysroot is preferred.
    pub fn chosen(&self, path: impl AsRef<Path>) -> PathBuf {
        let (path, inside) = (path.as_ref(), self.system(&path));
        let already_inside = self
            .folder
            .as_ref()
            .is_some_and(|folder| path.starts_with(folder));
        let on_host = || self.reaches_host && self.resolve(&inside).is_err();
        if self.is_host() || already_inside || on_host() {
            path.to_owned()
        } else {
            inside
        }
    }

    /// Returns a path that this machine can open. Links inside the sysroot are followed as a chroot would follow them.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let inside = self
            .folder
            .as_ref()
            .and_then(|folder| Some((folder, path.strip_prefix(folder).ok()?)));
        let Some((folder, relative)) = inside else {
            return Ok(path.to_owned());
        };
        let (mut current, mut pending, mut links) = (folder.clone(), parts(relative), 0);
        while let Some(part) = pending.pop() {
            if part == ".." {
                if current != *folder {
                    current.pop();
                }
                continue;
            }
            current.push(part);
            if fs::symlink_metadata(&current)?.is_symlink() {
                links += 1;
                if links > MOST_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                let target = fs::read_link(&current)?;
                current.pop();
                if target.has_root() {
                    current.clone_from(folder);
                }
                pending.extend(parts(&target));
            }
        }
        Ok(current)
    }

    /// Returns the path with all links resolved, or unchanged if that fails.
    pub fn real(&self, path: &Path) -> PathBuf {
        files::real(self.resolve(path).as_deref().unwrap_or(path))
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        self.resolve(path).is_ok_and(|path| path.is_dir())
    }

    pub(crate) fn read_system_file(&self, path: &str) -> Option<Vec<u8>> {
        files::read_small(&self.resolve(&self.system(path)).ok()?)
    }
}

/// Returns a path's components in reverse order, ready for popping.
fn parts(path: &Path) -> Vec<OsString> {
    let named = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named
        .rev()
        .map(|part| part.as_os_str().to_owned())
        .collect()
}
