//! The Unix modes and owners of the files that the commands create. On Windows, files inherit their permissions.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The bits for reading, writing and executing, and the sticky bit. Set-user-ID and set-group-ID are left out.
pub type Mode = u32;

pub fn mode_of(metadata: &Metadata) -> Option<Mode> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::mode(metadata) & 0o1777);
    #[cfg(not(unix))]
    return Some(metadata).and(None);
}

pub fn lacks_execute_permission(metadata: &Metadata) -> bool {
    mode_of(metadata).is_some_and(|mode| mode & 0o111 == 0)
}

/// Sets a file's mode. A file system without modes, such as FAT, refuses the call, and that error is ignored.
pub fn set_mode(path: &Path, mode: Option<Mode>) -> io::Result<()> {
    #[cfg(unix)]
    if let Some(mode) = mode {
        use std::os::unix::fs::PermissionsExt;
        const NO_MODES: [ErrorKind; 2] = [ErrorKind::PermissionDenied, ErrorKind::Unsupported];
        // Keep the set-group-ID bit, through which a shared folder passes its group on to new files.
        let set_group_id = path.metadata()?.permissions().mode() & 0o2000;
        return fs::set_permissions(path, PermissionsExt::from_mode(mode | set_group_id))
            .or_else(|error| NO_MODES.contains(&error.kind()).then_some(()).ok_or(error));
    }
    #[cfg(not(unix))]
    let _ = (path, mode);
    Ok(())
}

/// Gives a file that root has just created to the owner of its folder, who could otherwise never update it.
#[cfg(unix)]
pub fn inherit_owner(path: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    let folder = torch_link_guard_loader::paths::folder_of(path);
    if let (Ok(file), Ok(folder)) = (path.symlink_metadata(), folder.metadata())
        && file.uid() == 0
        && folder.uid() != 0
    {
        // The group is unchanged, so that nobody else gains access. Failure is ignored, because in a container the
        // owner may have no mapped user ID.
        let _ = lchown(path, Some(folder.uid()), None);
    }
}

#[cfg(not(unix))]
pub fn inherit_owner(_path: &Path) {}

/// Creates a folder and its parents, and adds each that was missing to `created`, outermost first.
pub fn create_folders(path: &Path, created: &mut Vec<PathBuf>) -> io::Result<()> {
    let missing = Vec::from_iter(path.ancestors().take_while(|folder| !folder.is_dir()));
    for folder in missing.into_iter().rev() {
        match fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => continue,
            result => result?,
        }
        inherit_owner(folder);
        created.push(folder.to_owned());
    }
    Ok(())
}
