//! What a patch must know of the bundle around its file.

use std::ffi::OsStr;

use torch_link_guard_loader::paths;

/// A file that plays several roles takes the last of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Data,
    Model,
    /// libtorch's empty top library, which must not bring in parts that the bundle lacks.
    TopLibrary,
    Library,
    /// It needs other bundled libraries, and inherits no search path that leads to them.
    StrandedLibrary,
    Input,
}

/// Tells whether the bundle has a file of this name.
pub type IsBundled<'a> = &'a dyn Fn(&OsStr) -> bool;

/// The last part of a path in a binary, if the bundle has a file of that name.
pub fn bundled_leaf<'a>(path: &'a [u8], is_bundled: IsBundled) -> Option<&'a [u8]> {
    let leaf = path.rsplit(|&byte| byte == b'/').next()?;
    is_bundled(&paths::name_from_bytes(leaf)).then_some(leaf)
}
