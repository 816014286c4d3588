//! Who uses which part of an ELF file's string table.
//!
//! Linkers store a string that is the tail of another only once, so a symbol `lib` can live inside
//! the search path `/opt/lib`.

use goblin::elf::dynamic::{DT_AUDIT, DT_CONFIG, DT_DEPAUDIT, DT_NEEDED, DT_SONAME};
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::Sym;
use torch_link_guard_core::binary::Result;
use torch_link_guard_core::binary::elf::{
    DT_AUXILIARY, DT_FILTER, Elf, defined_versions, needed_versions,
};

/// The dynamic entries that hold a string, other than the search path.
const NAMING_TAGS: [u64; 7] = [
    DT_NEEDED,
    DT_SONAME,
    DT_FILTER,
    DT_AUXILIARY,
    DT_AUDIT,
    DT_DEPAUDIT,
    DT_CONFIG,
];

/// How many bytes of the search path at `index` belong to nothing else, counting its NUL.
pub fn room_at(elf: &Elf, index: u64) -> Result<usize> {
    let strings = elf.strings_offset()?;
    let is_a_tail = index == 0 || elf.file.array(strings.saturating_add(index - 1))? != [0];
    // Only a section header tells how many symbols there are.
    let sections = elf.section_headers().unwrap_or_default();
    let symbols = sections
        .iter()
        .find(|section| section.sh_type == SHT_DYNSYM);
    let Some(symbols) = symbols.filter(|_| !is_a_tail) else {
        return Ok(0);
    };
    let mut end = index + elf.text(index)?.len() as u64 + 1;
    let mut avoid = |used: u64| {
        if (index..end).contains(&used) {
            end = used;
        }
    };
    elf.file.require(symbols.sh_offset, symbols.sh_size)?;
    elf.file.budget().spend(symbols.sh_size as usize)?;
    let count = symbols.sh_size as usize / Sym::size(elf.context.container);
    for symbol in elf.symbols_at(symbols.sh_offset)?.iter().take(count) {
        avoid(symbol.st_name as u64);
    }
    for need in needed_versions(elf)? {
        avoid(need.library);
        avoid(need.name);
    }
    for version in defined_versions(elf)? {
        avoid(version.name);
    }
    for entry in &elf.dynamic {
        if NAMING_TAGS.contains(&entry.d_tag) {
            avoid(entry.d_val);
        }
    }
    Ok((end - index) as usize)
}
