//! An ELF file's headers and dynamic entries, through which all its tables are found.

use std::cell::OnceCell;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_NULL, DT_STRSZ, DT_STRTAB, Dyn};
use goblin::elf::header::{self, Header};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD, ProgramHeader};
use goblin::elf::section_header::SectionHeader;
use goblin::elf::sym::{Sym, Symtab};

use crate::binary::error::{Error, Result};
use crate::binary::mapped_file::MappedFile;
use crate::platform::Cpu;

// goblin has no names for these two.
pub const DT_AUXILIARY: u64 = 0x7fff_fffd;
pub const DT_FILTER: u64 = 0x7fff_ffff;

const MOST_DYNAMIC_ENTRIES: u64 = 16384;
const MOST_SEGMENTS: u16 = 256;
const NEWEST_GNU_ABI: u8 = 3;
pub(super) const BAD_HEADER: Error = Error::Damaged("a bad ELF header");

/// A parsed ELF file. goblin's `Elf` is not used, because it walks every string table and trusts the section headers.
pub struct Elf {
    pub file: MappedFile,
    /// The word size and byte order.
    pub context: Ctx,
    pub header: Header,
    pub segments: Vec<ProgramHeader>,
    /// The dynamic entries, without the closing `DT_NULL`.
    pub dynamic: Vec<Dyn>,
    /// The offset and size of the string table, cached because every name needs them.
    string_table: OnceCell<Result<(u64, u64)>>,
}

/// The CPU that a file claims. The loader skips other CPUs' files without reading further, so
/// this must answer for headers that goblin refuses.
pub(crate) fn cpu_of(file: &MappedFile) -> Option<Cpu> {
    use header::{ELFCLASS32, ELFCLASS64, ELFDATA2LSB, ELFDATA2MSB};
    let start: [u8; 64] = file.array(0).ok()?;
    let (class, order) = (start[header::EI_CLASS], start[header::EI_DATA]);
    let machine = [start[18], start[19]];
    let cpu = match (class, order, u16::from_le_bytes(machine)) {
        (ELFCLASS64, _, header::EM_X86_64) => Cpu::X86_64,
        (ELFCLASS64, _, header::EM_AARCH64) => Cpu::Aarch64,
        (ELFCLASS32, _, header::EM_386) => Cpu::X86,
        (ELFCLASS64, ELFDATA2LSB, header::EM_PPC64) => Cpu::Ppc64le,
        (ELFCLASS64, ELFDATA2LSB, header::EM_RISCV) => Cpu::Riscv64,
        (ELFCLASS64, ELFDATA2LSB, header::EM_LOONGARCH) => Cpu::Loongarch64,
        (ELFCLASS32, ELFDATA2LSB, header::EM_ARM) => Cpu::Arm,
        (ELFCLASS64, ELFDATA2MSB, _) if machine == header::EM_S390.to_be_bytes() => Cpu::S390x,
        _ => Cpu::Other(u32::from_le_bytes([machine[0], machine[1], class, order])),
    };
    start.starts_with(header::ELFMAG).then_some(cpu)
}

impl Elf {
    pub fn parse(file: MappedFile) -> Result<Self> {
        let context = context_of(&file.array(0)?).ok_or(BAD_HEADER)?;
        let header: Header = file.parse(0, context.le)?;
        check_header(&header, context)?;
        let count = usize::from(header.e_phnum);
        let table = file.bytes(
            header.e_phoff,
            (count * ProgramHeader::size(context)) as u64,
        )?;
        let segments =
            ProgramHeader::parse(table, 0, count, context).map_err(|_| file.cut_short())?;
        let mut elf = Self {
            file,
            context,
            header,
            segments,
            dynamic: Vec::new(),
            string_table: OnceCell::new(),
        };
        if elf.segments_of(PT_LOAD).next().is_none() {
            return Err(Error::Damaged("no loadable segment"));
        }
        for segment in elf.segments_of(PT_LOAD) {
            if segment.p_filesz > 0 {
                elf.file.require(segment.p_offset, segment.p_filesz)?;
            }
        }
        elf.dynamic = elf.read_dynamic()?;
        Ok(elf)
    }

    pub fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments
            .iter()
            .filter(move |segment| segment.p_type == kind)
    }

    /// Returns the file offset of the dynamic section. Like the loader, this uses the address of the last `PT_DYNAMIC`
    /// segment. goblin's `Dynamic::parse` uses the offset of the first, and allocates whatever size that one claims.
    pub fn dynamic_offset(&self) -> Result<Option<u64>> {
        let segment = self.segments_of(PT_DYNAMIC).last();
        segment
            .map(|segment| self.offset_of(segment.p_vaddr))
            .transpose()
    }

    fn read_dynamic(&self) -> Result<Vec<Dyn>> {
        let mut entries = Vec::new();
        let Some(start) = self.dynamic_offset()? else {
            return Ok(entries);
        };
        let size = Dyn::size(self.context.container) as u64;
        for index in 0..MOST_DYNAMIC_ENTRIES {
            let entry: Dyn = self.file.parse(start + index * size, self.context)?;
            if entry.d_tag == DT_NULL {
                return Ok(entries);
            }
            entries.push(entry);
        }
        Err(Error::Damaged("a dynamic section without an end"))
    }

    /// Converts a virtual address to a file offset.
    pub(crate) fn offset_of(&self, address: u64) -> Result<u64> {
        let within = |segment: &ProgramHeader| {
            let distance = address.checked_sub(segment.p_vaddr)?;
            (distance < segment.p_filesz).then(|| segment.p_offset + distance)
        };
        self.segments_of(PT_LOAD)
            .find_map(within)
            .ok_or(Error::Damaged("an address outside the file"))
    }

    /// Returns the value of the last dynamic entry with this tag.
    pub fn value(&self, tag: u64) -> Option<u64> {
        let entry = self.dynamic.iter().rfind(|entry| entry.d_tag == tag)?;
        Some(entry.d_val)
    }

    /// Returns the file offset of the table that a dynamic entry points at.
    pub fn table(&self, tag: u64) -> Result<Option<u64>> {
        self.value(tag)
            .map(|address| self.offset_of(address))
            .transpose()
    }

    fn string_table(&self) -> Result<(u64, u64)> {
        let locate = || {
            let offset = self.table(DT_STRTAB)?;
            let size = self.value(DT_STRSZ).unwrap_or(u64::MAX);
            Ok((offset.ok_or(Error::Damaged("no string table"))?, size))
        };
        self.string_table.get_or_init(locate).clone()
    }

    pub fn strings_offset(&self) -> Result<u64> {
        Ok(self.string_table()?.0)
    }

    /// Returns the string at `index` in the dynamic string table.
    pub fn text(&self, index: u64) -> Result<&[u8]> {
        let (offset, size) = self.string_table()?;
        if index >= size {
            return Err(Error::Damaged("a name outside the string table"));
        }
        self.file.c_string(offset.saturating_add(index))
    }

    /// Returns the symbol table at `offset`. No dynamic entry gives the number of symbols, so the table
    /// runs to the end of the file. The caller charges the budget for the symbols that it reads.
    pub fn symbols_at(&self, offset: u64) -> Result<Symtab<'_>> {
        let bytes = self.file.rest(offset)?;
        let count = bytes.len() / Sym::size(self.context.container);
        Symtab::parse(bytes, 0, count, self.context).map_err(|_| self.file.cut_short())
    }

    pub fn section_headers(&self) -> Result<Vec<SectionHeader>> {
        // With a count of 0, goblin would read the count from the first header, and accept any size.
        let count @ 1.. = usize::from(self.header.e_shnum) else {
            return Ok(Vec::new());
        };
        let size = count * SectionHeader::size(self.context);
        let table = self.file.bytes(self.header.e_shoff, size as u64)?;
        SectionHeader::parse_from(table, 0, count, self.context).map_err(|_| self.file.cut_short())
    }
}

fn context_of(ident: &[u8; header::SIZEOF_IDENT]) -> Option<Ctx> {
    let container = match ident[header::EI_CLASS] {
        header::ELFCLASS32 => Container::Little,
        header::ELFCLASS64 => Container::Big,
        _ => return None,
    };
    let endian = match ident[header::EI_DATA] {
        header::ELFDATA2LSB => Endian::Little,
        header::ELFDATA2MSB => Endian::Big,
        _ => return None,
    };
    ident
        .starts_with(header::ELFMAG)
        .then(|| Ctx::new(container, endian))
}

/// Refuses the ELF headers that glibc refuses.
fn check_header(header: &Header, context: Ctx) -> Result<()> {
    let ident = &header.e_ident;
    let newest_abi = match ident[header::EI_OSABI] {
        header::ELFOSABI_NONE => Some(0),
        header::ELFOSABI_GNU => Some(NEWEST_GNU_ABI),
        _ => None,
    };
    if ident[header::EI_VERSION] != header::EV_CURRENT
        || header.e_version != u32::from(header::EV_CURRENT)
        || ident[header::EI_ABIVERSION + 1..] != [0; 7]
        || newest_abi.is_some_and(|newest| ident[header::EI_ABIVERSION] > newest)
    {
        Err(BAD_HEADER)
    } else if newest_abi.is_none() {
        Err(Error::ElfForOtherSystem)
    } else if !matches!(header.e_type, header::ET_EXEC | header::ET_DYN) {
        Err(Error::ElfNotLoadable)
    } else if usize::from(header.e_phentsize) != ProgramHeader::size(context) {
        Err(Error::Damaged("a bad program header size"))
    } else if header.e_phnum > MOST_SEGMENTS {
        Err(Error::TooManySegments(header.e_phnum))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};

    fn parse(bytes: &[u8]) -> Result<Elf> {
        Elf::parse(MappedFile::holding(bytes))
    }

    #[test]
    fn headers_that_glibc_refuses_are_refused() {
        for (offset, byte, expected) in [
            (header::EI_CLASS, 3, BAD_HEADER),
            (header::EI_DATA, 0, BAD_HEADER),
            (header::EI_VERSION, 2, BAD_HEADER),
            (header::EI_ABIVERSION, 1, BAD_HEADER),
            (15, 1, BAD_HEADER),
            (header::EI_OSABI, 9, Error::ElfForOtherSystem),
            (16, 1, Error::ElfNotLoadable),
            (54, 55, Error::Damaged("a bad program header size")),
            (57, 1, Error::TooManySegments(258)),
            (56, 0, Error::Damaged("no loadable segment")),
        ] {
            let mut bytes = Forge::new(CONTEXTS[0]).finish();
            bytes[offset] = byte;
            assert_eq!(parse(&bytes).err(), Some(expected));
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_cut_short() {
        for context in CONTEXTS {
            let bytes = Forge::new(context).finish();
            assert!(parse(&bytes).is_ok());
            for length in 0..bytes.len() as u64 {
                let error = parse(&bytes[..length as usize]).err();
                assert_eq!(error, Some(Error::CutShort { length }));
            }
        }
    }

    #[test]
    fn a_section_count_of_zero_means_none() {
        let elf = parse(&Forge::new(CONTEXTS[0]).finish()).unwrap();
        assert_eq!(elf.section_headers(), Ok(Vec::new()));
    }
}
