//! The dynamic symbol table, matched by glibc's rules.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::rc::Rc;

use goblin::elf::dynamic::DT_VERSYM;
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF};
use goblin::elf::sym::{
    STB_GLOBAL, STB_LOCAL, STT_FUNC, STT_NOTYPE, STT_OBJECT, STV_DEFAULT, STV_PROTECTED, Sym,
    Symtab,
};
use goblin::elf::symver::{VER_NDX_GLOBAL, Versym};

use super::hash::HashTable;
use super::headers::Elf;
use super::relocations::relocated_symbols;
use super::versions::{defined_versions, needed_versions};
use crate::binary::description::Kind;
use crate::binary::error::Result;
use crate::binary::symbols::{Definition, Export, Import, Symbols, VersionNeed, gnu_hash};
use crate::paths;

/// The number of the first version after the base. glibc binds an unversioned reference to it, even if it is hidden.
const OLDEST_VERSION: u16 = 2;

pub(crate) struct DynamicSymbols {
    elf: Rc<Elf>,
    kind: Kind,
    symbols_offset: u64,
    strings_offset: u64,
    /// The file offset of the table that gives each symbol's version.
    versions_offset: Option<u64>,
    hash: HashTable,
    defined: Vec<Vec<u8>>,
    /// Maps a version's number to its position in `defined`.
    defined_by_number: HashMap<u16, usize>,
    needed: Vec<VersionNeed>,
    /// Maps a version's number to its position in `needed`.
    needed_by_number: HashMap<u16, usize>,
}

impl DynamicSymbols {
    pub fn read(elf: Rc<Elf>, kind: Kind, symbols_offset: u64) -> Result<Self> {
        let (strings_offset, versions_offset) = (elf.strings_offset()?, elf.table(DT_VERSYM)?);
        let hash = HashTable::read(&elf)?;
        let (mut defined, mut defined_by_number) = (Vec::new(), HashMap::new());
        for version in defined_versions(&elf)? {
            defined_by_number.extend(version.number.map(|number| (number, defined.len())));
            defined.push(elf.text(version.name)?.to_vec());
        }
        let (mut needed, mut needed_by_number) = (Vec::new(), HashMap::new());
        for version in needed_versions(&elf)? {
            needed_by_number.insert(version.number, needed.len());
            needed.push(VersionNeed {
                library: paths::name_from_bytes(elf.text(version.library)?),
                version: elf.text(version.name)?.to_vec(),
                weak: version.weak,
            });
        }
        Ok(Self {
            elf,
            kind,
            symbols_offset,
            strings_offset,
            versions_offset,
            hash,
            defined,
            defined_by_number,
            needed,
            needed_by_number,
        })
    }

    fn table(&self) -> Result<Symtab<'_>> {
        self.elf.symbols_at(self.symbols_offset)
    }

    fn symbol(&self, table: &Symtab, index: u32) -> Result<Sym> {
        let file = &self.elf.file;
        file.budget().spend(size_of::<Sym>())?;
        table.get(index as usize).ok_or_else(|| file.cut_short())
    }

    fn name_offset(&self, symbol: &Sym) -> u64 {
        self.strings_offset + symbol.st_name as u64
    }

    fn name(&self, symbol: &Sym) -> Result<Vec<u8>> {
        Ok(self.elf.file.c_string(self.name_offset(symbol))?.to_vec())
    }

    /// Compares a symbol's name in place, which avoids a search for the end of the name.
    fn has_name(&self, symbol: &Sym, name: &[u8]) -> Result<bool> {
        self.elf.file.budget().spend(128 + name.len())?;
        let text = self.elf.file.rest(self.name_offset(symbol))?;
        match text.get(name.len()) {
            Some(0) => Ok(text.starts_with(name)),
            _ => Ok(false),
        }
    }

    fn version_of(&self, index: u32) -> Result<Versym> {
        let vs_val = match self.versions_offset {
            Some(table) => {
                let offset = table + 2 * u64::from(index);
                self.elf.file.parse(offset, self.elf.context.le)?
            }
            None => VER_NDX_GLOBAL,
        };
        Ok(Versym { vs_val })
    }

    fn version_matches(&self, offered: &Versym, import: &Import) -> bool {
        let Some(wanted) = &import.version else {
            return offered.version() <= OLDEST_VERSION || !offered.is_hidden();
        };
        match self.defined_by_number.get(&offered.version()) {
            Some(&position) => self.defined[position] == **wanted,
            None => !offered.is_hidden(),
        }
    }

    /// Returns the index of the symbol that the loader would bind `import` to.
    fn definition(&self, table: &Symtab, import: &Import) -> Result<Option<u32>> {
        self.hash.search(&self.elf, import, &mut |index| {
            let symbol = self.symbol(table, index)?;
            Ok(is_exported(&symbol)
                && self.has_name(&symbol, &import.name)?
                && self.version_matches(&self.version_of(index)?, import))
        })
    }

    /// Returns the imports among `candidates`. Each candidate is a symbol's index, and whether it has a
    /// copy relocation.
    fn imports_among(
        &self,
        candidates: impl IntoIterator<Item = (u32, bool)>,
        is_complete: &dyn Fn(&VersionNeed) -> bool,
    ) -> Result<Vec<Import>> {
        let (file, table) = (&self.elf.file, self.table()?);
        let complete: Vec<bool> = self.needed.iter().map(is_complete).collect();
        let mut entries = Vec::new();
        for (index, is_copied) in candidates {
            let symbol = self.symbol(&table, index)?;
            if symbol.st_bind() == STB_GLOBAL && (is_copied || is_undefined(&symbol)) {
                file.budget().spend(4 * size_of::<Import>())?;
                let number = self.version_of(index)?.version();
                let need = self.needed_by_number.get(&number).copied();
                if !need.is_some_and(|need| complete[need]) {
                    entries.push((self.name_offset(&symbol), index, need));
                }
            }
        }
        // Sorting by name offset gives the order of the linker's input, whatever the style of hash table.
        // The index orders the versions of one name, since the candidates may come in any order.
        entries.sort_unstable();
        let share = |need: &VersionNeed| -> (Rc<OsStr>, Rc<[u8]>) {
            (Rc::from(&*need.library), Rc::from(&*need.version))
        };
        let needs: Vec<_> = self.needed.iter().map(share).collect();
        let mut imports = Vec::with_capacity(entries.len());
        for (name_offset, index, need) in entries {
            let (library, version) = need.map(|need| needs[need].clone()).unzip();
            file.budget()
                .spend(library.as_ref().map_or(0, |library| library.len()))?;
            imports.push(Import {
                library,
                version,
                index,
                ..Import::named(file.c_string(name_offset)?.to_vec())
            });
        }
        Ok(imports)
    }
}

fn is_undefined(symbol: &Sym) -> bool {
    symbol.st_shndx == SHN_UNDEF as usize
}

fn is_exported(symbol: &Sym) -> bool {
    // `st_visibility` keeps a third bit, which glibc ignores.
    let is_visible = matches!(symbol.st_other & 3, STV_DEFAULT | STV_PROTECTED);
    is_visible && !is_undefined(symbol) && symbol.st_bind() != STB_LOCAL
}

fn is_strong_export(symbol: &Sym) -> bool {
    symbol.st_bind() == STB_GLOBAL && symbol.st_shndx != SHN_ABS as usize && is_exported(symbol)
}

impl Symbols for DynamicSymbols {
    fn imports(&self, is_complete: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>> {
        match self.hash.undefined_range() {
            // An executable hashes some of its imports too, so only its relocations list them all.
            Some(range) if self.kind == Kind::Library => {
                self.imports_among(range.map(|index| (index, false)), is_complete)
            }
            _ => self.imports_among(relocated_symbols(&self.elf, |_| true)?, is_complete),
        }
    }

    fn exported_among(&self, imports: &[Import]) -> Result<Vec<usize>> {
        let (table, mut positions) = (self.table()?, Vec::new());
        for position in self.hash.filter_candidates(&self.elf, imports)? {
            if self.definition(&table, &imports[position])?.is_some() {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    fn export(&self, import: &Import) -> Result<Option<Export>> {
        let table = self.table()?;
        let Some(index) = self.definition(&table, import)? else {
            return Ok(None);
        };
        let offset = self.elf.offset_of(self.symbol(&table, index)?.st_value);
        Ok(Some(offset.map_or(Export::Defined, Export::At)))
    }

    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>> {
        let (table, mut functions, mut objects) = (self.table()?, Vec::new(), Vec::new());
        for index in self.hash.defined_range(&self.elf)? {
            let symbol = self.symbol(&table, index)?;
            if !is_strong_export(&symbol) || self.version_of(index)?.is_hidden() {
                continue;
            }
            match symbol.st_type() {
                STT_FUNC => functions.push(self.name(&symbol)?),
                STT_OBJECT if objects.len() < limit => objects.push(self.name(&symbol)?),
                _ => {}
            }
            if functions.len() == limit {
                break;
            }
        }
        // Every binary has its own start-up functions, so a reference would bind to those.
        let is_usable = |name: &Vec<u8>| !matches!(name.as_slice(), b"_init" | b"_fini" | b"main");
        let names = functions.into_iter().chain(objects);
        Ok(names.filter(is_usable).take(limit).collect())
    }

    fn retain_used(&self, imports: &mut Vec<Import>) -> Result<()> {
        let indices: HashSet<u32> = imports.iter().map(|import| import.index).collect();
        let relocated = relocated_symbols(&self.elf, |index| indices.contains(&index))?;
        imports.retain(|import| relocated.contains_key(&import.index));
        Ok(())
    }

    fn definitions(&self, is_wanted: &dyn Fn(u32) -> bool) -> Result<Vec<Definition>> {
        let (table, mut definitions) = (self.table()?, Vec::new());
        for index in self.hash.defined_range(&self.elf)? {
            let hash = match self.hash.stored_hash(&self.elf, index)? {
                Some(hash) => hash,
                None => gnu_hash(&self.name(&self.symbol(&table, index)?)?) | 1,
            };
            if is_wanted(hash) {
                let symbol = self.symbol(&table, index)?;
                if is_strong_export(&symbol) && symbol.st_type() != STT_NOTYPE {
                    definitions.push(Definition { hash, index });
                }
            }
        }
        if self.kind == Kind::Executable && !definitions.is_empty() {
            let relocated = relocated_symbols(&self.elf, |_| true)?;
            definitions.retain(|definition| relocated.get(&definition.index) != Some(&true));
        }
        Ok(definitions)
    }

    fn name_of(&self, definition: Definition) -> Result<Vec<u8>> {
        self.name(&self.symbol(&self.table()?, definition.index)?)
    }

    fn references(&self, names: &BTreeSet<Vec<u8>>) -> Result<Vec<Import>> {
        let (table, mut references) = (self.table()?, self.imports(&|_| false)?);
        references.retain(|import| names.contains(&import.name));
        for name in names {
            let import = Import::named(name.clone());
            if let Some(index) = self.definition(&table, &import)? {
                let position = self
                    .defined_by_number
                    .get(&self.version_of(index)?.version());
                let version = position.map(|&position| Rc::from(&*self.defined[position]));
                references.push(Import {
                    index,
                    version,
                    ..import
                });
            }
        }
        if !references.is_empty() {
            self.retain_used(&mut references)?;
        }
        Ok(references)
    }

    fn version_needs(&self) -> Vec<VersionNeed> {
        self.needed.clone()
    }

    fn versions(&self) -> &[Vec<u8>] {
        &self.defined
    }

    fn has_version_table(&self) -> bool {
        self.versions_offset.is_some()
    }
}

#[cfg(test)]
mod tests {
    use goblin::container::Ctx;
    use goblin::elf::dynamic::{DT_HASH, DT_SYMTAB, DT_VERDEF, DT_VERNEED};
    use goblin::elf::sym::{STB_WEAK, STV_HIDDEN};
    use goblin::elf::symver::VERSYM_HIDDEN;

    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};
    use crate::binary::mapped_file::MappedFile;

    /// Builds a library that defines the versions V2 and V3, and needs V4 from libc.
    fn library(context: Ctx) -> DynamicSymbols {
        let symbols = [
            ("", STB_LOCAL, STV_DEFAULT, 0, 0),
            ("imported", STB_GLOBAL, STV_DEFAULT, 0, 1),
            ("of_libc", STB_GLOBAL, STV_DEFAULT, 0, 4),
            ("optional", STB_WEAK, STV_DEFAULT, 0, 1),
            ("private", STB_GLOBAL, STV_HIDDEN, 1, 1),
            ("plain", STB_GLOBAL, STV_PROTECTED, 1, 1),
            ("oldest", STB_GLOBAL, STV_DEFAULT, 1, 2 | VERSYM_HIDDEN),
            ("retired", STB_GLOBAL, STV_DEFAULT, 1, 3 | VERSYM_HIDDEN),
            ("current", STB_GLOBAL, STV_DEFAULT, 1, 3),
        ];
        let mut forge = Forge::new(context);
        forge.begin(DT_SYMTAB);
        for (name, binding, st_other, st_shndx, _) in symbols {
            let symbol = Sym {
                st_name: forge.string(name.as_bytes()) as usize,
                st_info: binding << 4 | STT_FUNC,
                st_other,
                st_shndx,
                ..Sym::default()
            };
            forge.push(symbol, context);
        }
        forge.begin(DT_VERSYM);
        forge.halves(&symbols.map(|(.., version)| version));
        // All the symbols are in one chain.
        forge.begin(DT_HASH);
        forge.words(&[1, 9, 8, 0, 0, 1, 2, 3, 4, 5, 6, 7]);
        let [v2, v3, v4, libc] = ["V2", "V3", "V4", "libc"].map(|s| forge.string(s.as_bytes()));
        forge.begin(DT_VERDEF);
        for (number, name, to_next) in [(2, v2, 28), (3, v3, 0)] {
            forge.halves(&[1, 0, number, 1]);
            forge.words(&[0, 20, to_next, name, 0]);
        }
        forge.begin(DT_VERNEED);
        forge.words(&[0, libc, 16, 0, 0]);
        forge.halves(&[0, 4]);
        forge.words(&[v4, 0]);
        symbols_of(forge)
    }

    fn symbols_of(forge: Forge) -> DynamicSymbols {
        let elf = Elf::parse(MappedFile::holding(&forge.finish())).unwrap();
        let offset = elf.table(DT_SYMTAB).unwrap().unwrap();
        DynamicSymbols::read(Rc::new(elf), Kind::Library, offset).unwrap()
    }

    #[test]
    fn names_and_versions_match_as_in_glibc() {
        for symbols in CONTEXTS.map(library) {
            for (name, version, expected) in [
                ("imported", None, false),
                ("private", None, false),
                ("plai", None, false),
                ("plain", None, true),
                ("plain", Some("V9"), true),
                ("oldest", None, true),
                ("retired", None, false),
                ("retired", Some("V3"), true),
                ("current", None, true),
                ("current", Some("V2"), false),
            ] {
                let import = Import {
                    version: version.map(|version| version.as_bytes().into()),
                    ..Import::named(name.into())
                };
                let alone = symbols.export(&import).unwrap().is_some();
                let in_a_list = symbols.exported_among(&[import]).unwrap() == [0];
                assert_eq!([alone, in_a_list], [expected; 2], "{name} {version:?}");
            }
        }
    }

    #[test]
    fn imports_leave_out_weak_symbols_and_complete_versions() {
        for symbols in CONTEXTS.map(library) {
            let [plain, versioned] = &symbols.imports(&|_| false).unwrap()[..] else {
                panic!("not two imports");
            };
            assert!(plain.name == b"imported" && plain.library.is_none());
            assert_eq!(versioned.version.as_deref(), Some(&b"V4"[..]));
            assert_eq!(versioned.library.as_deref(), Some("libc".as_ref()));
            assert_eq!(symbols.imports(&|_| true).unwrap().len(), 1);
        }
    }

    #[test]
    fn imports_that_share_a_name_come_in_the_order_of_the_table() {
        let mut forge = Forge::new(CONTEXTS[0]);
        let symbol = Sym {
            st_name: forge.string(b"twice") as usize,
            st_info: STB_GLOBAL << 4,
            ..Sym::default()
        };
        forge.begin(DT_SYMTAB);
        for _ in 0..3 {
            forge.push(symbol, CONTEXTS[0]);
        }
        let imports = symbols_of(forge).imports_among([(2, false), (1, false)], &|_| false);
        let indices = Vec::from_iter(imports.unwrap().iter().map(|import| import.index));
        assert_eq!(indices, [1, 2]);
    }

    #[test]
    fn anchors_are_what_a_new_link_can_name() {
        let anchors = library(CONTEXTS[0]).anchors(9).unwrap();
        assert_eq!(anchors, [&b"plain"[..], b"current"]);
    }
}
