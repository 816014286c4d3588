//! Describes a PE file as a [`Binary`].

use std::ops::Range;
use std::rc::Rc;

use goblin::pe::characteristic::is_dll;
use goblin::pe::header::{
    COFF_MACHINE_ARM64, COFF_MACHINE_ARMNT, COFF_MACHINE_X86, COFF_MACHINE_X86_64,
};

use super::exports::exports;
use super::headers::Pe;
use super::imports::{import_lists, imports};
use crate::binary::description::{Binary, Contents, Kind, Section};
use crate::binary::error::Result;
use crate::binary::linkage::Linkage;
use crate::binary::mapped_file::MappedFile;
use crate::binary::symbols::{SymbolLists, Symbols};
use crate::platform::{Cpu, Os, Platform};

pub fn read(file: MappedFile) -> Result<Binary> {
    let pe = Pe::parse(file)?;
    let platform = Platform {
        os: Os::Windows,
        cpu: match pe.header.machine {
            COFF_MACHINE_X86_64 => Cpu::X86_64,
            COFF_MACHINE_ARM64 => Cpu::Aarch64,
            COFF_MACHINE_X86 => Cpu::X86,
            COFF_MACHINE_ARMNT => Cpu::Arm,
            other => Cpu::Other(other.into()),
        },
    };
    let kind = if is_dll(pe.header.characteristics) {
        Kind::Library
    } else {
        Kind::Executable
    };
    let lists = import_lists(&pe)?;
    let linkage = Linkage {
        needs: lists.into_iter().map(|list| list.need).collect(),
        ..Linkage::default()
    };
    Ok(Binary::new(platform, kind, linkage, Rc::new(pe)))
}

impl Contents for Pe {
    fn file(&self) -> &MappedFile {
        &self.file
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        Ok(Box::new(SymbolLists {
            imports: imports(&self)?,
            ..exports(&self)?
        }))
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        self.section_named(match section {
            Section::Code => b".text",
            Section::Constants | Section::Strings => b".rdata",
            // PE keeps only the first eight bytes of a name.
            Section::Named(name) => &name.as_bytes()[..name.len().min(8)],
            Section::Resources => b".rsrc",
        })
    }
}
