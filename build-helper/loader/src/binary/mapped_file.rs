//! A file mapped into memory. Every read is checked against its length and charged to a budget.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::{Mmap, MmapOptions};
use scroll::ctx::TryFromCtx;

use super::budget::Budget;
use super::error::{Error, Result};
use super::search::position;
use crate::files;
use crate::files::Identity;

const LONGEST_TABLE: u64 = 64 << 20;
const LONGEST_NAME: usize = 64 << 10;
/// The bytes that a search covers between two checks of the budget.
const SEARCH_STEP: usize = 64 << 10;
/// The minimum that a read is charged, however short it is.
const READ_COST: usize = 16;

/// The address space that must stay free after a large file is mapped, so that a tight `ulimit -v` leads to a report.
const RESERVE: usize = 128 << 20;
const LARGE_FILE: usize = 1 << 20;

pub struct MappedFile {
    map: Mmap,
    identity: Identity,
    budget: Budget,
}

impl MappedFile {
    /// Maps a file. The file is closed again at once, so any number of them can be in use.
    pub fn open(path: &Path, budget: &Budget) -> io::Result<Self> {
        Self::open_part(path, 0..u64::MAX, budget)
    }

    /// Maps as much of `range` as the file has, and treats that part as the whole file.
    pub fn open_part(path: &Path, range: Range<u64>, budget: &Budget) -> io::Result<Self> {
        let file = files::open(path)?;
        let metadata = file.metadata()?;
        let length = range.end.min(metadata.len()).saturating_sub(range.start);
        let map = map(&file, range.start, length).map_err(|error| {
            let reason = format!("it cannot be mapped into memory ({error})");
            match error.kind() {
                io::ErrorKind::OutOfMemory => io::Error::new(error.kind(), reason),
                _ => io::Error::new(io::ErrorKind::InvalidData, reason),
            }
        })?;
        #[cfg(unix)]
        if is_sparse(&metadata) {
            // Reading ahead would make each scattered read fill megabytes with zeros.
            let _ = map.advise(memmap2::Advice::Random);
        }
        Ok(Self {
            map,
            identity: Identity::new(path, &metadata),
            budget: budget.clone(),
        })
    }

    #[cfg(test)]
    pub(super) fn holding(bytes: &[u8]) -> Self {
        let mut map = MmapOptions::new().len(bytes.len()).map_anon().unwrap();
        map.copy_from_slice(bytes);
        Self {
            map: map.make_read_only().unwrap(),
            identity: Identity::of(Path::new(".")).unwrap(),
            budget: Budget::default(),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn length(&self) -> u64 {
        self.map.len() as u64
    }

    /// Returns all the bytes without charging the budget. The caller must limit its own work.
    pub fn all(&self) -> &[u8] {
        &self.map
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(super) fn cut_short(&self) -> Error {
        Error::CutShort {
            length: self.length(),
        }
    }

    /// Returns the range of `size` bytes at `offset`. Fails if the range reaches past the end of the file.
    pub fn require(&self, offset: u64, size: u64) -> Result<Range<u64>> {
        match offset.checked_add(size) {
            Some(end) if end <= self.length() => Ok(offset..end),
            _ => Err(self.cut_short()),
        }
    }

    /// Returns everything from `offset` on. The caller charges the budget for the part that it reads.
    pub(super) fn rest(&self, offset: u64) -> Result<&[u8]> {
        let bytes: &[u8] = &self.map;
        if offset > bytes.len() as u64 {
            return Err(self.cut_short());
        }
        Ok(&bytes[offset as usize..])
    }

    pub fn bytes(&self, offset: u64, size: u64) -> Result<&[u8]> {
        self.require(offset, size)?;
        if size > LONGEST_TABLE {
            return Err(Error::TableTooLarge(size));
        }
        self.budget.spend(size as usize)?;
        Ok(&self.rest(offset)?[..size as usize])
    }

    pub fn array<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        self.budget.spend(READ_COST)?;
        match self.rest(offset)?.first_chunk() {
            Some(bytes) => Ok(*bytes),
            None => Err(self.cut_short()),
        }
    }

    /// Decodes a record of a fixed size, which can fail only where the file ends.
    pub fn parse<'a, T, C>(&'a self, offset: u64, context: C) -> Result<T>
    where
        T: TryFromCtx<'a, C>,
        C: Copy,
    {
        self.budget.spend(size_of::<T>().max(READ_COST))?;
        match T::try_from_ctx(self.rest(offset)?, context) {
            Ok((record, _)) => Ok(record),
            Err(_) => Err(self.cut_short()),
        }
    }

    /// Reads a NUL-terminated string. goblin's `Strtab` is not used, because it walks the whole table
    /// and accepts only UTF-8.
    pub fn c_string(&self, offset: u64) -> Result<&[u8]> {
        let rest = self.rest(offset)?;
        let window = &rest[..rest.len().min(LONGEST_NAME)];
        let text = CStr::from_bytes_until_nul(window).ok();
        let text = text.map(CStr::to_bytes);
        self.budget.spend(128 + text.unwrap_or(window).len())?;
        text.ok_or_else(|| match window.len() {
            LONGEST_NAME => Error::Damaged("a name without an end"),
            _ => self.cut_short(),
        })
    }

    /// Returns the offset of the first `needle` in `range`. Returns `None` if there is none, or if the budget runs out.
    pub fn find(&self, range: Range<u64>, needle: &[u8]) -> Option<u64> {
        let end = range.end.min(self.length());
        for start in (range.start..end).step_by(SEARCH_STEP) {
            self.budget.spend(SEARCH_STEP / 64).ok()?;
            let overlapping_end = end.min(start + (SEARCH_STEP + needle.len()) as u64);
            if let Some(at) = position(&self.map[start as usize..overlapping_end as usize], needle)
            {
                return Some(start + at as u64);
            }
        }
        None
    }
}

#[cfg(unix)]
fn is_sparse(metadata: &std::fs::Metadata) -> bool {
    let stored = std::os::unix::fs::MetadataExt::blocks(metadata).saturating_mul(512);
    stored < metadata.len() / 16
}

fn map(file: &File, start: u64, length: u64) -> io::Result<Mmap> {
    // Some file systems refuse to map a file without contents.
    if length == 0 {
        return MmapOptions::new().len(0).map_anon()?.make_read_only();
    }
    let length = usize::try_from(length).map_err(io::Error::other)?;
    // This larger mapping only tests that the reserve is free, and is never read. Past the end of the
    // file it takes address space, but no memory.
    if cfg!(unix) && length >= LARGE_FILE {
        map_exactly(file, start, length.saturating_add(RESERVE))?;
    }
    map_exactly(file, start, length)
}

fn map_exactly(file: &File, start: u64, length: usize) -> io::Result<Mmap> {
    // SAFETY: this is sound while nobody writes to the file, which no reader can enforce. The
    // system's loader maps the same files on the same terms, and linkers and installers replace
    // a binary instead of editing it. The mapping is read-only and its length is fixed here.
    #[expect(unsafe_code)]
    unsafe {
        MmapOptions::new().offset(start).len(length).map(file)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prop_oneof;

    use super::*;
    use crate::binary::testing::for_all;

    #[test]
    fn reads_stay_inside_the_file() {
        let number = || prop_oneof![0..12_u64, u64::MAX - 12..];
        let contents = b"01234567";
        let file = MappedFile::holding(contents);
        for_all((number(), number()), |(offset, size)| {
            let part = |size| contents.get(offset as usize..)?.get(..size as usize);
            let expected = |size| part(size).ok_or(Error::CutShort { length: 8 });
            assert_eq!(file.bytes(offset, size), expected(size));
            let word = expected(4).map(|bytes| bytes.try_into().unwrap());
            assert_eq!(file.array::<4>(offset), word);
            assert_eq!(file.parse(offset, scroll::BE), word.map(u32::from_be_bytes));
        });
    }

    #[test]
    fn a_name_must_end_soon_and_inside_the_file() {
        let file = MappedFile::holding(&[&[0xff; LONGEST_NAME][..], b"\0end"].concat());
        assert_eq!(file.c_string(1).unwrap().len(), LONGEST_NAME - 1);
        assert_eq!(
            file.c_string(0),
            Err(Error::Damaged("a name without an end"))
        );
        for offset in [file.length() - 3, file.length(), u64::MAX] {
            assert_eq!(file.c_string(offset), Err(file.cut_short()));
        }
    }

    #[test]
    fn a_search_crosses_its_steps_and_keeps_to_its_range() {
        let file = MappedFile::holding(&[&[0; SEARCH_STEP - 2][..], b"needle"].concat());
        let at = SEARCH_STEP as u64 - 2;
        assert_eq!(file.find(0..u64::MAX, b"needle"), Some(at));
        assert_eq!(file.find(at..at + 6, b"needle"), Some(at));
        assert_eq!(file.find(0..at + 5, b"needle"), None);
        assert_eq!(file.find(at + 1..u64::MAX, b"needle"), None);
        assert_eq!(file.find(u64::MAX - 1..u64::MAX, b"needle"), None);
    }

    #[test]
    #[cfg(all(unix, target_pointer_width = "64"))]
    fn empty_and_huge_files_are_mapped() {
        let sparse = tempfile::NamedTempFile::new().unwrap();
        let open = || MappedFile::open(sparse.path(), &Budget::default()).unwrap();
        assert_eq!(open().length(), 0);
        sparse.as_file().set_len(1 << 40).unwrap();
        assert!(is_sparse(&sparse.as_file().metadata().unwrap()));
        assert_eq!(open().array((1 << 40) - 2), Ok([0, 0]));
        assert_eq!(open().bytes(0, 1 << 30), Err(Error::TableTooLarge(1 << 30)));
    }
}
