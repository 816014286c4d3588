//! Describes one slice of a Mach-O file as a [`Binary`].

use std::ops::Range;
use std::rc::Rc;

use goblin::mach::header::{MH_BUNDLE, MH_DYLIB, MH_EXECUTE};
use goblin::mach::load_command::{BuildVersionCommand, LC_BUILD_VERSION, LC_ID_DYLIB, LC_RPATH};

use super::slice::Slice;
use super::symbols::SliceSymbols;
use crate::binary::demands::Demands;
use crate::binary::description::{Binary, Contents, Kind, Section};
use crate::binary::error::{Error, Result};
use crate::binary::linkage::{Linkage, Need};
use crate::binary::mapped_file::MappedFile;
use crate::binary::symbols::Symbols;
use crate::paths;
use crate::platform::{Cpu, Os, Platform};

struct MachO {
    file: Rc<MappedFile>,
    slice: Slice,
}

pub fn read(file: MappedFile, preferred: Cpu) -> Result<Binary> {
    let slice = Slice::all(&file)?
        .into_iter()
        .min_by_key(|slice| slice.cpu() != preferred)
        .ok_or(Error::Damaged("no 64-bit code"))?;
    let kind = match slice.header.filetype {
        MH_EXECUTE => Kind::Executable,
        MH_DYLIB | MH_BUNDLE => Kind::Library,
        _ => return Err(Error::MachONotLoadable),
    };
    let platform = Platform {
        os: Os::Macos,
        cpu: slice.cpu(),
    };
    let linkage = linkage(&file, &slice)?;
    let contents = MachO {
        file: Rc::new(file),
        slice,
    };
    Ok(Binary::new(platform, kind, linkage, Rc::new(contents)))
}

fn linkage(file: &MappedFile, slice: &Slice) -> Result<Linkage> {
    let mut linkage = Linkage::default();
    for command in slice.commands(file)? {
        let path = || command.path().map(paths::name_from_bytes);
        if let Some(segment) = command.segment()? {
            file.require(
                slice.start.saturating_add(segment.fileoff),
                segment.filesize,
            )?;
        } else if let Some(kind) = command.need_kind() {
            let name = path()?;
            linkage.needs.push(Need { name, kind });
        } else if command.kind == LC_ID_DYLIB {
            linkage.soname = Some(path()?);
        } else if command.kind == LC_RPATH {
            linkage.rpath.push(path()?);
        }
    }
    Ok(linkage)
}

impl Contents for MachO {
    fn file(&self) -> &MappedFile {
        &self.file
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        let needs = linkage(&self.file, &self.slice)?.needs;
        let symbols = SliceSymbols::read(Rc::clone(&self.file), &self.slice, &needs)?;
        Ok(Box::new(symbols))
    }

    fn demands(&self) -> Demands {
        let commands = self.slice.commands(&self.file).unwrap_or_default();
        let build = commands
            .iter()
            .find(|command| command.kind == LC_BUILD_VERSION);
        let sdk =
            build.and_then(|command| Some(command.fields::<BuildVersionCommand>().ok()?.sdk >> 16));
        Demands {
            sdk,
            ..Demands::default()
        }
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        let name: &[u8] = match section {
            Section::Code => b"__text\0",
            Section::Strings => b"__cstring\0",
            _ => return None,
        };
        let sections = self.slice.sections(&self.file).ok()?;
        let found = sections
            .iter()
            .find(|section| section.sectname.starts_with(name))?;
        let offset = self.slice.offset(found.offset);
        self.file.require(offset, found.size).ok()
    }
}
