//! Imports and exports, in a form that all three formats share.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::rc::Rc;

use super::error::Result;

#[derive(Clone, Debug)]
pub struct Import {
    /// A PE import by ordinal is `#` and the number.
    pub name: Vec<u8>,
    pub version: Option<Rc<[u8]>>,
    /// The library that the linker saw define it, where the file records that.
    pub library: Option<Rc<OsStr>>,
    pub(super) gnu_hash: u32,
    /// Its place in an ELF file's symbol table.
    pub(super) index: u32,
}

impl Import {
    pub fn named(name: Vec<u8>) -> Self {
        Self {
            gnu_hash: gnu_hash(&name),
            name,
            version: None,
            library: None,
            index: 0,
        }
    }

    pub(super) fn from_library(name: Vec<u8>, library: &OsStr) -> Self {
        Self {
            library: Some(library.into()),
            ..Self::named(name)
        }
    }
}

/// `hash * 33 + byte`, four bytes at a time: C++ names are long, and each step waits for the last.
/// goblin's own takes only UTF-8.
pub(super) fn gnu_hash(mut name: &[u8]) -> u32 {
    let mut hash = 5381_u32;
    while let [a, b, c, d, rest @ ..] = name {
        let four = ((*a as u32 * 33 + *b as u32) * 33 + *c as u32) * 33 + *d as u32;
        (hash, name) = (
            hash.wrapping_mul(33 * 33 * 33 * 33).wrapping_add(four),
            rest,
        );
    }
    name.iter().fold(hash, |hash, &byte| {
        hash.wrapping_mul(33).wrapping_add(byte.into())
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Export {
    /// Defined here, at this offset in the file.
    At(u64),
    /// Defined here, at no known offset.
    Defined,
    /// A PE export that stands for one in another DLL.
    Forwarded { library: OsString, name: Vec<u8> },
}

#[derive(Clone, Debug)]
pub struct VersionNeed {
    pub library: OsString,
    pub version: Vec<u8>,
    pub weak: bool,
}

/// A function or variable that a file exports as its own: not weak, and not copied from a library.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// Of its name, with the lowest bit set.
    pub hash: u32,
    pub(super) index: u32,
}

pub trait Symbols {
    /// The imports that must be defined somewhere; weak ones are left out, and so are those of
    /// versions that the caller knows to be whole.
    fn imports(&self, is_whole: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>>;

    fn export(&self, import: &Import) -> Result<Option<Export>>;

    /// The positions of those `imports` that are exported here, in rising order.
    fn exported_among(&self, imports: &[Import]) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for (position, import) in imports.iter().enumerate() {
            if self.export(import)?.is_some() {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    /// Up to `limit` exports that a reference could use to keep this library linked, best first.
    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>>;

    /// Drops imports that the loader never looks up.
    fn retain_used(&self, _imports: &mut Vec<Import>) -> Result<()> {
        Ok(())
    }

    /// Those with a wanted hash. Reads no names, and lists none where no other file could take their calls.
    fn definitions(&self, _is_wanted: &dyn Fn(u32) -> bool) -> Result<Vec<Definition>> {
        Ok(Vec::new())
    }

    fn name_of(&self, _definition: Definition) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// The lookups that the loader makes for this file among `names`, even of symbols that it defines.
    fn references(&self, _names: &BTreeSet<Vec<u8>>) -> Result<Vec<Import>> {
        Ok(Vec::new())
    }

    fn version_needs(&self) -> Vec<VersionNeed> {
        Vec::new()
    }

    /// The symbol versions defined here.
    fn versions(&self) -> &[Vec<u8>] {
        &[]
    }

    /// Whether the file says anything of versions, if only those of its imports.
    fn has_version_table(&self) -> bool {
        false
    }
}

/// Tables that are small enough to be read whole.
#[derive(Default)]
pub(super) struct Listed {
    pub imports: Vec<Import>,
    pub exports: HashMap<Vec<u8>, Export>,
    pub anchors: Vec<Vec<u8>>,
}

impl Symbols for Listed {
    fn imports(&self, _: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>> {
        Ok(self.imports.clone())
    }

    fn export(&self, import: &Import) -> Result<Option<Export>> {
        Ok(self.exports.get(&import.name).cloned())
    }

    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>> {
        Ok(self.anchors.iter().take(limit).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::arbitrary::any;

    use super::*;
    use crate::binary::testing::for_all;

    #[test]
    fn the_gnu_hash_agrees_with_goblin() {
        assert_eq!(gnu_hash(b"printf"), 0x156b_2bb8);
        for_all(any::<String>(), |name| {
            let expected = goblin::elf64::gnu_hash::hash(&name);
            assert_eq!(gnu_hash(name.as_bytes()), expected);
        });
    }
}
