//! The dynamic symbol table, matched by glibc's rules.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::rc::Rc;

use object::{Endian, elf};

use super::hash::{HashTable, Shortlist};
use super::versions::Versions;
use super::{Elf, Record, Symbol};
use crate::binary::symbols::one_by_one;
use crate::binary::{Export, Import, Kind, Result, Symbols, VersionNeed};

const HIDDEN: u16 = 0x8000;
/// Holds nearly every C++ name. Longer ones are read a second time.
const USUAL_NAME: usize = 512;

pub struct Table {
    file: Rc<Elf>,
    symbols: u64,
    strings: u64,
    version_indices: Option<u64>,
    hash: HashTable,
    versions: Versions,
}

impl Table {
    pub fn new(file: Rc<Elf>, symbols: u64) -> Result<Self> {
        let (strings, version_indices) = (file.strings()?, file.table(elf::DT_VERSYM)?);
        let (hash, versions) = (HashTable::read(&file)?, Versions::read(&file)?);
        Ok(Self {
            file,
            symbols,
            strings,
            version_indices,
            hash,
            versions,
        })
    }

    fn symbol(&self, index: u32) -> Result<Symbol> {
        self.file.record(self.symbols, index.into())
    }

    fn name(&self, symbol: &Symbol) -> Result<Vec<u8>> {
        self.file.source.c_string(self.name_offset(symbol))
    }

    fn name_offset(&self, symbol: &Symbol) -> u64 {
        self.strings + symbol.name
    }

    fn version_index(&self, index: u32) -> Result<u16> {
        let Some(table) = self.version_indices else {
            return Ok(1);
        };
        Ok(self
            .file
            .class
            .endian
            .read_u16(self.file.source.entry(table, index.into())?))
    }

    fn is_exported(&self, symbol: &Symbol) -> bool {
        let visible = matches!(
            symbol.other.visibility(),
            elf::STV_DEFAULT | elf::STV_PROTECTED
        );
        visible && symbol.section != elf::SHN_UNDEF && symbol.info.st_bind() != elf::STB_LOCAL
    }

    fn version_matches(&self, entry: u16, import: &Import) -> bool {
        let (number, hidden) = (entry & !HIDDEN, entry & HIDDEN != 0);
        match (&import.version, self.versions.defined_by_index.get(&number)) {
            (Some(wanted), Some(&position)) => self.versions.defined[position] == **wanted,
            (Some(_), None) => !hidden,
            (None, _) => number < 3 || !hidden,
        }
    }

    /// The symbols that relocations name, each with whether it is copied into this file.
    fn relocated(&self) -> Result<BTreeMap<u32, bool>> {
        let file = &*self.file;
        let copy = match file.header.machine {
            elf::EM_X86_64 => Some(elf::R_X86_64_COPY),
            elf::EM_AARCH64 => Some(elf::R_AARCH64_COPY),
            elf::EM_386 => Some(elf::R_386_COPY),
            _ => None,
        };
        let plt_has_addends = file.value(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        let (mut found, kind_bits) = (BTreeMap::new(), if file.class.is_64 { 32 } else { 8 });
        for (table, size, relative, has_addends) in [
            (
                elf::DT_RELA,
                elf::DT_RELASZ,
                file.value(elf::DT_RELACOUNT),
                true,
            ),
            (
                elf::DT_REL,
                elf::DT_RELSZ,
                file.value(elf::DT_RELCOUNT),
                false,
            ),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ, None, plt_has_addends),
        ] {
            // An address, a word with the symbol and the kind, and maybe an addend.
            let stride = (2 + u64::from(has_addends)) * file.class.word_size() as u64;
            // Relative relocations come first, name no symbol, and are nearly all there are.
            let (first, count) = (
                relative.unwrap_or(0),
                file.value(size).unwrap_or(0) / stride,
            );
            if first >= count {
                continue;
            }
            let Some(offset) = file.table(table)? else {
                continue;
            };
            file.source.require(offset, count * stride)?;
            for position in first..count {
                let info: u64 = file.record(offset + position * stride, 1)?;
                let kind = elf::RelocationType((info & ((1 << kind_bits) - 1)) as u32);
                *found.entry((info >> kind_bits) as u32).or_default() |= Some(kind) == copy;
            }
        }
        found.remove(&0);
        Ok(found)
    }

    /// The imports among `symbols`, which are indices with whether the symbol is copied into this file.
    fn imports_among(
        &self,
        symbols: impl IntoIterator<Item = (u32, bool)>,
        is_whole: &dyn Fn(&VersionNeed) -> bool,
    ) -> Result<Vec<Import>> {
        let (source, mut names) = (&self.file.source, Vec::new());
        for (index, copied) in symbols {
            let symbol = self.symbol(index)?;
            if symbol.info.st_bind() == elf::STB_GLOBAL
                && (copied || symbol.section == elf::SHN_UNDEF)
            {
                source.budget().spend(4 * size_of::<Import>())?;
                let offset = self.name_offset(&symbol);
                names.push((offset, (offset, index, None)));
            }
        }
        // One table after the other, or their pages could keep evicting each other.
        for (_, (_, index, need)) in &mut names {
            *need = self
                .versions
                .needed_by_index
                .get(&(self.version_index(*index)? & !HIDDEN))
                .copied();
        }
        let whole: Vec<bool> = self.versions.needed.iter().map(is_whole).collect();
        names.retain(|(_, (_, _, need))| !need.is_some_and(|need| whole[need]));
        let share = |need: &VersionNeed| {
            (
                Rc::<OsStr>::from(&*need.library),
                Rc::<[u8]>::from(&*need.version),
            )
        };
        let needs: Vec<_> = self.versions.needed.iter().map(share).collect();
        let mut imports = Vec::with_capacity(names.len());
        source.gather(names, USUAL_NAME, |(offset, index, need), bytes| {
            let whole = CStr::from_bytes_until_nul(bytes).map(|name| name.to_bytes().to_vec());
            let name = whole.or_else(|_| source.c_string(offset))?;
            let (library, version) = need.map(|need| needs[need].clone()).unzip();
            source
                .budget()
                .spend(name.len() + library.as_ref().map_or(0, |library| library.len()))?;
            imports.push(Import {
                library,
                version,
                index,
                ..Import::named(name)
            });
            Ok(())
        })?;
        Ok(imports)
    }
}

impl Symbols for Table {
    fn imports(&self, is_whole: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>> {
        match self
            .hash
            .undefined_range()
            .filter(|_| self.file.kind() == Kind::Library)
        {
            Some(range) => self.imports_among(range.map(|index| (index, false)), is_whole),
            None => self.imports_among(self.relocated()?, is_whole),
        }
    }

    /// Confirms the likely symbols one table at a time. An import whose symbol fails a test may
    /// still match a later one, such as another version, and gets the full search.
    fn exported_among(&self, imports: &[Import]) -> Result<Vec<usize>> {
        let (source, endian) = (&self.file.source, self.file.class.endian);
        let Shortlist {
            mut likely,
            mut unknown,
        } = self.hash.shortlist(&self.file, imports)?;
        if likely.is_empty() && unknown.is_empty() {
            return Ok(Vec::new());
        }
        let places = |table: u64, size: usize, likely: Vec<(usize, u32)>| {
            likely
                .into_iter()
                .map(|entry| (table + u64::from(entry.1) * size as u64, entry))
                .collect()
        };
        if let Some(table) = self.version_indices {
            source.gather(
                places(table, 2, std::mem::take(&mut likely)),
                2,
                |(position, index), bytes| {
                    match bytes.first_chunk().map(|&entry| endian.read_u16(entry)) {
                        Some(entry) if self.version_matches(entry, &imports[position]) => {
                            likely.push((position, index))
                        }
                        _ => unknown.push(position),
                    }
                    Ok(())
                },
            )?;
        }
        let (size, mut names, mut found) = (Symbol::size(self.file.class), Vec::new(), Vec::new());
        source.gather(
            places(self.symbols, size, likely),
            size,
            |(position, _), bytes| {
                match Symbol::decode(bytes, self.file.class) {
                    Some(symbol) if self.is_exported(&symbol) => {
                        names.push((self.name_offset(&symbol), position))
                    }
                    _ => unknown.push(position),
                }
                Ok(())
            },
        )?;
        source.gather(names, USUAL_NAME, |position, bytes| {
            match bytes.strip_prefix(imports[position].name.as_slice()) {
                Some([0, ..]) => found.push(position),
                _ => unknown.push(position),
            }
            Ok(())
        })?;
        found.extend(one_by_one(self, imports, unknown)?);
        Ok(found)
    }

    fn export(&self, import: &Import) -> Result<Option<Export>> {
        self.hash.search(&self.file, import, |index| {
            let symbol = self.symbol(index)?;
            let matches = self.is_exported(&symbol)
                && self.name(&symbol)? == import.name
                && self.version_matches(self.version_index(index)?, import);
            let offset = || self.file.offset_of(symbol.address);
            Ok(matches.then(|| offset().map_or(Export::Defined, Export::At)))
        })
    }

    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>> {
        let (mut functions, mut objects) = (Vec::new(), Vec::new());
        for index in self.hash.defined_range(&self.file)? {
            let symbol = self.symbol(index)?;
            let strong = symbol.info.st_bind() == elf::STB_GLOBAL && symbol.section != elf::SHN_ABS;
            if !strong || !self.is_exported(&symbol) || self.version_index(index)? & HIDDEN != 0 {
                continue;
            }
            match symbol.info.st_type() {
                elf::STT_FUNC => functions.push(self.name(&symbol)?),
                elf::STT_OBJECT if objects.len() < limit => objects.push(self.name(&symbol)?),
                _ => {}
            }
            if functions.len() == limit {
                break;
            }
        }
        // Every binary has its own start-up functions, so a reference would bind to those.
        let usable = |name: &Vec<u8>| !matches!(name.as_slice(), b"_init" | b"_fini" | b"main");
        Ok(functions
            .into_iter()
            .chain(objects)
            .filter(usable)
            .take(limit)
            .collect())
    }

    fn retain_used(&self, imports: &mut Vec<Import>) -> Result<()> {
        let relocated = self.relocated()?;
        imports.retain(|import| relocated.contains_key(&import.index));
        Ok(())
    }

    fn version_needs(&self) -> Vec<VersionNeed> {
        self.versions.needed.clone()
    }

    fn versions(&self) -> &[Vec<u8>] {
        &self.versions.defined
    }

    fn has_version_table(&self) -> bool {
        self.version_indices.is_some()
    }
}
