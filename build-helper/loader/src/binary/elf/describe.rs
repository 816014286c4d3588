//! Describes an ELF file as a [`Binary`].

use std::ffi::OsString;
use std::ops::Range;
use std::rc::Rc;

use goblin::elf::dynamic::{
    DF_1_NODEFLIB, DF_1_PIE, DT_DEBUG, DT_FLAGS_1, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME,
    DT_SYMTAB,
};
use goblin::elf::header::ET_EXEC;
use goblin::elf::program_header::PT_INTERP;
use goblin::elf::section_header::{SHT_NOBITS, SectionHeader};

use super::headers::{BAD_HEADER, DT_AUXILIARY, DT_FILTER, Elf, cpu_of};
use super::symbols::DynamicSymbols;
use crate::binary::demands::Demands;
use crate::binary::description::{Binary, Contents, Kind, Section};
use crate::binary::error::{Error, Result};
use crate::binary::linkage::{Linkage, Need, NeedKind};
use crate::binary::mapped_file::MappedFile;
use crate::binary::symbols::{SymbolLists, Symbols};
use crate::paths;
use crate::platform::{Os, Platform};

pub fn read(file: MappedFile) -> Result<Binary> {
    let elf = Elf::parse(file)?;
    let kind = kind(&elf);
    if kind == Kind::Library && elf.dynamic.is_empty() {
        return Err(Error::Damaged("no dynamic section"));
    }
    let platform = Platform {
        os: Os::Linux,
        cpu: cpu_of(&elf.file).ok_or(BAD_HEADER)?,
    };
    let serves_as_library = !is_marked_executable(&elf);
    let mut binary = Binary::new(platform, kind, linkage(&elf)?, Rc::new(elf));
    binary.serves_as_library = serves_as_library;
    Ok(binary)
}

fn has_flag(elf: &Elf, flag: u64) -> bool {
    elf.value(DT_FLAGS_1).is_some_and(|flags| flags & flag != 0)
}

fn is_marked_executable(elf: &Elf) -> bool {
    elf.header.e_type == ET_EXEC || has_flag(elf, DF_1_PIE)
}

fn kind(elf: &Elf) -> Kind {
    // Old linkers do not mark a PIE. It can be recognised only by its interpreter and its `DT_DEBUG` entry.
    let is_unmarked = elf.segments_of(PT_INTERP).next().is_some() && elf.value(DT_DEBUG).is_some();
    if is_marked_executable(elf) || is_unmarked {
        Kind::Executable
    } else {
        Kind::Library
    }
}

fn linkage(elf: &Elf) -> Result<Linkage> {
    let mut linkage = Linkage {
        no_default_folders: has_flag(elf, DF_1_NODEFLIB),
        ..Linkage::default()
    };
    if let Some(segment) = elf.segments_of(PT_INTERP).next() {
        let path = elf.file.c_string(segment.p_offset)?;
        linkage.interpreter = Some(paths::name_from_bytes(path));
    }
    let has_runpath = elf.value(DT_RUNPATH).is_some();
    for entry in &elf.dynamic {
        let name = || elf.text(entry.d_val).map(paths::name_from_bytes);
        let need = |kind| name().map(|name| Need { name, kind });
        match entry.d_tag {
            DT_NEEDED | DT_FILTER => linkage.needs.push(need(NeedKind::Required)?),
            DT_AUXILIARY => linkage.needs.push(need(NeedKind::Weak)?),
            DT_SONAME => linkage.soname = Some(name()?),
            DT_RUNPATH => linkage.runpath = Some(folders(elf, entry.d_val)?),
            DT_RPATH if !has_runpath => linkage.rpath = folders(elf, entry.d_val)?,
            _ => {}
        }
    }
    Ok(linkage)
}

fn folders(elf: &Elf, index: u64) -> Result<Vec<OsString>> {
    let folders = match elf.text(index)? {
        [] => Vec::new(),
        list => paths::split(&paths::name_from_bytes(list), b":"),
    };
    elf.file.budget().spend(folders.len() * 64)?;
    Ok(folders)
}

impl Contents for Elf {
    fn file(&self) -> &MappedFile {
        &self.file
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        let kind = kind(&self);
        Ok(match self.table(DT_SYMTAB)? {
            Some(offset) => Box::new(DynamicSymbols::read(self, kind, offset)?),
            None => Box::new(SymbolLists::default()),
        })
    }

    fn demands(&self) -> Demands {
        super::demands::read(self)
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        let wanted: &[u8] = match section {
            Section::Code => b".text",
            Section::Constants | Section::Strings => b".rodata",
            Section::Named(name) => name.as_bytes(),
            Section::Resources => return None,
        };
        let headers = self.section_headers().ok()?;
        let names = headers.get(usize::from(self.header.e_shstrndx))?.sh_offset;
        let is_wanted = |header: &&SectionHeader| {
            let offset = names.saturating_add(header.sh_name as u64);
            self.file.c_string(offset) == Ok(wanted)
        };
        let header = headers.iter().find(is_wanted)?;
        let range = self.file.require(header.sh_offset, header.sh_size).ok()?;
        (header.sh_type != SHT_NOBITS).then_some(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};

    #[test]
    fn dynamic_entries_become_the_linkage() {
        for context in CONTEXTS {
            let mut forge = Forge::new(context);
            for (tag, text) in [
                (DT_NEEDED, "liba.so"),
                (DT_AUXILIARY, "libb.so"),
                (DT_SONAME, "libself.so"),
                (DT_RPATH, "/silenced"),
                (DT_RUNPATH, "$ORIGIN::/opt"),
            ] {
                let index = forge.string(text.as_bytes());
                forge.entry(tag, index.into());
            }
            forge.entry(DT_FLAGS_1, DF_1_PIE | DF_1_NODEFLIB);
            let binary = read(MappedFile::holding(&forge.finish())).unwrap();
            assert!(binary.kind == Kind::Executable && !binary.serves_as_library);
            let linkage = binary.linkage;
            let needs = linkage.needs.iter();
            assert!(
                needs
                    .map(|need| (need.name.to_str().unwrap(), need.kind))
                    .eq([("liba.so", NeedKind::Required), ("libb.so", NeedKind::Weak)])
            );
            assert_eq!(linkage.search_path(), ["$ORIGIN", "", "/opt"]);
            assert!(linkage.rpath.is_empty() && linkage.no_default_folders);
            assert_eq!(linkage.soname.unwrap(), "libself.so");
        }
    }
}
