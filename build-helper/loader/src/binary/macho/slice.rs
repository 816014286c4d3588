//! The slices of a Mach-O file, and their headers.

use goblin::mach::constants::cputype::{CPU_TYPE_ARM64, CPU_TYPE_X86_64};
use goblin::mach::fat::{FAT_MAGIC, FatArch, FatHeader, SIZEOF_FAT_ARCH, SIZEOF_FAT_HEADER};
use goblin::mach::header::{Header64, MH_MAGIC_64, SIZEOF_HEADER_64};
use goblin::mach::load_command::Section64;
use scroll::{BE, LE, Pread};

use super::command::Command;
use crate::binary::error::{Error, Result};
use crate::binary::mapped_file::MappedFile;
use crate::platform::Cpu;

/// The most slices in a universal file. A Java class file has its version in the same field, and that is above 40.
const MOST_SLICES: u32 = 16;
const FAT_MAGIC_64: u32 = 0xcafe_babf;

/// An entry of a universal header with 64-bit offsets. goblin reads only those with 32-bit offsets.
#[derive(Pread)]
struct FatArch64 {
    _cpu_type: u32,
    _cpu_subtype: u32,
    offset: u64,
    _size: u64,
    _alignment: u32,
    _reserved: u32,
}

/// The part of a Mach-O file that has the code for one CPU.
#[derive(Clone, Copy)]
pub struct Slice {
    /// The file offset of the slice. The offsets inside the slice count from here.
    pub start: u64,
    pub header: Header64,
}

impl Slice {
    /// Returns the file's 64-bit slices.
    pub fn all(file: &MappedFile) -> Result<Vec<Self>> {
        let mut slices = Vec::new();
        for start in starts(file)? {
            let header: Header64 = file.parse(start, LE)?;
            if header.magic == MH_MAGIC_64 {
                let slice = Self { start, header };
                file.bytes(start, slice.headers_size())?;
                slices.push(slice);
            }
        }
        Ok(slices)
    }

    /// Returns the size of the header and the load commands together.
    pub fn headers_size(&self) -> u64 {
        SIZEOF_HEADER_64 as u64 + u64::from(self.header.sizeofcmds)
    }

    pub fn commands<'a>(&self, file: &'a MappedFile) -> Result<Vec<Command<'a>>> {
        let front = file.bytes(self.start, self.headers_size())?;
        Command::split(&front[SIZEOF_HEADER_64..], self.header.ncmds)
    }

    pub fn sections(&self, file: &MappedFile) -> Result<Vec<Section64>> {
        let mut sections = Vec::new();
        for command in self.commands(file)? {
            sections.extend(command.sections()?);
        }
        Ok(sections)
    }

    /// Converts an offset inside the slice to a file offset.
    pub fn offset(&self, own: u32) -> u64 {
        self.start + u64::from(own)
    }

    pub(super) fn cpu(&self) -> Cpu {
        match self.header.cputype {
            CPU_TYPE_X86_64 => Cpu::X86_64,
            CPU_TYPE_ARM64 => Cpu::Aarch64,
            other => Cpu::Other(other),
        }
    }
}

fn starts(file: &MappedFile) -> Result<Vec<u64>> {
    let header: FatHeader = file.parse(0, BE)?;
    if !matches!(header.magic, FAT_MAGIC | FAT_MAGIC_64) {
        return Ok(vec![0]);
    } else if header.nfat_arch > MOST_SLICES {
        return Err(Error::NotUniversal);
    }
    let start = |index: usize| {
        let entry = |size: usize| (SIZEOF_FAT_HEADER + index * size) as u64;
        if header.magic == FAT_MAGIC {
            let slice: FatArch = file.parse(entry(SIZEOF_FAT_ARCH), BE)?;
            Ok(slice.offset.into())
        } else {
            let slice: FatArch64 = file.parse(entry(size_of::<FatArch64>()), BE)?;
            Ok(slice.offset)
        }
    };
    (0..header.nfat_arch as usize).map(start).collect()
}

#[cfg(test)]
mod tests {
    use goblin::mach::header::MH_MAGIC;

    use super::*;
    use crate::binary::testing::words;

    fn header(magic: u32, cpu: u32) -> Vec<u8> {
        words(&[magic, cpu, 0, 0, 0, 0, 0, 0])
    }

    fn slices(bytes: &[u8]) -> Result<Vec<(u64, Cpu)>> {
        let all = Slice::all(&MappedFile::holding(bytes))?;
        Ok(all.iter().map(|slice| (slice.start, slice.cpu())).collect())
    }

    #[test]
    fn a_thin_file_is_one_slice() {
        let thin = header(MH_MAGIC_64, CPU_TYPE_ARM64);
        assert_eq!(slices(&thin), Ok(vec![(0, Cpu::Aarch64)]));
    }

    #[test]
    fn both_universal_headers_lead_to_the_64_bit_slices() {
        for magic in [FAT_MAGIC, FAT_MAGIC_64] {
            let mut table = vec![magic, 3];
            for start in [128, 160, 192] {
                match magic {
                    FAT_MAGIC => table.extend([0, 0, start, 32, 0]),
                    _ => table.extend([0, 0, 0, start, 0, 32, 0, 0]),
                }
            }
            table.resize(32, 0);
            let bytes = [
                table.into_iter().flat_map(u32::to_be_bytes).collect(),
                header(MH_MAGIC_64, CPU_TYPE_X86_64),
                header(MH_MAGIC, 7),
                header(MH_MAGIC_64, CPU_TYPE_ARM64),
            ]
            .concat();
            let expected = vec![(128, Cpu::X86_64), (192, Cpu::Aarch64)];
            assert_eq!(slices(&bytes), Ok(expected));
            assert_eq!(slices(&bytes[..200]), Err(Error::CutShort { length: 200 }));
        }
    }
}
