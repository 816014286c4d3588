//! The symbol versions that an ELF file defines and needs.

use std::collections::BTreeMap;

use object::{Endianness, elf};

use super::Elf;
use crate::binary::{Result, VersionNeed, damaged};

/// Version indices have 15 bits.
const MOST_VERSIONS: usize = 0x8000;

#[derive(Default)]
pub struct Versions {
    pub needed: Vec<VersionNeed>,
    /// Positions in `needed`.
    pub needed_by_index: BTreeMap<u16, usize>,
    pub defined: Vec<Vec<u8>>,
    /// Positions in `defined`. The base version, which only names the file, is left out.
    pub defined_by_index: BTreeMap<u16, usize>,
}

impl Versions {
    pub fn read(file: &Elf) -> Result<Self> {
        let (mut versions, endian) = (Self::default(), file.class.endian);
        let name = |index: u32| {
            file.text(index.into())
                .map(|name| name.into_encoded_bytes())
        };
        file.visit_definitions(|definition, own_name| {
            if definition.vd_flags.get(endian).0 & elf::VER_FLG_BASE.0 == 0 {
                versions.defined_by_index.insert(
                    definition.vd_ndx.get(endian).0 & 0x7fff,
                    versions.defined.len(),
                );
            }
            versions.defined.push(name(own_name)?);
            Ok(())
        })?;
        file.visit_version_needs(|_, need, entry| {
            let needed = VersionNeed {
                library: file.text(need.vn_file.get(endian).into())?,
                version: name(entry.vna_name.get(endian))?,
                weak: entry.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 != 0,
            };
            versions.needed_by_index.insert(
                entry.vna_other.get(endian).0 & 0x7fff,
                versions.needed.len(),
            );
            versions.needed.push(needed);
            if versions.needed.len() > MOST_VERSIONS {
                return Err(damaged("a version list without an end"));
            }
            Ok(())
        })?;
        Ok(versions)
    }
}

impl Elf {
    /// Visits each version defined, with the index of its name in the string table.
    pub fn visit_definitions(
        &self,
        mut visit: impl FnMut(&elf::Verdef<Endianness>, u32) -> Result<()>,
    ) -> Result<()> {
        follow(self.table(elf::DT_VERDEF)?, |offset| {
            let definition: elf::Verdef<Endianness> = self.source.value(offset)?;
            let first: elf::Verdaux<Endianness> = self
                .source
                .value(offset + u64::from(definition.vd_aux.get(self.class.endian)))?;
            visit(&definition, first.vda_name.get(self.class.endian))?;
            Ok(definition.vd_next.get(self.class.endian))
        })
    }

    /// Visits each version needed, after the record of its library and that record's file offset.
    pub fn visit_version_needs(
        &self,
        mut visit: impl FnMut(u64, &elf::Verneed<Endianness>, &elf::Vernaux<Endianness>) -> Result<()>,
    ) -> Result<()> {
        follow(self.table(elf::DT_VERNEED)?, |start| {
            let need: elf::Verneed<Endianness> = self.source.value(start)?;
            follow(
                Some(start + u64::from(need.vn_aux.get(self.class.endian))),
                |offset| {
                    let entry: elf::Vernaux<Endianness> = self.source.value(offset)?;
                    visit(start, &need, &entry)?;
                    Ok(entry.vna_next.get(self.class.endian))
                },
            )?;
            Ok(need.vn_next.get(self.class.endian))
        })
    }
}

/// Visits a list in which each record gives the distance to the next, or 0 at the end.
fn follow(first: Option<u64>, mut visit: impl FnMut(u64) -> Result<u32>) -> Result<()> {
    let Some(mut offset) = first else {
        return Ok(());
    };
    for _ in 0..MOST_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            distance => offset += u64::from(distance),
        }
    }
    Err(damaged("a version list without an end"))
}
