//! The GNU and System V hash tables, which find a symbol without reading the others.

use std::cell::OnceCell;
use std::ops::Range;

use object::{Endian, elf};

use super::Elf;
use crate::binary::{Import, Result, damaged};

/// Enough for all but a few chains. The rest are followed one word at a time.
const CHAIN_BYTES: usize = 64;

pub enum HashTable {
    Gnu {
        bucket_count: u32,
        first_hashed: u32,
        buckets: u64,
        chains: u64,
        filter: Filter,
    },
    SystemV {
        bucket_count: u32,
        symbol_count: u32,
        buckets: u64,
        chains: u64,
    },
    Absent,
}

/// The Bloom filter, which rules out most absent names without any reading.
pub struct Filter {
    offset: u64,
    word_count: u32,
    shift: u32,
    bytes: OnceCell<Result<Vec<u8>>>,
}

/// What the hashes alone tell about a list of imports. Those not mentioned are absent.
#[derive(Default)]
pub struct Shortlist {
    /// The position of an import, and the first symbol with its hash.
    pub likely: Vec<(usize, u32)>,
    pub unknown: Vec<usize>,
}

impl Filter {
    /// The positions of the imports that may be defined.
    fn sift(&self, file: &Elf, imports: &[Import]) -> Result<Vec<usize>> {
        let size = file.class.word_size();
        let read = || {
            file.source
                .bytes(self.offset, u64::from(self.word_count) * size as u64)
        };
        let bytes = self
            .bytes
            .get_or_init(read)
            .as_ref()
            .map_err(Clone::clone)?;
        let (bits, flip) = (
            8 * size as u32,
            if file.class.endian.is_big_endian() {
                size - 1
            } else {
                0
            },
        );
        let may_be_defined = |&position: &usize| {
            let hash = imports[position].gnu_hash;
            let word = ((hash / bits) & (self.word_count - 1)) as usize * size;
            let is_set =
                |bit: u32| bytes[word + ((bit % bits / 8) as usize ^ flip)] >> (bit % 8) & 1 == 1;
            is_set(hash) && is_set(hash.wrapping_shr(self.shift))
        };
        Ok((0..imports.len()).filter(may_be_defined).collect())
    }
}

impl HashTable {
    pub fn read(file: &Elf) -> Result<Self> {
        if let Some(offset) = file.table(elf::DT_GNU_HASH)? {
            let word = |index| file.word_at(offset, index);
            let (bucket_count, first_hashed, word_count, shift) =
                (word(0)?, word(1)?, word(2)?, word(3)?);
            if bucket_count > 0 && !word_count.is_power_of_two() {
                return Err(damaged("a bad hash table"));
            }
            let buckets = offset + 16 + u64::from(word_count) * file.class.word_size() as u64;
            let chains = file
                .source
                .require(buckets, u64::from(bucket_count) * 4)?
                .end;
            let filter = Filter {
                offset: offset + 16,
                word_count,
                shift,
                bytes: OnceCell::new(),
            };
            Ok(Self::Gnu {
                bucket_count,
                first_hashed,
                buckets,
                chains,
                filter,
            })
        } else if let Some(offset) = file.table(elf::DT_HASH)? {
            let (bucket_count, symbol_count) = (file.word_at(offset, 0)?, file.word_at(offset, 1)?);
            let chains = file
                .source
                .require(offset + 8, u64::from(bucket_count) * 4)?
                .end;
            file.source.require(chains, u64::from(symbol_count) * 4)?;
            Ok(Self::SystemV {
                bucket_count,
                symbol_count,
                buckets: offset + 8,
                chains,
            })
        } else {
            Ok(Self::Absent)
        }
    }

    /// Does the first steps of [`search`](Self::search) for many imports at once.
    pub fn shortlist(&self, file: &Elf, imports: &[Import]) -> Result<Shortlist> {
        let Self::Gnu {
            bucket_count: bucket_count @ 1..,
            first_hashed,
            buckets,
            chains,
            ref filter,
        } = *self
        else {
            return Ok(Shortlist {
                likely: Vec::new(),
                unknown: (0..imports.len()).collect(),
            });
        };
        let word = |bytes: &[u8]| {
            bytes
                .first_chunk()
                .map_or(0, |&word| file.class.endian.read_u32(word))
        };
        let bucket = |position: usize| {
            (
                buckets + 4 * u64::from(imports[position].gnu_hash % bucket_count),
                position,
            )
        };
        let (mut starts, mut list) = (Vec::new(), Shortlist::default());
        file.source.gather(
            filter
                .sift(file, imports)?
                .into_iter()
                .map(bucket)
                .collect(),
            4,
            |position, bytes| {
                let first = word(bytes);
                if first >= first_hashed.max(1) {
                    starts.push((
                        chains + 4 * u64::from(first - first_hashed),
                        (position as u32, first),
                    ));
                }
                Ok(())
            },
        )?;
        file.source
            .gather(starts, CHAIN_BYTES, |(position, first), bytes| {
                let (position, wanted) =
                    (position as usize, imports[position as usize].gnu_hash | 1);
                let mut chain = bytes
                    .chunks_exact(4)
                    .take(CHAIN_BYTES / 4)
                    .map(word)
                    .zip(first..u32::MAX);
                match chain.find(|(hash, _)| hash | 1 == wanted || hash & 1 == 1) {
                    Some((hash, index)) => list
                        .likely
                        .extend((hash | 1 == wanted).then_some((position, index))),
                    None => list.unknown.push(position),
                }
                Ok(())
            })?;
        Ok(list)
    }

    /// Offers `accept` the index of each symbol that may have this name, until it takes one.
    pub fn search<T>(
        &self,
        file: &Elf,
        import: &Import,
        accept: impl Fn(u32) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match *self {
            Self::Gnu {
                bucket_count: bucket_count @ 1..,
                first_hashed,
                buckets,
                chains,
                ..
            } => {
                let first = file.word_at(buckets, (import.gnu_hash % bucket_count).into())?;
                if first == 0 || first < first_hashed {
                    return Ok(None);
                }
                for index in first..u32::MAX {
                    let hash = file.word_at(chains, (index - first_hashed).into())?;
                    if hash | 1 == import.gnu_hash | 1
                        && let Some(found) = accept(index)?
                    {
                        return Ok(Some(found));
                    } else if hash & 1 == 1 {
                        break;
                    }
                }
            }
            Self::SystemV {
                bucket_count: bucket_count @ 1..,
                symbol_count,
                buckets,
                chains,
            } => {
                file.source.budget().spend(import.name.len())?;
                let mut index =
                    file.word_at(buckets, (elf::hash(&import.name) % bucket_count).into())?;
                for _ in 0..symbol_count {
                    if index == 0 {
                        break;
                    } else if let Some(found) = accept(index)? {
                        return Ok(Some(found));
                    }
                    index = file.word_at(chains, index.into())?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// The indices that hold every undefined symbol of a library, if the table tells.
    pub fn undefined_range(&self) -> Option<Range<u32>> {
        match *self {
            // GNU ld writes 1 here for a library that exports nothing, whatever it imports.
            Self::Gnu {
                first_hashed: end @ 2..,
                ..
            }
            | Self::SystemV {
                symbol_count: end, ..
            } => Some(1..end),
            _ => None,
        }
    }

    /// The indices that hold every defined symbol.
    pub fn defined_range(&self, file: &Elf) -> Result<Range<u32>> {
        match *self {
            Self::Gnu {
                bucket_count,
                first_hashed,
                buckets,
                chains,
                ..
            } => {
                let mut last = 0;
                for bucket in 0..bucket_count {
                    last = last.max(file.word_at(buckets, bucket.into())?);
                }
                if last == 0 || last < first_hashed {
                    return Ok(0..0);
                }
                while last < u32::MAX
                    && file.word_at(chains, (last - first_hashed).into())? & 1 == 0
                {
                    last += 1;
                }
                Ok(first_hashed..last.saturating_add(1))
            }
            Self::SystemV { symbol_count, .. } => Ok(1..symbol_count),
            Self::Absent => Ok(0..0),
        }
    }
}
