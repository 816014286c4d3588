//! Everything in a folder, and second names for it.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::{files, paths};

use super::stamp::{Mark, Stamp};

/// By relative path. A link is not followed.
pub type Tree = BTreeMap<PathBuf, Metadata>;

pub fn mark(metadata: &Metadata) -> Mark {
    Stamp::of(metadata).mark
}

pub fn read(root: &Path) -> anyhow::Result<Tree> {
    let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::new()]);
    while let Some(relative) = pending.pop() {
        let folder = root.join(&relative);
        ensure!(
            relative.as_os_str().is_empty() || device(&folder) == device(root) || !folder.exists(),
            "{} is a mount point, which cannot move with the bundle",
            folder.display()
        );
        let mut read = || -> io::Result<()> {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let metadata = match entry.metadata() {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    metadata => metadata?,
                };
                let path = relative.join(entry.file_name());
                pending.extend(metadata.is_dir().then(|| path.clone()));
                tree.insert(path, metadata);
            }
            Ok(())
        };
        files::unless_absent(read())
            .with_context(|| format!("cannot read {}", folder.display()))?;
    }
    Ok(tree)
}

/// A hard link, or a copy with the same date where the system refuses one.
pub fn share(from: &Path, to: &Path) -> anyhow::Result<()> {
    let copy = || {
        let metadata = from.symlink_metadata()?;
        if metadata.is_symlink() {
            return link(&from.read_link()?, to);
        }
        let (mut source, mut copy) = (files::open(from)?, File::create_new(to)?);
        copy.set_permissions(metadata.permissions())?;
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(metadata.modified()?)
    };
    let result = fs::create_dir_all(paths::folder_of(to)).and_then(|()| fs::hard_link(from, to));
    match result {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            bail!(
                "{} lies on a mount of its own, which cannot move with the bundle",
                from.display()
            )
        }
        result => result.or_else(|_| copy()),
    }
    .with_context(|| format!("cannot keep {}", from.display()))
}

pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_file(target, path);
}

#[cfg(unix)]
pub fn device(path: &Path) -> Option<u64> {
    let metadata = fs::metadata(path).ok()?;
    Some(std::os::unix::fs::MetadataExt::dev(&metadata))
}

#[cfg(not(unix))]
pub fn device(_path: &Path) -> Option<u64> {
    None
}

/// None where files have no such right.
pub fn is_executable(metadata: &Metadata) -> Option<bool> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0);
    #[cfg(not(unix))]
    return Some(metadata).and(None);
}
