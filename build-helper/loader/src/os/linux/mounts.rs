//! Finds files on `noexec` mounts, from which the kernel maps no code.

use std::path::{Path, PathBuf};

use crate::process::{Object, Timing};
use crate::rejection::{RejectReason, Rejection};
use crate::{files, paths};

/// Rejects the first needed file that is on a `noexec` mount. The rejection is never certain, since the
/// program may run from another place.
pub(super) fn noexec_rejection(objects: &[Object]) -> Option<Rejection> {
    let mounts = parse(&files::read_small(Path::new("/proc/self/mounts"))?);
    let mut needed = objects
        .iter()
        .enumerate()
        .filter(|(_, object)| object.timing != Timing::Optional);
    needed.find_map(|(index, object)| {
        let mount = noexec_mount(&mounts, &object.file)?;
        Some(Rejection::new(
            index,
            RejectReason::NoExecMount(mount.to_owned()),
            false,
        ))
    })
}

/// Parses the mount table into each mount point, and whether it is `noexec`.
fn parse(table: &[u8]) -> Vec<(PathBuf, bool)> {
    let mount = |line: &[u8]| {
        let mut fields = line.split(|&byte| byte == b' ');
        let point = String::from_utf8_lossy(fields.nth(1)?).replace(r"\040", " ");
        let is_noexec = fields
            .nth(1)?
            .split(|&byte| byte == b',')
            .any(|option| option == b"noexec");
        Some((paths::name_from_bytes(point.as_bytes()).into(), is_noexec))
    };
    table
        .split(|&byte| byte == b'\n')
        .filter_map(mount)
        .collect()
}

/// Returns the mount point of `file`, if that mount is `noexec`. The longest matching mount point wins,
/// and among equal ones the last.
fn noexec_mount<'a>(mounts: &'a [(PathBuf, bool)], file: &Path) -> Option<&'a Path> {
    let bytes = file.as_os_str().as_encoded_bytes();
    let holding = mounts.iter().filter(|(point, _)| {
        bytes.starts_with(point.as_os_str().as_encoded_bytes()) && file.starts_with(point)
    });
    let (point, is_noexec) = holding.max_by_key(|(point, _)| point.as_os_str().len())?;
    is_noexec.then_some(point)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_mount_decides() {
        let mounts = parse(
            b"a / ext4 rw 0 0\nb /my\\040home ext4 rw,noexec 0 0\nc /my\\040home/bin ext4 rw 0 0\n",
        );
        let mount_of = |file: &str| noexec_mount(&mounts, Path::new(file));
        assert_eq!(mount_of("/my home/lib.so"), Some(Path::new("/my home")));
        assert_eq!(mount_of("/my home/bin/lib.so"), None);
        assert_eq!(mount_of("/my homework/lib.so"), None);
    }
}
