//! Imports and exports, in a form that all three formats share.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::rc::Rc;

use super::Result;

#[derive(Clone, Debug)]
pub struct Import {
    /// A PE import by ordinal is `#` and the number.
    pub name: Vec<u8>,
    pub version: Option<Rc<[u8]>>,
    /// The library that the linker saw define it, where the file records that.
    pub library: Option<Rc<OsStr>>,
    pub(super) gnu_hash: u32,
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

    pub(super) fn from_library(name: Vec<u8>, library: Option<OsString>) -> Self {
        Self {
            library: library.map(Rc::from),
            ..Self::named(name)
        }
    }
}

/// `hash * 33 + byte`, four bytes at a time: C++ names are long, and each step waits for the last.
fn gnu_hash(mut name: &[u8]) -> u32 {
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

pub trait Symbols {
    /// The imports that must be defined somewhere; weak ones are left out, and so are those of
    /// versions that the caller knows to be whole.
    fn imports(&self, is_whole: &dyn Fn(&VersionNeed) -> bool) -> Result<Vec<Import>>;

    fn export(&self, import: &Import) -> Result<Option<Export>>;

    /// The positions of those `imports` that are exported here, in any order.
    fn exported_among(&self, imports: &[Import]) -> Result<Vec<usize>> {
        one_by_one(self, imports, 0..imports.len())
    }

    /// Up to `limit` exports that a reference could use to keep this library linked, best first.
    fn anchors(&self, limit: usize) -> Result<Vec<Vec<u8>>>;

    /// Drops imports that the loader never looks up.
    fn retain_used(&self, _imports: &mut Vec<Import>) -> Result<()> {
        Ok(())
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

pub(super) fn one_by_one(
    symbols: &(impl Symbols + ?Sized),
    imports: &[Import],
    positions: impl IntoIterator<Item = usize>,
) -> Result<Vec<usize>> {
    let exported = |position: usize| Ok(symbols.export(&imports[position])?.map(|_| position));
    positions
        .into_iter()
        .map(exported)
        .filter_map(Result::transpose)
        .collect()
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
