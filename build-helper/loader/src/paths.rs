//! Paths and file names as text. Nothing here touches the disk.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

pub fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or(path.as_os_str())
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

/// Spells a relative path with forward slashes, on every system.
pub fn with_slashes(path: &Path) -> String {
    let parts: Vec<_> = path.iter().map(OsStr::to_string_lossy).collect();
    parts.join("/")
}

/// Converts a name that is stored in a binary. The conversion is lossy outside Unix, where file names are Unicode.
pub fn name_from_bytes(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).to_owned();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// Returns the path that a `file:` URL names, or `None` for any other text.
pub fn from_file_url(url: &str) -> Option<PathBuf> {
    let rest = url.strip_prefix("file://")?.split('#').next()?;
    let bytes: Vec<u8> = percent_encoding::percent_decode_str(rest).collect();
    let path = match bytes.strip_prefix(b"localhost").unwrap_or(&bytes) {
        with_drive @ [b'/', _, b':', ..] if cfg!(windows) => with_drive[1..].to_vec(),
        local @ [b'/', ..] => local.to_vec(),
        on_server => [b"//", on_server].concat(),
    };
    Some(name_from_bytes(&path).into())
}

/// Splits like `str::split`, for text that need not be Unicode.
pub fn split(text: &OsStr, separators: &[u8]) -> Vec<OsString> {
    text.as_encoded_bytes()
        .split(|byte| separators.contains(byte))
        .map(name_from_bytes)
        .collect()
}

/// Returns the prefix that a library folder belongs to, such as `/usr` for `/usr/lib/x86_64-linux-gnu`.
pub fn prefix_of(lib_dir: &Path) -> &Path {
    let parent = folder_of(lib_dir);
    if lib_dir.to_string_lossy().ends_with("-linux-gnu") {
        folder_of(parent)
    } else {
        parent
    }
}
