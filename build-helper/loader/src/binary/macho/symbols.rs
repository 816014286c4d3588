//! The imports and exports of one slice.

use std::rc::Rc;

use goblin::mach::load_command::{
    DyldInfoCommand, DysymtabCommand, LC_DYLD_EXPORTS_TRIE, LC_DYLD_INFO, LC_DYLD_INFO_ONLY,
    LC_DYSYMTAB, LC_SYMTAB, LinkeditDataCommand, SymtabCommand,
};
use goblin::mach::symbols::{N_WEAK_DEF, N_WEAK_REF, Nlist64, SIZEOF_NLIST_64};
use scroll::LE;

use super::command::Command;
use super::slice::Slice;
use super::trie;
use crate::binary::error::Result;
use crate::binary::linkage::Need;
use crate::binary::mapped_file::MappedFile;
use crate::binary::symbols::{Export, Import, SymbolLists, Symbols, VersionNeed};

/// How many exports to read from the symbol table when there is an export trie. They then serve only as anchors.
const ANCHOR_CANDIDATES: u32 = 4096;
/// On an import, the `N_WEAK_DEF` bit says that the definition was weak, so another definition may replace it.
const N_REF_TO_WEAK: u16 = N_WEAK_DEF;
/// The highest ordinal that refers to a library. Others mean a flat lookup, which anything in the process may satisfy.
const LAST_LIBRARY_ORDINAL: usize = 0xfd;

pub(crate) struct SliceSymbols {
    file: Rc<MappedFile>,
    listed: SymbolLists,
    /// The offset and size of the export trie, which dyld itself consults. Stripping the symbols does not remove it.
    trie: Option<(u64, usize)>,
}

impl SliceSymbols {
    pub fn read(file: Rc<MappedFile>, slice: &Slice, needs: &[Need]) -> Result<Self> {
        let commands = slice.commands(&file)?;
        let table = first(&commands, LC_SYMTAB).map(Command::fields);
        let groups = first(&commands, LC_DYSYMTAB).map(Command::fields);
        let (table, groups) = (table.transpose()?, groups.transpose()?);
        let mut trie = None;
        if let Some((offset, size @ 1..)) = trie_location(&commands)? {
            let offset = slice.offset(offset);
            trie = Some((offset, file.bytes(offset, size.into())?.len()));
        }
        let mut listed = SymbolLists::default();
        if let (Some(table), Some(groups)) = (table, groups) {
            let table = SymbolTable {
                file: &file,
                slice,
                table,
                groups,
            };
            table.read_exports(trie.map_or(u32::MAX, |_| ANCHOR_CANDIDATES), &mut listed)?;
            listed.imports = table.imports(needs)?;
        }
        Ok(Self { file, listed, trie })
    }
}

fn first<'a>(commands: &[Command<'a>], kind: u32) -> Option<Command<'a>> {
    let command = commands.iter().find(|command| command.kind == kind);
    command.copied()
}

/// Returns the export trie's offset in the slice, and its size.
fn trie_location(commands: &[Command]) -> Result<Option<(u32, u32)>> {
    let first = |kind| first(commands, kind);
    if let Some(command) = first(LC_DYLD_EXPORTS_TRIE) {
        let trie: LinkeditDataCommand = command.fields()?;
        Ok(Some((trie.dataoff, trie.datasize)))
    } else if let Some(command) = first(LC_DYLD_INFO_ONLY).or(first(LC_DYLD_INFO)) {
        let info: DyldInfoCommand = command.fields()?;
        Ok(Some((info.export_off, info.export_size)))
    } else {
        Ok(None)
    }
}

/// A slice's symbol table. goblin's `Symbols` is not used, because it accepts only UTF-8 and does not
/// limit a name's length.
struct SymbolTable<'a> {
    file: &'a MappedFile,
    slice: &'a Slice,
    table: SymtabCommand,
    groups: DysymtabCommand,
}

impl SymbolTable<'_> {
    /// Returns the name and flags of symbol `index` in the group that starts at `first`.
    fn symbol(&self, first: u32, index: u32) -> Result<(Vec<u8>, u16)> {
        let distance = (u64::from(first) + u64::from(index)) * SIZEOF_NLIST_64 as u64;
        let offset = self.slice.offset(self.table.symoff) + distance;
        let entry: Nlist64 = self.file.parse(offset, LE)?;
        let strings = self.slice.offset(self.table.stroff);
        let name = self.file.c_string(strings + u64::from(entry.n_strx))?;
        // The work budget pays for two records, since the caller copies each symbol into a list of its own.
        let cost = 2 * size_of::<Import>() + name.len();
        self.file.budget().spend(cost)?;
        Ok((name.to_vec(), entry.n_desc))
    }

    fn read_exports(&self, limit: u32, listed: &mut SymbolLists) -> Result<()> {
        for index in 0..self.groups.nextdefsym.min(limit) {
            let (name, flags) = self.symbol(self.groups.iextdefsym, index)?;
            if flags & N_WEAK_DEF == 0 {
                listed.anchors.push(name.clone());
            }
            listed.exports.insert(name, Export::Defined);
        }
        Ok(())
    }

    fn imports(&self, needs: &[Need]) -> Result<Vec<Import>> {
        let mut imports = Vec::new();
        for index in 0..self.groups.nundefsym {
            let (name, flags) = self.symbol(self.groups.iundefsym, index)?;
            if let ordinal @ 1..=LAST_LIBRARY_ORDINAL = usize::from(flags >> 8)
                && let Some(need) = needs.get(ordinal - 1)
                && flags & (N_WEAK_REF | N_REF_TO_WEAK) == 0
            {
                self.file.budget().spend(2 * need.name.len())?;
                imports.push(Import::from_library(name, &need.name));
            }
        }
        Ok(imports)
    }
}

impl Symbols for SliceSymbols {
    fn imports(&self, is_complete: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>> {
        self.listed.imports(is_complete)
    }

    fn export(&self, import: &Import) -> Result<Option<Export>> {
        let Some((offset, size)) = self.trie else {
            return self.listed.export(import);
        };
        let trie = &self.file.rest(offset)?[..size];
        let is_exported = trie::contains(trie, &import.name, self.file.budget())?;
        Ok(is_exported.then_some(Export::Defined))
    }

    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>> {
        self.listed.anchors(limit)
    }
}

#[cfg(test)]
mod tests {
    use goblin::mach::header::MH_MAGIC_64;

    use super::*;
    use crate::binary::error::Error;
    use crate::binary::linkage::NeedKind;
    use crate::binary::testing::words;

    /// Builds a library that defines `a` and the weak `b`, and imports `c` to `f`. Only `c` must come
    /// from a named library.
    fn library(trie: &[u8]) -> SliceSymbols {
        let flags = [0, N_WEAK_DEF, 0x100, 0x100 | N_WEAK_REF, 0xfe00, 0x200];
        let entry = |(flags, index): (u16, u32)| words(&[2 * index, u32::from(flags) << 16, 0, 0]);
        let bytes = [
            &words(&[MH_MAGIC_64, 0, 0, 0, 3, 120, 0, 0])[..],
            &words(&[LC_SYMTAB, 24, 152, 6, 248, 12]),
            &words(&[LC_DYSYMTAB, 80, 0, 0, 0, 2, 2, 4]),
            &[0; 48],
            &words(&[LC_DYLD_EXPORTS_TRIE, 16, 260, trie.len() as u32]),
            &flags
                .into_iter()
                .zip(0..)
                .flat_map(entry)
                .collect::<Vec<_>>(),
            b"a\0b\0c\0d\0e\0f\0",
            trie,
        ];
        let file = Rc::new(MappedFile::holding(&bytes.concat()));
        let need = Need {
            name: "libc10.dylib".into(),
            kind: NeedKind::Required,
        };
        let slice = Slice::all(&file).unwrap()[0];
        SliceSymbols::read(file, &slice, &[need]).unwrap()
    }

    #[test]
    fn weak_symbols_are_neither_imports_nor_anchors() {
        let symbols = library(&[]);
        let imports = symbols.imports(&|_| false).unwrap();
        assert!(imports.iter().map(|import| &import.name).eq([b"c"]));
        assert_eq!(symbols.anchors(9).unwrap(), [b"a"]);
    }

    #[test]
    fn the_trie_overrules_the_symbol_table() {
        let names = ["a", "b", "c", "z"].map(|name| Import::named(name.into()));
        let exported = |trie| library(trie).exported_among(&names);
        assert_eq!(exported(&[]), Ok(vec![0, 1]));
        assert_eq!(exported(b"\0\x01z\0\x05\x01\0\0"), Ok(vec![3]));
        assert_eq!(exported(b"\0"), Err(Error::Damaged("a bad export trie")));
    }
}
