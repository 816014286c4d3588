//! `ld.so.cache`, the index that `ldconfig` writes.

use std::ffi::CStr;
use std::ops::Range;
use std::path::PathBuf;

use crate::paths;
use crate::platform::{ByteOrder, Cpu};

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
    /// The file offset from which the offsets of names count.
    strings: usize,
    order: ByteOrder,
}

pub struct Entry {
    pub path: PathBuf,
    pub is_hardware_specific: bool,
}

fn word(bytes: &[u8], offset: usize, order: ByteOrder) -> Option<usize> {
    let bytes = *bytes.get(offset..)?.first_chunk()?;
    Some(match order {
        ByteOrder::Little => u32::from_le_bytes(bytes),
        ByteOrder::Big => u32::from_be_bytes(bytes),
    } as usize)
}

impl Table {
    fn new(
        bytes: &[u8],
        first: usize,
        count: usize,
        record_size: usize,
        order: ByteOrder,
    ) -> Option<Self> {
        let end = count
            .checked_mul(record_size)?
            .checked_add(first)
            .filter(|&end| end <= bytes.len())?;
        Some(Self {
            records: first..end,
            record_size,
            strings: end,
            order,
        })
    }

    fn modern(bytes: &[u8], start: usize, order: ByteOrder) -> Option<Self> {
        // The header must state this byte order, or none.
        let marks = [0, if order == ByteOrder::Big { 3 } else { 2 }];
        let header = bytes
            .get(start..start + 48)
            .filter(|header| header.starts_with(MAGIC) && marks.contains(&(header[28] & 3)))?;
        Some(Self {
            strings: start,
            ..Self::new(bytes, start + 48, word(header, 20, order)?, 24, order)?
        })
    }

    /// Reads the old format, which came first in the file before glibc 2.32. Prefers the modern table
    /// that usually follows it.
    fn old(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let count = word(bytes, 12, order).filter(|_| bytes.starts_with(OLD_MAGIC))?;
        let old = Self::new(bytes, 16, count, 12, order)?;
        Self::modern(bytes, old.records.end.next_multiple_of(8), order).or(Some(old))
    }
}

impl Cache {
    /// Parses a cache. Like the loader, this treats a damaged cache as empty.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self {
            table: [ByteOrder::Little, ByteOrder::Big]
                .into_iter()
                .find_map(|order| {
                    Table::modern(&bytes, 0, order).or_else(|| Table::old(&bytes, order))
                })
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
            Cpu::S390x => Some(0x0403),
            Cpu::Ppc64le => Some(0x0503),
            Cpu::Riscv64 => Some(0x1003),
            _ => None,
        };
        if cpu
            .byte_order()
            .is_some_and(|order| order != self.table.order)
        {
            return Vec::new();
        }
        let word = |record: &[u8], offset| word(record, offset, self.table.order);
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

    fn cache_file() -> Vec<u8> {
        cache_with(0x303, u32::to_le_bytes)
    }

    /// Builds a cache in the modern format, with one entry.
    fn cache_with(flags: u32, to_bytes: fn(u32) -> [u8; 4]) -> Vec<u8> {
        let words = |words: &[u32]| {
            words
                .iter()
                .flat_map(|&word| to_bytes(word))
                .collect::<Vec<u8>>()
        };
        let (header, record) = (
            words(&[1, 0, 0, 0, 0, 0, 0]),
            words(&[flags, 77, 72, 0, 0, 0]),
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

    #[test]
    fn each_cpu_has_its_flags_and_byte_order() {
        let caches = [
            (Cpu::Ppc64le, cache_with(0x503, u32::to_le_bytes)),
            (Cpu::S390x, cache_with(0x403, u32::to_be_bytes)),
            (Cpu::Riscv64, cache_with(0x1003, u32::to_le_bytes)),
        ];
        for (owner, bytes) in &caches {
            for (cpu, _) in &caches {
                let entries = Cache::new(bytes.clone()).entries(b"liba.so", *cpu);
                assert_eq!(
                    entries.len(),
                    usize::from(cpu == owner),
                    "{cpu} in {owner}'s"
                );
            }
        }
    }
}
