//! Imports and exports, in a form that all three formats share.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::rc::Rc;

use super::error::Result;

#[derive(Clone, Debug)]
pub struct Import {
    /// The symbol's name. For a PE import by ordinal, it is `#` and the number.
    pub name: Vec<u8>,
    pub version: Option<Rc<[u8]>>,
    /// The library that defined the symbol at link time, if the file records that.
    pub library: Option<Rc<OsStr>>,
    pub(super) gnu_hash: u32,
    /// The symbol's index in an ELF file's symbol table.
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

/// Computes the GNU hash, `hash * 33 + byte`. It takes four bytes at a time, because C++ names are long
/// and each step depends on the previous one. goblin's function accepts only UTF-8.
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
    /// The symbol is defined at this offset in the file.
    At(u64),
    /// The symbol is defined in the file, at no known offset.
    Defined,
    /// The symbol is a PE forwarder to an export of another DLL.
    Forwarded { library: OsString, name: Vec<u8> },
}

/// A symbol version, such as `GLIBC_2.17`, that a file needs from a library.
#[derive(Clone, Debug)]
pub struct VersionNeed {
    pub library: OsString,
    pub version: Vec<u8>,
    pub weak: bool,
}

/// A function or variable that a file exports as its own: not weak, and not copied from a library.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// The GNU hash of the symbol's name, with the lowest bit set.
    pub hash: u32,
    pub(super) index: u32,
}

pub trait Symbols {
    /// Returns the imports that must be defined somewhere. Weak imports are left out. So are the
    /// imports of each version for which `is_complete` says that the library has all of its symbols.
    fn imports(&self, is_complete: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>>;

    /// Returns the export that `import` would bind to in this file, if any.
    fn export(&self, import: &Import) -> Result<Option<Export>>;

    /// Returns the positions of the `imports` that this file exports, in ascending order.
    fn exported_among(&self, imports: &[Import]) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for (position, import) in imports.iter().enumerate() {
            if self.export(import)?.is_some() {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    /// Returns up to `limit` anchors, best first. An anchor is an export that a program can refer to in
    /// order to keep this library linked.
    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>>;

    /// Drops imports that the loader never looks up.
    fn retain_used(&self, _imports: &mut Vec<Import>) -> Result<()> {
        Ok(())
    }

    /// Returns the definitions whose hash is wanted, without reading their names if possible. The list
    /// is empty for formats in which one file's symbol cannot override another's.
    fn definitions(&self, _is_wanted: &dyn Fn(u32) -> bool) -> Result<Vec<Definition>> {
        Ok(Vec::new())
    }

    fn name_of(&self, _definition: Definition) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Returns the symbols among `names` that the loader looks up for this file, including those that the file defines.
    fn references(&self, _names: &BTreeSet<Vec<u8>>) -> Result<Vec<Import>> {
        Ok(Vec::new())
    }

    fn version_needs(&self) -> Vec<VersionNeed> {
        Vec::new()
    }

    /// Returns the symbol versions that this file defines.
    fn versions(&self) -> &[Vec<u8>] {
        &[]
    }

    /// Whether the file has a symbol version table, even one that covers only its imports.
    fn has_version_table(&self) -> bool {
        false
    }
}

/// Symbol tables that are small enough to be read into memory whole.
#[derive(Default)]
pub(super) struct SymbolLists {
    pub imports: Vec<Import>,
    pub exports: HashMap<Vec<u8>, Export>,
    pub anchors: Vec<Vec<u8>>,
}

impl Symbols for SymbolLists {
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
