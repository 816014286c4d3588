//! File system questions, asked in ways that cannot block or exhaust memory.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::version;

const SMALL_FILE_LIMIT: u64 = 16 << 20;

/// Tells one file from another, whatever names and links lead to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] PathBuf);

impl Identity {
    #[cfg(unix)]
    pub fn new(_path: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    pub fn new(path: &Path, _metadata: &Metadata) -> Self {
        Self(real(path))
    }

    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::new(path, &fs::metadata(path).ok()?))
    }
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    Identity::of(one).is_some_and(|identity| Some(identity) == Identity::of(other))
}

/// Compares the length and both ends, which hold a library's build ID and layout.
pub fn same_content(one: &Path, other: &Path) -> bool {
    const END: u64 = 1 << 16;
    let ends = |path: &Path| -> io::Result<(u64, Vec<u8>)> {
        let mut file = open(path)?;
        let (length, mut bytes) = (file.metadata()?.len(), Vec::new());
        for start in [0, length.saturating_sub(END)] {
            file.seek(SeekFrom::Start(start))?;
            file.by_ref().take(END).read_to_end(&mut bytes)?;
        }
        Ok((length, bytes))
    };
    same_file(one, other) || matches!((ends(one), ends(other)), (Ok(a), Ok(b)) if a == b)
}

/// Whether a folder with these names holds one package's libraries, unlike `/usr/lib` or a conda prefix.
pub fn is_dedicated(folder: &Path, names: &[OsString]) -> bool {
    names.len() < 200
        && !folder.with_file_name("conda-meta").exists()
        && !folder.starts_with("/usr/lib")
}

/// Returns a file's size and modification time, which change when a file is replaced.
pub fn stamp(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    let modified = metadata
        .modified()
        .ok()?
        .duration_since(std::time::UNIX_EPOCH)
        .unwrap_or_default();
    Some(format!("{}-{}", metadata.len(), modified.as_nanos()))
}

pub fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Opens regular files only: opening a FIFO would wait for a writer.
pub fn open(path: &Path) -> io::Result<File> {
    require_regular(&fs::metadata(path)?)?;
    File::open(path).inspect_err(|error| note_descriptor_shortage(path, error))
}

thread_local! {
    static LAST_UNOPENED: Cell<Option<(PathBuf, String)>> = const { Cell::new(None) };
}

/// Most callers treat a file that cannot be opened as absent. On a busy machine that has run out of
/// file descriptors, that would skip checks in silence, so such a failure is remembered.
fn note_descriptor_shortage(path: &Path, error: &io::Error) {
    const ENFILE_AND_EMFILE: [Option<i32>; 2] = [Some(23), Some(24)];
    if cfg!(unix) && ENFILE_AND_EMFILE.contains(&error.raw_os_error()) {
        LAST_UNOPENED.set(Some((path.to_owned(), error.to_string())));
    }
}

/// Returns the last file that could not be opened for lack of descriptors, with the error, and forgets it.
pub fn take_descriptor_shortage() -> Option<(PathBuf, String)> {
    LAST_UNOPENED.take()
}

pub(crate) fn require_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::new(io::ErrorKind::InvalidData, "it is a folder")),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not a regular file",
        )),
    }
}

pub fn read_small(path: &Path) -> Option<Vec<u8>> {
    let file = open(path).ok()?;
    let mut bytes =
        Vec::with_capacity(file.metadata().ok()?.len().min(SMALL_FILE_LIMIT) as usize + 1);
    file.take(SMALL_FILE_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub fn read_text(path: &Path) -> Option<String> {
    Some(
        String::from_utf8_lossy(&read_small(path)?)
            .trim_start_matches('\u{feff}')
            .to_owned(),
    )
}

/// Resolves a path's symbolic links. The path is returned unchanged if that fails.
pub fn real(path: &Path) -> PathBuf {
    let Ok(resolved) = fs::canonicalize(path) else {
        return path.to_owned();
    };
    // Many Windows tools refuse the verbatim form.
    match resolved
        .to_str()
        .and_then(|text| text.strip_prefix(r"\\?\"))
    {
        Some(plain) if !plain.starts_with("UNC") => plain.into(),
        _ => resolved,
    }
}

/// Lists the names in a folder in sorted order. A folder that cannot be read has none.
pub fn names_in(folder: &Path) -> Vec<OsString> {
    let entries = fs::read_dir(folder).inspect_err(|error| note_descriptor_shortage(folder, error));
    let entries = entries.into_iter().flatten().flatten();
    let mut names: Vec<OsString> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    names
}

/// The existing paths below `base` that match `pattern`, where each part may hold one `*`.
/// They are sorted with their numbers as numbers.
pub fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![base.to_owned()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let Some((start, end)) = part.split_once('*') else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let matches = |name: &OsString| {
            name.to_str()
                .and_then(|name| name.strip_prefix(start))
                .is_some_and(|rest| rest.ends_with(end))
        };
        paths = paths
            .iter()
            .flat_map(|folder| {
                names_in(folder)
                    .into_iter()
                    .filter(matches)
                    .map(|name| folder.join(name))
            })
            .collect();
    }
    paths.retain(|path| path.exists());
    paths.sort_by(|a, b| version::oldest_first(bytes(a), bytes(b)));
    paths
}

/// Works like [`expand`], but puts the highest version numbers first.
pub fn expand_newest_first(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = expand(base, pattern);
    paths.sort_by(|a, b| version::newest_first(bytes(a), bytes(b)));
    paths
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}
