//! The libraries and search paths that a file names in its headers.

use std::ffi::OsString;

/// The most libraries that a file may need. No real file comes close.
pub(super) const MOST_NEEDS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedKind {
    Required,
    /// The library is loaded if it is found.
    Weak,
    /// The library is loaded at the first call into it.
    Delayed,
    /// The library is required, and its exports count as this file's.
    Reexported,
}

/// A library that a file depends on, as in a `DT_NEEDED` entry.
#[derive(Clone, Debug)]
pub struct Need {
    pub name: OsString,
    pub kind: NeedKind,
}

#[derive(Clone, Debug, Default)]
pub struct Linkage {
    pub soname: Option<OsString>,
    pub interpreter: Option<OsString>,
    pub needs: Vec<Need>,
    /// `DT_RPATH` or `LC_RPATH`: a search path that dependencies inherit.
    pub rpath: Vec<OsString>,
    /// `DT_RUNPATH`: a search path for this file alone.
    pub runpath: Option<Vec<OsString>>,
    /// Whether `DF_1_NODEFLIB` is set, which excludes the loader's default folders from the search.
    pub no_default_folders: bool,
}

impl Linkage {
    /// Returns the file's own search path. A `DT_RUNPATH` overrides a `DT_RPATH`.
    pub fn search_path(&self) -> &[OsString] {
        self.runpath.as_ref().unwrap_or(&self.rpath)
    }
}
