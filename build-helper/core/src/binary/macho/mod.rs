//! 64-bit Mach-O files, thin or universal.

mod command;
mod trie;

use std::ops::Range;
use std::rc::Rc;

use object::macho::{self, MachHeader64};
use object::{BigEndian, LittleEndian as LE, Pod, U32};

pub use self::command::Command;
use super::symbols::Listed;
use super::{
    Binary, Contents, Error, Export, Import, Kind, Linkage, Need, Result, Section, Source, Symbols,
    VersionNeed, damaged,
};
use crate::paths;
use crate::platform::{Cpu, Os};

/// With an export trie to look names up in, the symbol table is read only for anchors.
const ANCHOR_CANDIDATES: u32 = 4096;

/// The code for one CPU.
pub struct Slice {
    /// Where it starts in the file. Its own offsets count from here.
    pub start: u64,
    pub header: MachHeader64<LE>,
    /// The header and the load commands.
    front: Vec<u8>,
}

impl Slice {
    pub fn all(source: &Source) -> Result<Vec<Self>> {
        let fat: macho::FatHeader = source.value(0)?;
        let starts = match fat.magic.get(BigEndian) {
            macho::FAT_MAGIC => slice_starts(source, &fat, |slice: &macho::FatArch32| {
                slice.offset.get(BigEndian).into()
            })?,
            macho::FAT_MAGIC_64 => slice_starts(source, &fat, |slice: &macho::FatArch64| {
                slice.offset.get(BigEndian)
            })?,
            _ => vec![0],
        };
        let mut slices = Vec::new();
        for start in starts {
            let header: MachHeader64<LE> = source.value(start)?;
            if header.magic.get(BigEndian) == macho::MH_CIGAM_64 {
                let front = source.bytes(
                    start,
                    size_of_val(&header) as u64 + u64::from(header.sizeofcmds.get(LE)),
                )?;
                slices.push(Self {
                    start,
                    header,
                    front,
                });
            }
        }
        Ok(slices)
    }

    pub fn commands(&self) -> Result<Vec<Command<'_>>> {
        Command::split(
            &self.front[size_of_val(&self.header)..],
            self.header.ncmds.get(LE),
        )
    }

    pub fn sections(&self) -> Result<Vec<macho::Section64<LE>>> {
        let mut sections = Vec::new();
        for command in self.commands()? {
            sections.extend_from_slice(command.sections()?);
        }
        Ok(sections)
    }

    fn cpu(&self) -> Cpu {
        match self.header.cputype.get(LE) {
            macho::CPU_TYPE_X86_64 => Cpu::X86_64,
            macho::CPU_TYPE_ARM64 => Cpu::Aarch64,
            other => Cpu::Other(other.0),
        }
    }

    fn linkage(&self, source: &Source) -> Result<Linkage> {
        let mut linkage = Linkage::default();
        for command in self.commands()? {
            let path = || command.path().map(paths::name_from_bytes);
            if let Some(segment) = command.segment()? {
                source.require(
                    self.start.saturating_add(segment.fileoff.get(LE)),
                    segment.filesize.get(LE),
                )?;
            } else if let Some(need_kind) = command.need_kind() {
                linkage.needs.push(Need {
                    name: path()?,
                    need_kind,
                });
            } else if command.kind == macho::LC_ID_DYLIB {
                linkage.soname = Some(path()?);
            } else if command.kind == macho::LC_RPATH {
                linkage.rpath.push(path()?);
            }
        }
        Ok(linkage)
    }
}

fn slice_starts<A: Pod>(
    source: &Source,
    fat: &macho::FatHeader,
    start: fn(&A) -> u64,
) -> Result<Vec<u64>> {
    // Java class files have the same magic number, followed by a version above 40.
    let count = Some(fat.nfat_arch.get(BigEndian)).filter(|&count| count <= 16);
    let count =
        count.ok_or_else(|| Error("it is not an executable or shared library".to_owned()))?;
    let slices: Vec<A> = source.array(size_of_val(fat) as u64, count.into())?;
    Ok(slices.iter().map(start).collect())
}

struct MachO {
    source: Source,
    slice: Slice,
}

pub(super) fn read(source: Source, preferred: Cpu) -> Result<Binary> {
    let slice = Slice::all(&source)?
        .into_iter()
        .min_by_key(|slice| slice.cpu() != preferred);
    let slice = slice.ok_or_else(|| damaged("no 64-bit code"))?;
    let kind = match slice.header.filetype.get(LE) {
        macho::MH_EXECUTE => Kind::Executable,
        macho::MH_DYLIB | macho::MH_BUNDLE => Kind::Library,
        _ => {
            return Err(Error(
                "it is a Mach-O file, but not an executable or shared library".to_owned(),
            ));
        }
    };
    Ok(Binary::new(
        Os::Macos,
        slice.cpu(),
        kind,
        slice.linkage(&source)?,
        MachO { source, slice },
    ))
}

struct Tables {
    listed: Listed,
    /// What dyld itself consults. It stays when the symbol table is stripped.
    trie: Vec<u8>,
}

impl Symbols for Tables {
    fn imports(&self, is_whole: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>> {
        self.listed.imports(is_whole)
    }

    fn export(&self, import: &Import) -> Result<Option<Export>> {
        if self.trie.is_empty() {
            return self.listed.export(import);
        }
        let found =
            trie::contains(&self.trie, &import.name).ok_or_else(|| damaged("a bad export trie"))?;
        Ok(found.then_some(Export::Defined))
    }

    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>> {
        self.listed.anchors(limit)
    }
}

impl Contents for MachO {
    fn source(&self) -> &Source {
        &self.source
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        let (source, slice, mut listed) = (&self.source, &self.slice, Listed::default());
        let commands = slice.commands()?;
        let find =
            |kind: macho::LoadCommandType| commands.iter().find(|command| command.kind == kind);
        let table = find(macho::LC_SYMTAB)
            .map(|command| command.fields::<macho::SymtabCommand<LE>>())
            .transpose()?;
        let groups = find(macho::LC_DYSYMTAB)
            .map(|command| command.fields::<macho::DysymtabCommand<LE>>())
            .transpose()?;
        let trie = if let Some(command) = find(macho::LC_DYLD_EXPORTS_TRIE) {
            Some(
                command
                    .fields()
                    .map(|trie: &macho::LinkeditDataCommand<LE>| (trie.dataoff, trie.datasize))?,
            )
        } else if let Some(command) = find(macho::LC_DYLD_INFO_ONLY).or(find(macho::LC_DYLD_INFO)) {
            Some(
                command
                    .fields()
                    .map(|info: &macho::DyldInfoCommand<LE>| (info.export_off, info.export_size))?,
            )
        } else {
            None
        };
        let read = |(offset, size): (U32<LE>, U32<LE>)| {
            source.bytes(slice.start + u64::from(offset.get(LE)), size.get(LE).into())
        };
        let trie = trie.map(read).transpose()?.unwrap_or_default();
        let (Some(table), Some(groups)) = (table, groups) else {
            return Ok(Box::new(Tables { listed, trie }));
        };
        let symbol = |first: u32, index: u32| -> Result<(Vec<u8>, u16)> {
            let entries = slice.start + u64::from(table.symoff.get(LE));
            let entry: macho::Nlist64<LE> =
                source.entry(entries, u64::from(first) + u64::from(index))?;
            let name = source.c_string(
                slice.start + u64::from(table.stroff.get(LE)) + u64::from(entry.n_strx.get(LE)),
            )?;
            source
                .budget()
                .spend(2 * size_of::<Import>() + name.len())?;
            Ok((name, entry.n_desc.get(LE).0))
        };
        let wanted = if trie.is_empty() {
            u32::MAX
        } else {
            ANCHOR_CANDIDATES
        };
        for index in 0..groups.nextdefsym.get(LE).min(wanted) {
            let (name, flags) = symbol(groups.iextdefsym.get(LE), index)?;
            if flags & macho::N_WEAK_DEF.0 == 0 {
                listed.anchors.push(name.clone());
            }
            listed.exports.insert(name, Export::Defined);
        }
        let needs = slice.linkage(source)?.needs;
        for index in 0..groups.nundefsym.get(LE) {
            let (name, flags) = symbol(groups.iundefsym.get(LE), index)?;
            // Other ordinals stand for a flat lookup, which anything in the process may satisfy.
            let library = usize::from(flags >> 8)
                .checked_sub(1)
                .filter(|&at| at < 0xfd)
                .and_then(|at| needs.get(at));
            if let Some(need) =
                library.filter(|_| flags & (macho::N_WEAK_REF.0 | macho::N_REF_TO_WEAK.0) == 0)
            {
                source.budget().spend(2 * need.name.len())?;
                listed
                    .imports
                    .push(Import::from_library(name, Some(need.name.clone())));
            }
        }
        Ok(Box::new(Tables { listed, trie }))
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        let sections = self
            .slice
            .sections()
            .ok()
            .filter(|_| section == Section::Code)?;
        let code = sections
            .iter()
            .find(|section| section.sectname.starts_with(b"__text\0"))?;
        self.source
            .require(
                self.slice.start + u64::from(code.offset.get(LE)),
                code.size.get(LE),
            )
            .ok()
    }
}
