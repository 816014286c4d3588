//! Finds the parts of an ELF file's string table that can be erased.
//!
//! If one string is a suffix of another, linkers store it only once. So the name of a symbol `lib` can be the end of
//! the search path `/opt/lib`.

use std::ops::Range;

use goblin::elf::dynamic::{DT_AUDIT, DT_CONFIG, DT_DEPAUDIT, DT_NEEDED, DT_SONAME, Dyn};
use goblin::elf::section_header::SHT_DYNSYM;
use goblin::elf::sym::Sym;
use torch_link_guard_loader::binary::elf::{
    DT_AUXILIARY, DT_FILTER, Elf, defined_versions, needed_versions,
};

/// Maps the index of a needed library's path to the index that the copy will use.
pub type PlainName<'a> = &'a dyn Fn(u64) -> anyhow::Result<u64>;

pub fn names_library(entry: &Dyn) -> bool {
    matches!(entry.d_tag, DT_NEEDED | DT_FILTER | DT_AUXILIARY)
}

/// Returns, for each of these strings, the leading bytes that nothing in the copy will use. The range includes the NUL
/// if that is unused too.
pub fn unused_prefixes(
    elf: &Elf,
    strings: &[u64],
    plain: PlainName,
) -> anyhow::Result<Vec<Range<u64>>> {
    let mut parts = Vec::new();
    for &index in strings.iter().filter(|&&index| index > 0) {
        let is_suffix = elf
            .file
            .array(elf.strings_offset()?.saturating_add(index - 1))?
            != [0];
        if !is_suffix {
            parts.push(index..index + elf.text(index)?.len() as u64 + 1);
        }
    }
    // Only a section header gives the number of symbols.
    let sections = elf.section_headers().unwrap_or_default();
    let symbols = sections
        .iter()
        .find(|section| section.sh_type == SHT_DYNSYM);
    let Some(symbols) = symbols.filter(|_| !parts.is_empty()) else {
        return Ok(Vec::new());
    };
    // Strings that are not suffixes never overlap, so an index can only be in the last part that starts at or before
    // it.
    parts.sort_by_key(|part| part.start);
    parts.dedup();
    let mut mark_used = |used: u64| {
        let before = parts.partition_point(|part| part.start <= used);
        if let Some(part) = parts[..before].last_mut() {
            part.end = part.end.min(used);
        }
    };
    elf.file.require(symbols.sh_offset, symbols.sh_size)?;
    elf.file.budget().spend(symbols.sh_size as usize)?;
    let count = symbols.sh_size as usize / Sym::size(elf.context.container);
    for symbol in elf.symbols_at(symbols.sh_offset)?.iter().take(count) {
        mark_used(symbol.st_name as u64);
    }
    for need in needed_versions(elf)? {
        mark_used(plain(need.library)?);
        mark_used(need.name);
    }
    for version in defined_versions(elf)? {
        mark_used(version.name);
    }
    for entry in &elf.dynamic {
        if names_library(entry) {
            mark_used(plain(entry.d_val)?);
        } else if matches!(entry.d_tag, DT_SONAME | DT_AUDIT | DT_DEPAUDIT | DT_CONFIG) {
            mark_used(entry.d_val);
        }
    }
    Ok(parts)
}
