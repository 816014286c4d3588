//! The symbol versions that an ELF file defines and needs.

use std::collections::BTreeMap;

use object::{Endianness, elf};

use super::{Class, Elf};
use crate::binary::{Result, VersionNeed, damaged};

/// Version indices have 15 bits.
const MOST_VERSIONS: usize = 0x8000;

#[derive(Default)]
pub struct Versions {
    pub needed: BTreeMap<u16, VersionNeed>,
    pub defined: Vec<Vec<u8>>,
    /// Positions in `defined`. The base version, which only names the file, is left out.
    pub by_index: BTreeMap<u16, usize>,
}

impl Versions {
    pub fn read<H: Class>(file: &Elf<H>) -> Result<Self> {
        let (mut versions, endian) = (Self::default(), file.endian);
        let name = |index: u32| file.text(index.into()).map(|name| name.into_encoded_bytes());
        follow(file.table(elf::DT_VERDEF)?, |offset| {
            let definition: elf::Verdef<Endianness> = file.source.value(offset)?;
            let first: elf::Verdaux<Endianness> =
                file.source.value(offset + u64::from(definition.vd_aux.get(endian)))?;
            if definition.vd_flags.get(endian).0 & elf::VER_FLG_BASE.0 == 0 {
                versions.by_index.insert(definition.vd_ndx.get(endian).0 & 0x7fff, versions.defined.len());
            }
            versions.defined.push(name(first.vda_name.get(endian))?);
            Ok(definition.vd_next.get(endian))
        })?;
        follow(file.table(elf::DT_VERNEED)?, |offset| {
            let need: elf::Verneed<Endianness> = file.source.value(offset)?;
            follow(Some(offset + u64::from(need.vn_aux.get(endian))), |offset| {
                let entry: elf::Vernaux<Endianness> = file.source.value(offset)?;
                let needed = VersionNeed {
                    library: file.text(need.vn_file.get(endian).into())?,
                    version: name(entry.vna_name.get(endian))?,
                    weak: entry.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 != 0,
                };
                versions.needed.insert(entry.vna_other.get(endian).0 & 0x7fff, needed);
                Ok(entry.vna_next.get(endian))
            })?;
            Ok(need.vn_next.get(endian))
        })?;
        Ok(versions)
    }
}

/// Visits a list in which each record gives the distance to the next, or 0 at the end.
fn follow(first: Option<u64>, mut visit: impl FnMut(u64) -> Result<u32>) -> Result<()> {
    let Some(mut offset) = first else { return Ok(()) };
    for _ in 0..MOST_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            distance => offset += u64::from(distance),
        }
    }
    Err(damaged("a version list without an end"))
}
