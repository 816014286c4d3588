//! PE files: their imports, delay imports and exports.

use std::ops::Range;
use std::rc::Rc;

use object::LittleEndian as LE;
use object::pe::{self, ImageDataDirectory, ImageSectionHeader};

use super::symbols::Listed;
use super::{
    Binary, Contents, Export, Import, Kind, Linkage, MOST_NEEDS, Need, NeedKind, Result, Section,
    Source, Symbols, damaged,
};
use crate::paths;
use crate::platform::{Cpu, Os};

/// Ordinals have 16 bits.
const MOST_EXPORTS: u32 = 1 << 16;

struct Pe {
    source: Source,
    pointer_size: u64,
    sections: Vec<ImageSectionHeader>,
    directories: Vec<ImageDataDirectory>,
}

pub(super) fn read(source: Source) -> Result<Binary> {
    let start = u64::from(source.value::<pe::ImageDosHeader>(0)?.e_lfanew.get(LE));
    let headers: pe::ImageNtHeaders32 = source.value(start)?;
    let (pointer_size, headers_size) = match headers.optional_header.magic.get(LE) {
        _ if headers.signature.get(LE) != pe::IMAGE_NT_SIGNATURE => {
            return Err(damaged("no PE signature"));
        }
        pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC => (4, size_of::<pe::ImageNtHeaders32>() as u64),
        pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC => (8, size_of::<pe::ImageNtHeaders64>() as u64),
        _ => return Err(damaged("a bad PE header")),
    };
    let header = headers.file_header;
    let directory_count = u32::from_le_bytes(source.value(start + headers_size - 4)?).min(16);
    let directories = source.array(start + headers_size, directory_count.into())?;
    let section_table =
        start + 4 + size_of_val(&header) as u64 + u64::from(header.size_of_optional_header.get(LE));
    let section_count = header.number_of_sections.get(LE);
    if section_count > 256 {
        return Err(damaged(format_args!("{section_count} sections")));
    }
    let sections = source.array(section_table, section_count.into())?;
    let file = Pe {
        source,
        pointer_size,
        sections,
        directories,
    };
    for section in &file.sections {
        file.range_of(section)?;
    }
    let cpu = match header.machine.get(LE) {
        pe::IMAGE_FILE_MACHINE_AMD64 => Cpu::X86_64,
        pe::IMAGE_FILE_MACHINE_ARM64 => Cpu::Aarch64,
        pe::IMAGE_FILE_MACHINE_I386 => Cpu::X86,
        other => Cpu::Other(other.0.into()),
    };
    let is_dll = header.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 != 0;
    let needs = file
        .import_lists()?
        .into_iter()
        .map(|(need, _)| need)
        .collect();
    let kind = if is_dll {
        Kind::Library
    } else {
        Kind::Executable
    };
    Ok(Binary::new(
        Os::Windows,
        cpu,
        kind,
        Linkage {
            needs,
            ..Linkage::default()
        },
        file,
    ))
}

impl Pe {
    fn range_of(&self, section: &ImageSectionHeader) -> Result<Range<u64>> {
        self.source.require(
            section.pointer_to_raw_data.get(LE).into(),
            section.size_of_raw_data.get(LE).into(),
        )
    }

    fn offset_of(&self, address: u32) -> Result<u64> {
        let within = |section: &ImageSectionHeader| {
            let distance = address.checked_sub(section.virtual_address.get(LE))?;
            let offset = u64::from(section.pointer_to_raw_data.get(LE)) + u64::from(distance);
            (distance < section.size_of_raw_data.get(LE)).then_some(offset)
        };
        self.sections
            .iter()
            .find_map(within)
            .ok_or_else(|| damaged("an address outside the file"))
    }

    fn text(&self, address: u32) -> Result<Vec<u8>> {
        self.source.c_string(self.offset_of(address)?)
    }

    fn directory(&self, index: usize) -> Option<Range<u32>> {
        let directory = self.directories.get(index)?;
        let (start, size) = (directory.virtual_address.get(LE), directory.size.get(LE));
        (start != 0).then(|| start..start.saturating_add(size))
    }

    /// Each DLL imported, with the address of its list of names.
    fn import_lists(&self) -> Result<Vec<(Need, u32)>> {
        let mut lists = Vec::new();
        for (directory, need_kind) in [
            (pe::IMAGE_DIRECTORY_ENTRY_IMPORT, NeedKind::Required),
            (pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, NeedKind::Delayed),
        ] {
            let Some(table) = self.directory(directory) else {
                continue;
            };
            let table = self.offset_of(table.start)?;
            for index in 0..=MOST_NEEDS as u64 {
                let (name, names) = if need_kind == NeedKind::Delayed {
                    let entry: pe::ImageDelayloadDescriptor = self.source.entry(table, index)?;
                    (
                        entry.dll_name_rva.get(LE),
                        entry.import_name_table_rva.get(LE),
                    )
                } else {
                    let entry: pe::ImageImportDescriptor = self.source.entry(table, index)?;
                    let names =
                        Some(entry.original_first_thunk.get(LE)).filter(|&names| names != 0);
                    (
                        entry.name.get(LE),
                        names.unwrap_or(entry.first_thunk.get(LE)),
                    )
                };
                if name == 0 {
                    break;
                }
                lists.push((
                    Need {
                        name: paths::name_from_bytes(&self.text(name)?),
                        need_kind,
                    },
                    names,
                ));
            }
        }
        Ok(lists)
    }

    fn read_imports(&self, listed: &mut Listed) -> Result<()> {
        for (need, names) in self.import_lists()? {
            let names = self.offset_of(names)?;
            for index in 0.. {
                let thunk = match self.pointer_size {
                    4 => u32::from_le_bytes(self.source.entry(names, index)?).into(),
                    _ => u64::from_le_bytes(self.source.entry(names, index)?),
                };
                let name = match thunk {
                    0 => break,
                    _ if thunk >> (self.pointer_size * 8 - 1) == 1 => {
                        format!("#{}", thunk as u16).into_bytes()
                    }
                    _ => self.text((thunk as u32).saturating_add(2))?,
                };
                // Twice, since callers take a copy of the list.
                self.source
                    .budget()
                    .spend(2 * (size_of::<Import>() + need.name.len()) + name.len())?;
                listed
                    .imports
                    .push(Import::from_library(name, Some(need.name.clone())));
            }
        }
        Ok(())
    }

    fn read_exports(&self, listed: &mut Listed) -> Result<()> {
        let Some(range) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else {
            return Ok(());
        };
        let table: pe::ImageExportDirectory = self.source.value(self.offset_of(range.start)?)?;
        let mut exports = Vec::new();
        for index in 0..table.number_of_functions.get(LE).min(MOST_EXPORTS) {
            let addresses = self.offset_of(table.address_of_functions.get(LE))?;
            let export = match u32::from_le_bytes(self.source.entry(addresses, index.into())?) {
                0 => None,
                address if range.contains(&address) => Some(forwarded(&self.text(address)?)?),
                address => Some(self.offset_of(address).map_or(Export::Defined, Export::At)),
            };
            let ordinal = format!("#{}", table.base.get(LE).wrapping_add(index));
            listed
                .exports
                .extend(export.clone().map(|export| (ordinal.into_bytes(), export)));
            exports.push(export);
        }
        for index in 0..u64::from(table.number_of_names.get(LE).min(MOST_EXPORTS)) {
            let names = self.offset_of(table.address_of_names.get(LE))?;
            let positions = self.offset_of(table.address_of_name_ordinals.get(LE))?;
            let name = self.text(u32::from_le_bytes(self.source.entry(names, index)?))?;
            let position = u16::from_le_bytes(self.source.entry(positions, index)?);
            let Some(Some(export)) = exports.get(usize::from(position)) else {
                continue;
            };
            match export {
                // Only functions have a plain symbol in the import library. `??` starts the
                // operators and templates, which other libraries may define as well.
                Export::At(offset) if self.is_code(*offset) && !name.starts_with(b"??") => {
                    listed.anchors.push(name.clone())
                }
                Export::Forwarded { library, name } => self
                    .source
                    .budget()
                    .spend(2 * (library.len() + name.len()))?,
                _ => {}
            }
            listed.exports.insert(name, export.clone());
        }
        Ok(())
    }

    fn is_code(&self, offset: u64) -> bool {
        self.section(Section::Code)
            .is_some_and(|code| code.contains(&offset))
    }
}

/// Reads `LIBRARY.function` or `LIBRARY.#ordinal`.
fn forwarded(text: &[u8]) -> Result<Export> {
    let dot = text
        .iter()
        .rposition(|&byte| byte == b'.')
        .ok_or_else(|| damaged("a bad forwarded export"))?;
    let mut library = paths::name_from_bytes(&text[..dot]);
    if !text[..dot].contains(&b'.') {
        library.push(".dll");
    }
    Ok(Export::Forwarded {
        library,
        name: text[dot + 1..].to_vec(),
    })
}

impl Contents for Pe {
    fn source(&self) -> &Source {
        &self.source
    }

    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>> {
        let mut listed = Listed::default();
        self.read_imports(&mut listed)?;
        self.read_exports(&mut listed)?;
        Ok(Box::new(listed))
    }

    fn section(&self, section: Section) -> Option<Range<u64>> {
        let wanted: &[u8] = match section {
            Section::Code => b".text",
            Section::Constants => b".rdata",
            Section::GpuCode => b".nv_fatb",
        };
        self.range_of(
            self.sections
                .iter()
                .find(|section| section.name.split(|&byte| byte == 0).next() == Some(wanted))?,
        )
        .ok()
    }
}
