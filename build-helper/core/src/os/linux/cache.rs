//! `ld.so.cache`, the index that `ldconfig` writes.

use std::ffi::CStr;
use std::ops::Range;
use std::path::PathBuf;

use crate::paths;
use crate::platform::Cpu;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";

pub struct Cache {
    bytes: Vec<u8>,
    table: Table,
}

#[derive(Default)]
struct Table {
    records: Range<usize>,
    record_size: usize,
    /// Where the offsets of names count from.
    strings: usize,
}

pub struct Entry {
    pub path: PathBuf,
    pub is_hardware_specific: bool,
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

impl Table {
    fn new(
        bytes: &[u8],
        first: usize,
        count: usize,
        record_size: usize,
        strings: Option<usize>,
    ) -> Option<Self> {
        let end = count
            .checked_mul(record_size)?
            .checked_add(first)
            .filter(|&end| end <= bytes.len())?;
        Some(Self {
            records: first..end,
            record_size,
            strings: strings.unwrap_or(end),
        })
    }

    fn modern(bytes: &[u8], start: usize) -> Option<Self> {
        // The byte order is unstated or little-endian.
        let header = bytes
            .get(start..start + 48)
            .filter(|header| header.starts_with(MAGIC) && header[28] & 1 == 0)?;
        Self::new(bytes, start + 48, word(header, 20)?, 24, Some(start))
    }

    /// Before glibc 2.32 this came first, usually with a modern table behind it.
    fn old(bytes: &[u8]) -> Option<Self> {
        let old = Self::new(
            bytes,
            16,
            word(bytes, 12).filter(|_| bytes.starts_with(OLD_MAGIC))?,
            12,
            None,
        )?;
        Self::modern(bytes, old.records.end.next_multiple_of(8)).or(Some(old))
    }
}

impl Cache {
    /// A damaged cache is an empty one, as it is to the loader.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            table: Table::modern(&bytes, 0)
                .or_else(|| Table::old(&bytes))
                .unwrap_or_default(),
            bytes,
        }
    }

    pub(super) fn cost_of_a_search(&self) -> usize {
        self.table.records.len() / 4
    }

    pub fn entries(&self, name: &[u8], cpu: Cpu) -> Vec<Entry> {
        let flags = match cpu {
            Cpu::X86_64 => Some(0x0303),
            Cpu::Aarch64 => Some(0x0a03),
            Cpu::X86 => Some(0x0003),
            Cpu::Other(_) => None,
        };
        let (key, strings) = ([name, b"\0"].concat(), &self.bytes[self.table.strings..]);
        let entry = |record: &[u8]| {
            if !strings.get(word(record, 4)?..)?.starts_with(&key)
                || flags.is_some_and(|flags| word(record, 0) != Some(flags))
            {
                return None;
            }
            let text = strings.get(word(record, 8)?..)?;
            let path = CStr::from_bytes_until_nul(&text[..text.len().min(4096)]).ok()?;
            Some(Entry {
                path: paths::name_from_bytes(path.to_bytes()).into(),
                is_hardware_specific: record.get(16..).is_some_and(|hardware| hardware != [0; 8]),
            })
        };
        let records =
            self.bytes[self.table.records.clone()].chunks_exact(self.table.record_size.max(1));
        records.filter_map(entry).take(64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A modern cache with one x86-64 entry.
    fn cache_file() -> Vec<u8> {
        let words = |words: &[u32]| {
            words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<u8>>()
        };
        let (header, record) = (
            words(&[1, 0, 0, 0, 0, 0, 0]),
            words(&[0x303, 77, 72, 0, 0, 0]),
        );
        [MAGIC, &header, &record, b"/opt/liba.so\0"].concat()
    }

    #[test]
    fn an_entry_is_found_by_name_and_cpu() {
        let cache = Cache::new(cache_file());
        assert_eq!(
            cache.entries(b"liba.so", Cpu::X86_64)[0].path,
            PathBuf::from("/opt/liba.so")
        );
        assert!(cache.entries(b"liba.so", Cpu::Aarch64).is_empty());
        assert!(cache.entries(b"liba", Cpu::X86_64).is_empty());
    }

    #[test]
    fn a_cache_that_is_cut_short_is_empty() {
        let whole = cache_file();
        for length in 0..whole.len() {
            let cache = Cache::new(whole[..length].to_vec());
            assert!(
                cache.entries(b"liba.so", Cpu::X86_64).is_empty(),
                "{length}"
            );
        }
    }
}
