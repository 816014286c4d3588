//! `ld.so.cache`, the index that `ldconfig` writes.

use std::ffi::CStr;
use std::path::PathBuf;

use crate::files;
use crate::platform::Cpu;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

pub struct Cache {
    bytes: Vec<u8>,
}

pub struct Entry {
    pub path: PathBuf,
    pub is_hardware_specific: bool,
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

impl Cache {
    /// A damaged cache is an empty one, as it is to the loader.
    pub fn new(mut bytes: Vec<u8>) -> Self {
        // Before glibc 2.32, a table in the old format came first.
        if bytes.starts_with(OLD_MAGIC) {
            let old_size = word(&bytes, 12).unwrap_or(0).saturating_mul(12).saturating_add(16 + 7) & !7;
            bytes.drain(..old_size.min(bytes.len()));
        }
        if !bytes.starts_with(MAGIC) {
            bytes.clear();
        }
        Self { bytes }
    }

    pub fn entries(&self, name: &[u8], cpu: Cpu) -> Vec<Entry> {
        let flags = match cpu {
            Cpu::X86_64 => Some(0x0303),
            Cpu::Aarch64 => Some(0x0a03),
            Cpu::X86 => Some(0x0003),
            Cpu::Other(_) => None,
        };
        let key = [name, b"\0"].concat();
        let entry = |record: &[u8]| {
            if !self.bytes.get(word(record, 4)?..)?.starts_with(&key)
                || flags.is_some_and(|flags| word(record, 0) != Some(flags))
            {
                return None;
            }
            let text = self.bytes.get(word(record, 8)?..)?;
            let path = CStr::from_bytes_until_nul(&text[..text.len().min(4096)]).ok()?;
            Some(Entry {
                path: files::name_from_bytes(path.to_bytes()).into(),
                is_hardware_specific: record[16..] != [0; 8],
            })
        };
        let records = self.bytes.get(HEADER_SIZE..).unwrap_or_default().chunks_exact(ENTRY_SIZE);
        records.take(word(&self.bytes, 20).unwrap_or(0)).filter_map(entry).take(64).collect()
    }
}
