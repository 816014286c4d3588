//! ELF files, read through their program headers as the loader reads them.

mod hash;
mod records;
mod symbols;
mod versions;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::ops::Range;
use std::rc::Rc;

use object::Endian;
use object::elf::{self, DynamicTag};

pub use self::records::{Class, Header, Record, SectionHeader, Segment, Symbol};
use self::records::{record, records};
use super::{
    Binary, Contents, Error, Kind, Linkage, Need, NeedKind, Result, Section, Source, Symbols,
    damaged,
};
use crate::paths;
use crate::platform::{Cpu, Os};

const MOST_DYNAMIC_ENTRIES: u64 = 16384;
const MOST_SEGMENTS: u64 = 256;
const NEWEST_GNU_ABI: u8 = 3;

pub struct Elf {
    pub source: Source,
    pub class: Class,
    pub header: Header,
    pub segments: Vec<Segment>,
    /// Without the closing `DT_NULL`.
    pub dynamic: Vec<(DynamicTag, u64)>,
    /// The offset and size of the string table, which every name needs.
    string_table: OnceCell<Result<(u64, u64)>>,
}

/// The CPU that a file claims. The loader skips other CPUs' files without reading further.
pub fn cpu_of(source: &Source) -> Option<Cpu> {
    let start: [u8; 64] = source
        .value(0)
        .ok()
        .filter(|start: &[u8; 64]| start.starts_with(&elf::ELFMAG))?;
    let (class, order, machine) = (start[4], start[5], [start[18], start[19]]);
    Some(
        match (
            elf::FileClass(class),
            elf::Machine(u16::from_le_bytes(machine)),
        ) {
            (elf::ELFCLASS64, elf::EM_X86_64) => Cpu::X86_64,
            (elf::ELFCLASS64, elf::EM_AARCH64) => Cpu::Aarch64,
            (elf::ELFCLASS32, elf::EM_386) => Cpu::X86,
            _ => Cpu::Other(u32::from_le_bytes([machine[0], machine[1], class, order])),
        },
    )
}

pub(super) fn read(source: Source) -> Result<Binary> {
    Elf::parse(source)?.into_binary()
}

impl Elf {
    pub fn parse(source: Source) -> Result<Self> {
        let class = Class::of(&source.value(0)?).ok_or_else(|| damaged("a bad ELF header"))?;
        let header: Header = record(&source, class, 0, 0)?;
        let ident = header.ident;
        let known_abi = matches!(ident.os_abi, elf::ELFOSABI_NONE | elf::ELFOSABI_GNU);
        let newest_abi = if ident.os_abi == elf::ELFOSABI_NONE {
            0
        } else {
            NEWEST_GNU_ABI
        };
        let is_too_new = known_abi && ident.abi_version > newest_abi;
        if ident.version != elf::EV_CURRENT
            || header.version != 1
            || ident.padding != [0; 7]
            || is_too_new
        {
            return Err(damaged("a bad ELF header"));
        } else if !known_abi {
            return Err(Error(
                "it is an ELF file for a system other than Linux".to_owned(),
            ));
        } else if !matches!(header.kind, elf::ET_EXEC | elf::ET_DYN) {
            return Err(Error(
                "it is an object file or core dump, not an executable or shared library".to_owned(),
            ));
        } else if header.segment_size != Segment::size(class) {
            return Err(damaged("a bad program header size"));
        }
        if header.segment_count > MOST_SEGMENTS {
            return Err(damaged(format_args!(
                "{} program headers",
                header.segment_count
            )));
        }
        let segments = records(&source, class, header.segments_offset, header.segment_count)?;
        let mut file = Self {
            source,
            class,
            header,
            segments,
            dynamic: Vec::new(),
            string_table: OnceCell::new(),
        };
        if file.segments_of(elf::PT_LOAD).next().is_none() {
            return Err(damaged("no loadable segment"));
        }
        for segment in file.segments_of(elf::PT_LOAD) {
            if segment.file_size > 0 {
                file.source.require(segment.offset, segment.file_size)?;
            }
        }
        file.dynamic = file.read_dynamic()?;
        Ok(file)
    }

    pub fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(move |segment| segment.kind == kind)
    }

    fn read_dynamic(&self) -> Result<Vec<(DynamicTag, u64)>> {
        let mut entries = Vec::new();
        let Some(segment) = self.segments_of(elf::PT_DYNAMIC).last() else {
            return Ok(entries);
        };
        let offset = self.offset_of(segment.address)?;
        for index in 0..MOST_DYNAMIC_ENTRIES {
            let tag = DynamicTag(self.record::<u64>(offset, 2 * index)? as i64);
            if tag == elf::DT_NULL {
                return Ok(entries);
            }
            entries.push((tag, self.record(offset, 2 * index + 1)?));
        }
        Err(damaged("a dynamic section without an end"))
    }

    pub fn offset_of(&self, address: u64) -> Result<u64> {
        let within = |segment: &Segment| {
            let distance = address.checked_sub(segment.address)?;
            (distance < segment.file_size).then(|| segment.offset + distance)
        };
        self.segments_of(elf::PT_LOAD)
            .find_map(within)
            .ok_or_else(|| damaged("an address outside the file"))
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.dynamic
            .iter()
            .rfind(|entry| entry.0 == tag)
            .map(|entry| entry.1)
    }

    /// The file offset of the table that a dynamic entry points at.
    pub fn table(&self, tag: DynamicTag) -> Result<Option<u64>> {
        self.value(tag)
            .map(|address| self.offset_of(address))
            .transpose()
    }

    fn string_table(&self) -> Result<(u64, u64)> {
        let find = || {
            let offset = self
                .table(elf::DT_STRTAB)?
                .ok_or_else(|| damaged("no string table"))?;
            Ok((offset, self.value(elf::DT_STRSZ).unwrap_or(u64::MAX)))
        };
        self.string_table.get_or_init(find).clone()
    }

    pub fn strings(&self) -> Result<u64> {
        Ok(self.string_table()?.0)
    }

    pub fn text(&self, index: u64) -> Result<OsString> {
        let (offset, size) = self.string_table()?;
        if index >= size {
            return Err(damaged("a name outside the string table"));
        }
        Ok(paths::name_from_bytes(
            &self.source.c_string(offset.saturating_add(index))?,
        ))
    }

    fn has_flag(&self, flag: elf::DynamicFlags1) -> bool {
        self.value(elf::DT_FLAGS_1)
            .is_some_and(|flags| flags & flag.0 != 0)
    }

    fn is_marked_executable(&self) -> bool {
        self.header.kind == elf::ET_EXEC || self.has_flag(elf::DF_1_PIE)
    }

    fn kind(&self) -> Kind {
        // Old linkers do not mark a PIE; only its wish for an interpreter gives it away.
        let unmarked = self.segments_of(elf::PT_INTERP).next().is_some()
            && self.value(elf::DT_DEBUG).is_some();
        if self.is_marked_executable() || unmarked {
            Kind::Executable
        } else {
            Kind::Library
        }
    }

    fn linkage(&self) -> Result<Linkage> {
        let mut linkage = Linkage {
            no_default_folders: self.has_flag(elf::DF_1_NODEFLIB),
            ..Linkage::default()
        };
        if let Some(segment) = self.segments_of(elf::PT_INTERP).next() {
            let path = self.source.c_string(segment.offset)?;
            linkage.interpreter = Some(paths::name_from_bytes(&path));
        }
        let has_runpath = self.value(elf::DT_RUNPATH).is_some();
        let folders = |index| {
            let list = self.text(index)?;
            let folders = if list.is_empty() {
                Vec::new()
            } else {
                paths::split(&list, b":")
            };
            self.source
                .budget()
                .spend(folders.len() * 64)
                .map(|()| folders)
        };
        for &(tag, index) in &self.dynamic {
            let need = |need_kind| self.text(index).map(|name| Need { name, need_kind });
            match tag {
                elf::DT_NEEDED | elf::DT_FILTER => linkage.needs.push(need(NeedKind::Required)?),
                elf::DT_AUXILIARY => linkage.needs.push(need(NeedKind::Weak)?),
                elf::DT_SONAME => linkage.soname = Some(self.text(index)?),
                elf::DT_RUNPATH => linkage.runpath = Some(folders(index)?),
                elf::DT_RPATH if !has_runpath => linkage.rpath = folders(index)?,
                _ => {}
            }
        }
        Ok(linkage)
    }

    fn into_binary(self) -> Result<Binary> {
        if self.kind() == Kind::Library && self.dynamic.is_empty() {
            return Err(damaged("no dynamic section"));
        }
        let cpu = cpu_of(&self.source).ok_or_else(|| damaged("a bad ELF header"))?;
        let serves_as_library = !self.is_marked_executable();
        Ok(Binary {
            serves_as_library,
            ..Binary::new(Os::Linux, cpu, self.kind(), self.linkage()?, self)
        })
    }

    pub fn section_headers(&self) -> Result<Vec<SectionHeader>> {
        records(
            &self.source,
            self.class,
            self.header.sections_offset,
            self.header.section_count,
        )
    }

    /// Entry `index` of the array at `offset`.
    pub fn record<R: Record>(&self, offset: u64, index: u64) -> Result<R> {
        record(&self.source, self.class, offset, index)
    }

    fn word_at(&self, offset: u64, index: u64) -> Result<u32> {
        Ok(self
            .class
            .endian
            .read_u32(self.source.entry(offset, index)?))
    }
}

impl Contents for Elf {
    fn source(&self) -> &Source {
        &self.source
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        match self.table(elf::DT_SYMTAB)? {
            Some(offset) => Ok(Box::new(symbols::Table::new(self, offset)?)),
            None => Ok(Box::new(super::symbols::Listed::default())),
        }
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        let wanted: &[u8] = match section {
            Section::Code => b".text",
            Section::Constants => b".rodata",
            Section::GpuCode => b".nv_fatbin",
        };
        let headers = self.section_headers().ok()?;
        let names = headers.get(self.header.section_of_names)?.offset;
        let name = |header: &SectionHeader| self.source.c_string(names.saturating_add(header.name));
        let header = headers
            .iter()
            .find(|header| name(header).is_ok_and(|name| name == wanted))?;
        self.source
            .require(header.offset, header.size)
            .ok()
            .filter(|_| header.kind != elf::SHT_NOBITS)
    }
}
