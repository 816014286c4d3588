//! The modes and owners of what the commands create. Windows has neither, and lets files inherit their rights.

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

pub fn lacks_right_to_execute(metadata: &Metadata) -> bool {
    mode_of(metadata).is_some_and(|mode| mode & 0o111 == 0)
}

/// A file system without modes, such as FAT, refuses this call, which is no reason to stop.
pub fn set_mode(path: &Path, mode: Option<Mode>) -> io::Result<()> {
    #[cfg(unix)]
    if let Some(mode) = mode {
        use std::os::unix::fs::PermissionsExt;
        const NO_MODES: [ErrorKind; 2] = [ErrorKind::PermissionDenied, ErrorKind::Unsupported];
        // A folder in a shared place passes its group on through this bit.
        let set_group_id = path.metadata()?.permissions().mode() & 0o2000;
        return fs::set_permissions(path, PermissionsExt::from_mode(mode | set_group_id))
            .or_else(|error| NO_MODES.contains(&error.kind()).then_some(()).ok_or(error));
    }
    #[cfg(not(unix))]
    let _ = (path, mode);
    Ok(())
}

/// Gives what root has just created to the owner of the folder around it, who could otherwise never update it.
#[cfg(unix)]
pub fn inherit_owner(path: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    let folder = torch_link_guard_loader::paths::folder_of(path);
    if let (Ok(own), Ok(folder)) = (path.symlink_metadata(), folder.metadata())
        && own.uid() == 0
        && folder.uid() != 0
    {
        // The group stays, so that nobody else gains a right. A container's root may be unable to name the owner.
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
