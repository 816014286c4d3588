//! The GNU and System V hash tables, which find a symbol without reading the others.

use std::ops::Range;

use object::elf;

use super::{Class, Elf};
use crate::binary::{Import, Result};

pub enum HashTable {
    Gnu { bucket_count: u32, first_hashed: u32, buckets: u64, chains: u64 },
    SystemV { bucket_count: u32, symbol_count: u32, buckets: u64, chains: u64 },
    Absent,
}

impl HashTable {
    pub fn read<H: Class>(file: &Elf<H>) -> Result<Self> {
        if let Some(offset) = file.table(elf::DT_GNU_HASH)? {
            let (bucket_count, first_hashed) = (file.word_at(offset, 0)?, file.word_at(offset, 1)?);
            let buckets = offset + 16 + u64::from(file.word_at(offset, 2)?) * size_of::<H::Word>() as u64;
            let chains = file.source.require(buckets, u64::from(bucket_count) * 4)?.end;
            Ok(Self::Gnu { bucket_count, first_hashed, buckets, chains })
        } else if let Some(offset) = file.table(elf::DT_HASH)? {
            let (bucket_count, symbol_count) = (file.word_at(offset, 0)?, file.word_at(offset, 1)?);
            let chains = file.source.require(offset + 8, u64::from(bucket_count) * 4)?.end;
            Ok(Self::SystemV { bucket_count, symbol_count, buckets: offset + 8, chains })
        } else {
            Ok(Self::Absent)
        }
    }

    /// Offers `accept` the index of each symbol that may have this name, until it takes one.
    pub fn search<H: Class, T>(
        &self,
        file: &Elf<H>,
        import: &Import,
        accept: impl Fn(u32) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match *self {
            Self::Gnu { bucket_count: bucket_count @ 1.., first_hashed, buckets, chains } => {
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
            Self::SystemV { bucket_count: bucket_count @ 1.., symbol_count, buckets, chains } => {
                let mut index = file.word_at(buckets, (elf::hash(&import.name) % bucket_count).into())?;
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
            Self::Gnu { first_hashed: end @ 2.., .. } | Self::SystemV { symbol_count: end, .. } => Some(1..end),
            _ => None,
        }
    }

    /// The indices that hold every defined symbol.
    pub fn defined_range<H: Class>(&self, file: &Elf<H>) -> Result<Range<u32>> {
        match *self {
            Self::Gnu { bucket_count, first_hashed, buckets, chains } => {
                let mut last = 0;
                for bucket in 0..bucket_count {
                    last = last.max(file.word_at(buckets, bucket.into())?);
                }
                if last == 0 || last < first_hashed {
                    return Ok(0..0);
                }
                while last < u32::MAX && file.word_at(chains, (last - first_hashed).into())? & 1 == 0 {
                    last += 1;
                }
                Ok(first_hashed..last.saturating_add(1))
            }
            Self::SystemV { symbol_count, .. } => Ok(1..symbol_count),
            Self::Absent => Ok(0..0),
        }
    }
}
