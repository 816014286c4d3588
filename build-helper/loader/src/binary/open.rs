//! Picks the reader by a file's first bytes.

use std::path::Path;

use super::budget::Budget;
use super::description::Binary;
use super::elf;
use super::error::{Error, Result};
use super::linkage::MOST_NEEDS;
use super::mapped_file::MappedFile;
use crate::platform::Cpu;

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_for(path, Cpu::usual_slice())
    }

    pub fn open_for(path: &Path, preferred: Cpu) -> Result<Self> {
        Self::read(MappedFile::open(path, &Budget::default())?, preferred)
    }

    /// Reads a mapped file. If it is a universal Mach-O file, the slice for the `preferred` CPU is used.
    pub fn read(file: MappedFile, preferred: Cpu) -> Result<Self> {
        let binary = match file.bytes(0, file.length().min(64))? {
            [] => return Err(Error::Empty),
            [0x7f, b'E', b'L', b'F', ..] => elf::read(file)?,
            #[cfg(any(feature = "cross", windows))]
            [b'M', b'Z', ..] => super::pe::read(file)?,
            #[cfg(any(feature = "cross", target_os = "macos"))]
            [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => {
                super::macho::read(file, preferred)?
            }
            text if text.starts_with(b"version https://git-lfs") => return Err(Error::LfsPointer),
            other => return Err(Error::OtherFormat(describe(other))),
        };
        if binary.linkage.needs.len() > MOST_NEEDS {
            return Err(Error::TooManyNeeds { limit: MOST_NEEDS });
        }
        Ok(binary)
    }
}

fn describe(start: &[u8]) -> &'static str {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match start {
        _ if start.starts_with(b"#!") => "a script",
        _ if start.starts_with(b"!<arch>") => "a static library",
        _ if start.iter().all(is_text) => "text",
        _ => "data of an unknown format",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_files_are_named_for_what_they_are() {
        for (bytes, start) in [
            (&b""[..], "it is empty"),
            (b"#!/bin/sh\n", "it is a script, not an executable"),
            (b"version https://git-lfs", "it is a Git LFS pointer,"),
            (b"!<arch>\n", "it is a static library,"),
            (b"INPUT(-lc)\n", "it is text,"),
            (b"\0\x01", "it is data of an unknown format,"),
            (b"\xca\xfe\xba\xbe\0\0\0\x41", "it is not an executable"),
            (b"\x7fELF", "it is cut short"),
            (b"MZ", "it is cut short"),
            (b"\xcf\xfa\xed\xfe", "it is cut short"),
        ] {
            let error = Binary::read(MappedFile::holding(bytes), Cpu::X86_64).err();
            let message = error.unwrap().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
