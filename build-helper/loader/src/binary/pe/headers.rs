//! A PE file's headers and sections, through which addresses become offsets.

use std::ops::Range;

use goblin::pe::data_directories::{DataDirectories, DataDirectory};
use goblin::pe::header::{
    CoffHeader, PE_MAGIC, PE_POINTER_OFFSET, SIZEOF_COFF_HEADER, SIZEOF_PE_MAGIC,
};
use goblin::pe::optional_header::{self as optional, WindowsFields32, WindowsFields64};
use goblin::pe::section_table::{SIZEOF_SECTION_TABLE, SectionTable};
use scroll::LE;

use crate::binary::error::{Error, Result};
use crate::binary::mapped_file::MappedFile;

const MOST_SECTIONS: u16 = 256;
const MOST_DIRECTORIES: u32 = 16;

/// A parsed PE file. goblin's `PE` is not used, because it refuses a file for faults in parts that the
/// loader never reads.
pub struct Pe {
    pub file: MappedFile,
    pub header: CoffHeader,
    pub is_64: bool,
    pub directories: DataDirectories,
    sections: Vec<SectionTable>,
}

impl Pe {
    pub fn parse(file: MappedFile) -> Result<Self> {
        let start = u64::from(file.parse::<u32, _>(PE_POINTER_OFFSET.into(), LE)?);
        let header: CoffHeader = file.parse(start + SIZEOF_PE_MAGIC as u64, LE)?;
        if file.parse::<u32, _>(start, LE)? != PE_MAGIC {
            return Err(Error::Damaged("no PE signature"));
        }
        let optional_header = start + (SIZEOF_PE_MAGIC + SIZEOF_COFF_HEADER) as u64;
        let is_64 = match file.parse(optional_header, LE)? {
            optional::MAGIC_32 => false,
            optional::MAGIC_64 => true,
            _ => return Err(Error::Damaged("a bad PE header")),
        };
        let section_table = optional_header + u64::from(header.size_of_optional_header);
        Ok(Self {
            directories: read_directories(&file, optional_header, is_64)?,
            sections: read_sections(&file, section_table, header.number_of_sections)?,
            file,
            header,
            is_64,
        })
    }

    pub(crate) fn section_named(&self, name: &[u8]) -> Option<Range<u64>> {
        let has_name =
            |section: &&SectionTable| section.name.split(|&byte| byte == 0).next() == Some(name);
        range_of(&self.file, self.sections.iter().find(has_name)?).ok()
    }

    /// Converts a relative virtual address to a file offset.
    pub(crate) fn offset_of(&self, address: u32) -> Result<u64> {
        let within = |section: &SectionTable| {
            let distance = address.checked_sub(section.virtual_address)?;
            let offset = u64::from(section.pointer_to_raw_data) + u64::from(distance);
            (distance < section.size_of_raw_data).then_some(offset)
        };
        self.sections
            .iter()
            .find_map(within)
            .ok_or(Error::Damaged("an address outside the file"))
    }

    /// Returns the file offset of a directory's table, if the file has that table.
    pub fn table(&self, directory: Option<&DataDirectory>) -> Result<Option<u64>> {
        directory
            .filter(|directory| directory.virtual_address != 0)
            .map(|directory| self.offset_of(directory.virtual_address))
            .transpose()
    }

    pub fn text(&self, address: u32) -> Result<&[u8]> {
        self.file.c_string(self.offset_of(address)?)
    }
}

/// Reads the data directories. Like Windows, this ignores any after the first 16, on which goblin's
/// `OptionalHeader` fails.
fn read_directories(file: &MappedFile, header: u64, is_64: bool) -> Result<DataDirectories> {
    let (count, offset) = if is_64 {
        let start = header + optional::SIZEOF_STANDARD_FIELDS_64 as u64;
        let fields: WindowsFields64 = file.parse(start, LE)?;
        let end = start + optional::SIZEOF_WINDOWS_FIELDS_64 as u64;
        (fields.number_of_rva_and_sizes, end)
    } else {
        let start = header + optional::SIZEOF_STANDARD_FIELDS_32 as u64;
        let fields: WindowsFields32 = file.parse(start, LE)?;
        let end = start + optional::SIZEOF_WINDOWS_FIELDS_32 as u64;
        (fields.number_of_rva_and_sizes, end)
    };
    let count = count.min(MOST_DIRECTORIES) as usize;
    DataDirectories::parse(file.rest(offset)?, count, &mut 0).map_err(|_| file.cut_short())
}

fn read_sections(file: &MappedFile, offset: u64, count: u16) -> Result<Vec<SectionTable>> {
    if count > MOST_SECTIONS {
        return Err(Error::TooManySections(count));
    }
    let mut sections = Vec::new();
    for index in 0..u64::from(count) {
        let mut entry: [u8; SIZEOF_SECTION_TABLE] =
            file.array(offset + index * SIZEOF_SECTION_TABLE as u64)?;
        // goblin would look a name that starts with a slash up in the string table, and fail on a malformed one.
        if entry[0] == b'/' {
            entry[0] = 0;
        }
        let section = SectionTable::parse(&entry, &mut 0, 0).map_err(|_| file.cut_short())?;
        range_of(file, &section)?;
        sections.push(section);
    }
    Ok(sections)
}

fn range_of(file: &MappedFile, section: &SectionTable) -> Result<Range<u64>> {
    file.require(
        section.pointer_to_raw_data.into(),
        section.size_of_raw_data.into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::pe::forge::Forge;

    fn parse(bytes: &[u8]) -> Result<Pe> {
        Pe::parse(MappedFile::holding(bytes))
    }

    #[test]
    fn only_what_the_loader_reads_must_be_valid() {
        for (offset, byte, expected) in [
            (64, b'N', Some(Error::Damaged("no PE signature"))),
            (71, 1, Some(Error::TooManySections(257))),
            (88, 0, Some(Error::Damaged("a bad PE header"))),
            // These two change the number of directories and a section's name.
            (196, 99, None),
            (328, b'/', None),
        ] {
            let mut bytes = Forge::new(true).finish();
            bytes[offset] = byte;
            assert_eq!(parse(&bytes).err(), expected);
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_cut_short() {
        for is_64 in [false, true] {
            let bytes = Forge::new(is_64).finish();
            assert_eq!(parse(&bytes).unwrap().is_64, is_64);
            for length in 0..bytes.len() as u64 {
                let error = parse(&bytes[..length as usize]).err();
                assert_eq!(error, Some(Error::CutShort { length }));
            }
        }
    }
}
