//! The symbols that the loader looks up to relocate an ELF file.

use std::collections::HashMap;

use goblin::elf::dynamic::{
    DT_JMPREL, DT_PLTREL, DT_PLTRELSZ, DT_REL, DT_RELA, DT_RELACOUNT, DT_RELASZ, DT_RELCOUNT,
    DT_RELSZ, DT_SYMTAB,
};
use goblin::elf::header::{EM_386, EM_AARCH64, EM_X86_64};
use goblin::elf::reloc::{
    R_386_COPY, R_AARCH64_COPY, R_AARCH64_TLS_TPREL, R_X86_64_COPY, R_X86_64_TPOFF64, Reloc,
};
use goblin::elf::section_header::SHN_UNDEF;

use super::headers::Elf;
use crate::binary::error::Result;

/// The budget that each new symbol costs: memory here, and later a read from anywhere in the file.
const SYMBOL_COST: usize = 256;

/// Returns the index of each wanted symbol that a relocation refers to, and whether it has a copy relocation.
pub(crate) fn relocated_symbols(
    elf: &Elf,
    is_wanted: impl Fn(u32) -> bool,
) -> Result<HashMap<u32, bool>> {
    let copy = match elf.header.e_machine {
        EM_X86_64 => Some(R_X86_64_COPY),
        EM_AARCH64 => Some(R_AARCH64_COPY),
        EM_386 => Some(R_386_COPY),
        _ => None,
    };
    let mut symbols = HashMap::new();
    visit_all(elf, |relocation| {
        let known = symbols.len();
        if relocation.r_sym != 0 && is_wanted(relocation.r_sym as u32) {
            *symbols.entry(relocation.r_sym as u32).or_default() |= Some(relocation.r_type) == copy;
        }
        elf.file
            .budget()
            .spend(SYMBOL_COST * (symbols.len() - known))
    })?;
    Ok(symbols)
}

/// Whether a relocation needs one of the file's own thread-local variables to be in static TLS.
pub(crate) fn has_own_static_tls(elf: &Elf) -> Result<bool> {
    let fixed = match elf.header.e_machine {
        EM_X86_64 => R_X86_64_TPOFF64,
        EM_AARCH64 => R_AARCH64_TLS_TPREL,
        _ => return Ok(false),
    };
    let symbols = elf.symbols_at(elf.table(DT_SYMTAB)?.unwrap_or(0))?;
    let is_own = |index: usize| {
        index == 0
            || symbols
                .get(index)
                .is_some_and(|symbol| symbol.st_shndx != SHN_UNDEF as usize)
    };
    let mut is_found = false;
    visit_all(elf, |relocation| {
        is_found |= relocation.r_type == fixed && is_own(relocation.r_sym);
        Ok(())
    })?;
    Ok(is_found)
}

fn visit_all(elf: &Elf, mut visit: impl FnMut(Reloc) -> Result<()>) -> Result<()> {
    let plt_has_addends = elf.value(DT_PLTREL) == Some(DT_RELA);
    for (table, size, relative_count, has_addends) in [
        (DT_RELA, DT_RELASZ, elf.value(DT_RELACOUNT), true),
        (DT_REL, DT_RELSZ, elf.value(DT_RELCOUNT), false),
        (DT_JMPREL, DT_PLTRELSZ, None, plt_has_addends),
    ] {
        let stride = Reloc::size(has_addends, elf.context) as u64;
        // Relative relocations are skipped. They come first, refer to no symbol, and are the vast majority.
        let positions = relative_count.unwrap_or(0)..elf.value(size).unwrap_or(0) / stride;
        if positions.is_empty() {
            continue;
        }
        let Some(start) = elf.table(table)? else {
            continue;
        };
        elf.file.require(start, positions.end * stride)?;
        for position in positions {
            let offset = start + position * stride;
            visit(elf.file.parse(offset, (has_addends, elf.context))?)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};
    use crate::binary::mapped_file::MappedFile;

    #[test]
    fn relative_relocations_are_skipped_and_copies_are_marked() {
        for context in CONTEXTS {
            let mut forge = Forge::new(context);
            for (table, size, has_addends, entries) in [
                (
                    DT_RELA,
                    DT_RELASZ,
                    true,
                    [(9, 8), (1, R_X86_64_COPY), (0, 8)],
                ),
                (DT_JMPREL, DT_PLTRELSZ, false, [(1, 7), (2, 7), (2, 7)]),
            ] {
                forge.begin(table);
                forge.entry(size, 3 * Reloc::size(has_addends, context) as u64);
                for (r_sym, r_type) in entries {
                    let relocation = Reloc {
                        r_sym,
                        r_type,
                        ..Reloc::default()
                    };
                    forge.push(relocation, (has_addends, context));
                }
            }
            forge.entry(DT_RELACOUNT, 1);
            let mut elf = Elf::parse(MappedFile::holding(&forge.finish())).unwrap();
            elf.header.e_machine = EM_X86_64;
            let expected = HashMap::from([(1, true), (2, false)]);
            assert_eq!(relocated_symbols(&elf, |_| true), Ok(expected));
        }
    }
}
