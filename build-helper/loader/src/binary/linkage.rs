//! What a file asks of the loader.

use std::ffi::OsString;

/// More libraries than any real file names.
pub(super) const MOST_NEEDS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedKind {
    Required,
    /// Loaded if it is there.
    Weak,
    /// Loaded at the first call into it.
    Delayed,
    /// Required, and its exports count as this file's.
    Reexported,
}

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
    pub no_default_folders: bool,
}

impl Linkage {
    /// The file's own search path: a `DT_RUNPATH` silences a `DT_RPATH`.
    pub fn search_path(&self) -> &[OsString] {
        self.runpath.as_ref().unwrap_or(&self.rpath)
    }
}
