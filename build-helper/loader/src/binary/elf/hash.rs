//! The GNU and System V hash tables, which find a symbol without reading the others.
//!
//! goblin has no lookup in the System V table, and only an `unsafe` one in the GNU table.

use std::ops::Range;

use goblin::container::Endian;
use goblin::elf::dynamic::{DT_GNU_HASH, DT_HASH};

use super::headers::Elf;
use crate::binary::error::{Error, Result};
use crate::binary::symbols::Import;

pub(crate) enum HashTable {
    Gnu(Gnu),
    SystemV(SystemV),
    Absent,
}

/// A callback that receives the index of each symbol that may have the wanted name. It returns true to end the search.
type Accept<'a> = &'a mut dyn FnMut(u32) -> Result<bool>;

impl HashTable {
    pub fn read(elf: &Elf) -> Result<Self> {
        if let Some(offset) = elf.table(DT_GNU_HASH)? {
            Gnu::read(elf, offset).map(Self::Gnu)
        } else if let Some(offset) = elf.table(DT_HASH)? {
            SystemV::read(elf, offset).map(Self::SystemV)
        } else {
            Ok(Self::Absent)
        }
    }

    /// Returns the positions of the imports that this table may contain.
    pub(crate) fn filter_candidates(&self, elf: &Elf, imports: &[Import]) -> Result<Vec<usize>> {
        match self {
            Self::Gnu(table) => table.filter_candidates(elf, imports),
            Self::SystemV(_) => Ok((0..imports.len()).collect()),
            Self::Absent => Ok(Vec::new()),
        }
    }

    /// Returns the index of the first symbol that may have the import's name, and that `accept` accepts.
    pub fn search(&self, elf: &Elf, import: &Import, accept: Accept) -> Result<Option<u32>> {
        match self {
            Self::Gnu(table) => table.search(elf, import.gnu_hash, accept),
            Self::SystemV(table) => table.search(elf, &import.name, accept),
            Self::Absent => Ok(None),
        }
    }

    /// Returns a range of indices that includes every undefined symbol of a library, if the table reveals one.
    pub(crate) fn undefined_range(&self) -> Option<Range<u32>> {
        match self {
            // GNU ld writes 1 here for a library that exports nothing, whatever it imports.
            Self::Gnu(table) if table.first_hashed > 1 => Some(1..table.first_hashed),
            Self::SystemV(table) => Some(1..table.symbol_count),
            _ => None,
        }
    }

    /// Returns the hash of the symbol at `index` with its lowest bit set, if the table stores hashes.
    pub(crate) fn stored_hash(&self, elf: &Elf, index: u32) -> Result<Option<u32>> {
        match self {
            Self::Gnu(table) => Ok(Some(
                word(elf, table.chains, index - table.first_hashed)? | 1,
            )),
            _ => Ok(None),
        }
    }

    /// Returns a range of indices that includes every defined symbol.
    pub(crate) fn defined_range(&self, elf: &Elf) -> Result<Range<u32>> {
        match self {
            Self::Gnu(table) => table.hashed_range(elf),
            Self::SystemV(table) => Ok(1..table.symbol_count),
            Self::Absent => Ok(0..0),
        }
    }
}

/// A GNU hash table. A chain is a run of consecutive symbols. Each symbol has a word with its hash,
/// whose lowest bit marks the end of the chain.
pub(crate) struct Gnu {
    bucket_count: u32,
    first_hashed: u32,
    /// The file offset of the Bloom filter, which rules out most absent names.
    filter: u64,
    filter_words: u32,
    filter_shift: u32,
    buckets: u64,
    chains: u64,
}

impl Gnu {
    fn read(elf: &Elf, offset: u64) -> Result<Self> {
        let field = |index| word(elf, offset, index);
        let (bucket_count, first_hashed) = (field(0)?, field(1)?);
        let (filter, filter_words, filter_shift) = (offset + 16, field(2)?, field(3)?);
        if bucket_count > 0 && !filter_words.is_power_of_two() {
            return Err(Error::Damaged("a bad hash table"));
        }
        let buckets = filter + u64::from(filter_words) * elf.context.size() as u64;
        let chains = elf.file.require(buckets, 4 * u64::from(bucket_count))?.end;
        Ok(Self {
            bucket_count,
            first_hashed,
            filter,
            filter_words,
            filter_shift,
            buckets,
            chains,
        })
    }

    /// Applies the Bloom filter. Most lookups end here, so for speed it tests single bytes instead of decoding words.
    fn filter_candidates(&self, elf: &Elf, imports: &[Import]) -> Result<Vec<usize>> {
        if self.bucket_count == 0 {
            return Ok(Vec::new());
        }
        let (filter, word_size) = (elf.file.rest(self.filter)?, elf.context.size());
        let bits = 8 * word_size as u32;
        let (word_shift, bit_mask) = (bits.trailing_zeros(), bits - 1);
        let byte_flip = match elf.context.le {
            Endian::Little => 0,
            Endian::Big => word_size - 1,
        };
        let mut positions = Vec::new();
        for (position, import) in imports.iter().enumerate() {
            let hash = import.gnu_hash;
            let word = ((hash >> word_shift) & (self.filter_words - 1)) as usize * word_size;
            let is_set = |bit: u32| {
                let byte = ((bit & bit_mask) / 8) as usize ^ byte_flip;
                filter[word + byte] >> (bit % 8) & 1 == 1
            };
            if is_set(hash) && is_set(hash.wrapping_shr(self.filter_shift)) {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    fn search(&self, elf: &Elf, hash: u32, accept: Accept) -> Result<Option<u32>> {
        let Some(bucket) = hash.checked_rem(self.bucket_count) else {
            return Ok(None);
        };
        let mut index = word(elf, self.buckets, bucket)?;
        while index != 0 && index >= self.first_hashed {
            let link = word(elf, self.chains, index - self.first_hashed)?;
            if link | 1 == hash | 1 && accept(index)? {
                return Ok(Some(index));
            } else if link & 1 == 1 {
                break;
            }
            index = index.wrapping_add(1);
        }
        Ok(None)
    }

    /// Returns the indices of the hashed symbols. Nothing records their number, but the last chain ends
    /// at the last one.
    fn hashed_range(&self, elf: &Elf) -> Result<Range<u32>> {
        let mut last = 0;
        for bucket in 0..self.bucket_count {
            last = last.max(word(elf, self.buckets, bucket)?);
        }
        if last == 0 || last < self.first_hashed {
            return Ok(0..0);
        }
        while last < u32::MAX && word(elf, self.chains, last - self.first_hashed)? & 1 == 0 {
            last += 1;
        }
        Ok(self.first_hashed..last.saturating_add(1))
    }
}

/// A System V hash table. A chain is a linked list: each symbol has a word with the index of the next, or 0.
pub(crate) struct SystemV {
    bucket_count: u32,
    symbol_count: u32,
    buckets: u64,
    chains: u64,
}

impl SystemV {
    fn read(elf: &Elf, offset: u64) -> Result<Self> {
        let (bucket_count, symbol_count) = (word(elf, offset, 0)?, word(elf, offset, 1)?);
        let buckets = elf.file.require(offset + 8, 4 * u64::from(bucket_count))?;
        elf.file.require(buckets.end, 4 * u64::from(symbol_count))?;
        Ok(Self {
            bucket_count,
            symbol_count,
            buckets: buckets.start,
            chains: buckets.end,
        })
    }

    fn search(&self, elf: &Elf, name: &[u8], accept: Accept) -> Result<Option<u32>> {
        elf.file.budget().spend(name.len())?;
        let Some(bucket) = system_v_hash(name).checked_rem(self.bucket_count) else {
            return Ok(None);
        };
        let mut index = word(elf, self.buckets, bucket)?;
        // A chain that is longer than the symbol table is a loop.
        for _ in 0..self.symbol_count {
            if index == 0 {
                break;
            } else if accept(index)? {
                return Ok(Some(index));
            }
            index = word(elf, self.chains, index)?;
        }
        Ok(None)
    }
}

fn system_v_hash(name: &[u8]) -> u32 {
    let mut hash = 0_u32;
    for &byte in name {
        hash = (hash << 4).wrapping_add(byte as u32);
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff;
    }
    hash
}

/// Reads entry `index` of the array of 32-bit words at `offset`.
fn word(elf: &Elf, offset: u64, index: u32) -> Result<u32> {
    let bytes = elf.file.array(offset + 4 * index as u64)?;
    Ok(match elf.context.le {
        Endian::Little => u32::from_le_bytes(bytes),
        Endian::Big => u32::from_be_bytes(bytes),
    })
}

#[cfg(test)]
mod tests {
    use proptest::arbitrary::any;
    use proptest::collection::{btree_set, vec};
    use proptest::sample::select;

    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};
    use crate::binary::mapped_file::MappedFile;
    use crate::binary::testing::for_all;

    fn read(forge: Forge) -> (Elf, HashTable) {
        let elf = Elf::parse(MappedFile::holding(&forge.finish())).unwrap();
        let table = HashTable::read(&elf).unwrap();
        (elf, table)
    }

    /// Writes a GNU hash table. `symbols` are numbered from 1, and must be sorted by their bucket.
    fn write_gnu(forge: &mut Forge, symbols: &[Import], bucket_count: u32) {
        let (bits, endian) = (8 * forge.context.size() as u32, forge.context.le);
        let bucket = |symbol: &Import| symbol.gnu_hash % bucket_count;
        let (mut filter, mut buckets) = ([0_u64; 2], vec![0; bucket_count as usize]);
        let mut chains = vec![0; symbols.len()];
        for (at, symbol) in symbols.iter().enumerate().rev() {
            let (hash, first) = (symbol.gnu_hash, &mut buckets[bucket(symbol) as usize]);
            filter[(hash / bits % 2) as usize] |= 1 << (hash % bits) | 1 << ((hash >> 7) % bits);
            chains[at] = hash & !1 | u32::from(*first == 0);
            *first = at as u32 + 1;
        }
        forge.begin(DT_GNU_HASH);
        forge.words(&[bucket_count, 1, 2, 7]);
        for word in filter {
            match bits {
                32 => forge.push(word as u32, endian),
                _ => forge.push(word, endian),
            }
        }
        forge.words(&[buckets, chains].concat());
    }

    fn write_system_v(forge: &mut Forge, symbols: &[Import], bucket_count: u32) {
        let (mut buckets, mut chains) = (vec![0; bucket_count as usize], vec![0]);
        for (symbol, index) in symbols.iter().zip(1..) {
            let first = &mut buckets[(system_v_hash(&symbol.name) % bucket_count) as usize];
            chains.push(std::mem::replace(first, index));
        }
        forge.begin(DT_HASH);
        forge.words(&[bucket_count, chains.len() as u32]);
        forge.words(&[buckets, chains].concat());
    }

    #[test]
    fn the_system_v_hash_has_its_known_values() {
        assert_eq!(system_v_hash(b"printf"), 0x0779_05a6);
        // As linkers store them in version records.
        assert_eq!(system_v_hash(b"GLIBC_2.2.5"), 0x0969_1a75);
        assert_eq!(system_v_hash(b"GLIBCXX_3.4"), 0x0892_2974);
    }

    #[test]
    fn both_tables_find_their_symbols_and_no_others() {
        let names = btree_set(vec(any::<u8>(), 0..12), 2..24);
        let cases = (names, 1..8_u32, select(&CONTEXTS[..]));
        for_all(cases, |(names, bucket_count, context)| {
            let mut symbols: Vec<Import> = names.into_iter().map(Import::named).collect();
            let absent = symbols.pop().unwrap();
            symbols.sort_by_key(|symbol| symbol.gnu_hash % bucket_count);
            for write in [write_gnu, write_system_v] {
                let mut forge = Forge::new(context);
                write(&mut forge, &symbols, bucket_count);
                let (elf, table) = read(forge);
                let search = |import: &Import| {
                    let mut has_name = |index| Ok(symbols[index as usize - 1].name == import.name);
                    table.search(&elf, import, &mut has_name).unwrap()
                };
                let indices = table.defined_range(&elf).unwrap();
                assert!(symbols.iter().map(search).eq(indices.map(Some)));
                assert_eq!(search(&absent), None);
                assert_eq!(
                    table.filter_candidates(&elf, &symbols).unwrap().len(),
                    symbols.len()
                );
            }
        });
    }

    #[test]
    fn loops_and_empty_tables_end_the_search() {
        let import = Import::named(b"name".into());
        for (tag, words) in [
            (DT_HASH, &[1, 2, 1, 0, 1][..]),
            (DT_HASH, &[0, 0]),
            (DT_GNU_HASH, &[0, 1, 0, 0]),
            (DT_GNU_HASH, &[1, 5, 1, 0, 0, 0, 4]),
        ] {
            let mut forge = Forge::new(CONTEXTS[0]);
            forge.begin(tag);
            forge.words(words);
            let (elf, table) = read(forge);
            assert_eq!(table.search(&elf, &import, &mut |_| Ok(false)), Ok(None));
            let candidates = table
                .filter_candidates(&elf, std::slice::from_ref(&import))
                .unwrap();
            assert_eq!(candidates.is_empty(), tag == DT_GNU_HASH);
        }
    }
}
