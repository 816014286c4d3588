//! Who uses which part of an ELF file's string table.
//!
//! Linkers store a string that is the tail of another only once, so a symbol `lib` can live inside
//! the search path `/opt/lib`.

use object::{Endianness, elf};
use torch_link_guard_core::binary::Result;
use torch_link_guard_core::binary::elf::{Elf, Record, Symbol};

/// The dynamic entries that hold a string, other than the search path.
const NAMING_TAGS: [elf::DynamicTag; 7] = [
    elf::DT_NEEDED,
    elf::DT_SONAME,
    elf::DT_FILTER,
    elf::DT_AUXILIARY,
    elf::DT_AUDIT,
    elf::DT_DEPAUDIT,
    elf::DT_CONFIG,
];

/// How many bytes of the search path at `index` belong to nothing else, counting its NUL.
pub fn room_at(file: &Elf, index: u64) -> Result<usize> {
    let is_a_tail = index == 0
        || file
            .source
            .value::<u8>(file.strings()?.saturating_add(index - 1))?
            != 0;
    // Only a section header tells how many symbols there are.
    let sections = file.section_headers().unwrap_or_default();
    let symbols = sections
        .iter()
        .find(|section| section.kind == elf::SHT_DYNSYM);
    let Some(symbols) = symbols.filter(|_| !is_a_tail) else {
        return Ok(0);
    };
    let mut end = index + file.text(index)?.len() as u64 + 1;
    let mut avoid = |used: u64| {
        if (index..end).contains(&used) {
            end = used;
        }
    };
    for number in 0..symbols.size / Symbol::size(file.class) as u64 {
        avoid(file.record::<Symbol>(symbols.offset, number)?.name);
    }
    let versions = version_names(file)?;
    versions
        .libraries
        .iter()
        .map(|&(_, used)| used)
        .chain(versions.versions)
        .for_each(&mut avoid);
    let others = file
        .dynamic
        .iter()
        .filter(|&&(tag, _)| NAMING_TAGS.contains(&tag));
    others.for_each(|&(_, used)| avoid(used));
    Ok((end - index) as usize)
}

/// The strings that the version tables use.
#[derive(Default)]
pub struct VersionNames {
    /// The file offset of each field that names a library, and its value.
    pub libraries: Vec<(u64, u64)>,
    versions: Vec<u64>,
}

pub fn version_names(file: &Elf) -> Result<VersionNames> {
    let (mut names, endian) = (VersionNames::default(), file.class.endian);
    file.visit_version_needs(|offset, need, version| {
        let field = offset + std::mem::offset_of!(elf::Verneed<Endianness>, vn_file) as u64;
        names
            .libraries
            .push((field, need.vn_file.get(endian).into()));
        names.versions.push(version.vna_name.get(endian).into());
        Ok(())
    })?;
    names.libraries.dedup();
    file.visit_definitions(|_, name| {
        names.versions.push(name.into());
        Ok(())
    })?;
    Ok(names)
}
