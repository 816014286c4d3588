//! The symbol versions that an ELF file defines and needs.
//!
//! goblin finds these lists only through section headers, and mistakes a damaged record for the end of a list.

use goblin::elf::dynamic::{DT_VERDEF, DT_VERNEED};
use goblin::elf::symver::{VER_FLG_BASE, VER_FLG_WEAK, VERSYM_VERSION};
use scroll::Pread;

use super::headers::Elf;
use crate::binary::error::{Error, Result};

/// Version numbers have 15 bits.
const MOST_VERSIONS: usize = 0x8000;
const ENDLESS: Error = Error::Damaged("a version list without an end");

#[derive(Debug, PartialEq)]
pub struct DefinedVersion {
    /// The number by which symbols refer to this version. It is `None` for the base version, which only names the file.
    pub number: Option<u16>,
    /// The version's name, as an index into the string table.
    pub name: u64,
}

#[derive(Debug, PartialEq)]
pub struct NeededVersion {
    /// The number by which symbols refer to this version.
    pub number: u16,
    /// The version's name, as an index into the string table.
    pub name: u64,
    /// The name of the library that must define the version, as an index into the string table.
    pub library: u64,
    /// The file offset of the field that holds `library`.
    pub library_field: u64,
    pub weak: bool,
}

#[derive(Pread)]
struct Verdef {
    _revision: u16,
    flags: u16,
    number: u16,
    _name_count: u16,
    _hash: u32,
    to_names: u32,
    to_next: u32,
}

#[derive(Pread)]
struct Verneed {
    _revision: u16,
    _version_count: u16,
    library: u32,
    to_versions: u32,
    to_next: u32,
}

#[derive(Pread)]
struct Vernaux {
    _hash: u32,
    flags: u16,
    number: u16,
    name: u32,
    to_next: u32,
}

pub fn defined_versions(elf: &Elf) -> Result<Vec<DefinedVersion>> {
    let (mut versions, endian) = (Vec::new(), elf.context.le);
    walk_list(elf.table(DT_VERDEF)?, |offset| {
        let record: Verdef = elf.file.parse(offset, endian)?;
        // Only the first name is the version's own. The others are its parents'.
        let name: u32 = elf
            .file
            .parse(offset + u64::from(record.to_names), endian)?;
        versions.push(DefinedVersion {
            number: (record.flags & VER_FLG_BASE == 0).then_some(record.number & VERSYM_VERSION),
            name: name.into(),
        });
        Ok(record.to_next)
    })?;
    Ok(versions)
}

pub fn needed_versions(elf: &Elf) -> Result<Vec<NeededVersion>> {
    let (mut versions, endian) = (Vec::new(), elf.context.le);
    walk_list(elf.table(DT_VERNEED)?, |start| {
        let need: Verneed = elf.file.parse(start, endian)?;
        walk_list(Some(start + u64::from(need.to_versions)), |offset| {
            let record: Vernaux = elf.file.parse(offset, endian)?;
            if versions.len() == MOST_VERSIONS {
                return Err(ENDLESS);
            }
            versions.push(NeededVersion {
                number: record.number & VERSYM_VERSION,
                name: record.name.into(),
                library: need.library.into(),
                library_field: start + 4,
                weak: record.flags & VER_FLG_WEAK != 0,
            });
            Ok(record.to_next)
        })?;
        Ok(need.to_next)
    })?;
    Ok(versions)
}

/// Visits a list in which each record gives the distance to the next, or 0 at the end.
fn walk_list(first: Option<u64>, mut visit: impl FnMut(u64) -> Result<u32>) -> Result<()> {
    let Some(mut offset) = first else {
        return Ok(());
    };
    for _ in 0..MOST_VERSIONS {
        match visit(offset)? {
            0 => return Ok(()),
            distance => offset += u64::from(distance),
        }
    }
    Err(ENDLESS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::elf::forge::{CONTEXTS, Forge};
    use crate::binary::mapped_file::MappedFile;

    fn parse(forge: Forge) -> Elf {
        Elf::parse(MappedFile::holding(&forge.finish())).unwrap()
    }

    #[test]
    fn the_base_version_has_no_number() {
        for context in CONTEXTS {
            let mut forge = Forge::new(context);
            forge.begin(DT_VERDEF);
            for (flags, number, name, to_next) in [(VER_FLG_BASE, 1, 10, 28), (0, 0x8002, 20, 0)] {
                forge.halves(&[1, flags, number, 1]);
                forge.words(&[0, 20, to_next, name, 0]);
            }
            let expected =
                [(None, 10), (Some(2), 20)].map(|(number, name)| DefinedVersion { number, name });
            assert_eq!(defined_versions(&parse(forge)).unwrap(), expected);
        }
    }

    #[test]
    fn needs_follow_their_links_and_not_their_counts() {
        for context in CONTEXTS {
            let mut forge = Forge::new(context);
            forge.begin(DT_VERNEED);
            forge.words(&[0, 7, 16, 0]);
            for (flags, number, name, to_next) in [(0, 2, 10, 16), (VER_FLG_WEAK, 3, 20, 0)] {
                forge.words(&[0]);
                forge.halves(&[flags, number]);
                forge.words(&[name, to_next]);
            }
            let elf = parse(forge);
            let needs = needed_versions(&elf).unwrap();
            let summary = |need: &NeededVersion| (need.number, need.name, need.library, need.weak);
            let expected = [(2, 10, 7, false), (3, 20, 7, true)];
            assert!(needs.iter().map(summary).eq(expected));
            let field = elf.file.parse(needs[1].library_field, context.le);
            assert_eq!(field, Ok(7_u32));
        }
    }

    #[test]
    fn endless_and_broken_lists_are_errors() {
        let lists = |tag, words: &[u32]| {
            let mut forge = Forge::new(CONTEXTS[0]);
            forge.begin(tag);
            forge.words(words);
            let elf = parse(forge);
            defined_versions(&elf).and(needed_versions(&elf)).err()
        };
        for tag in [DT_VERDEF, DT_VERNEED] {
            assert_eq!(lists(tag, &[4; MOST_VERSIONS + 16]), Some(ENDLESS));
            let error = lists(tag, &[u32::MAX; 5]);
            assert!(matches!(error, Some(Error::CutShort { .. })));
        }
    }
}
