//! What a patch needs to know about the bundle: the role of its file, and which other files are bundled.

use std::ffi::OsStr;

use torch_link_guard_loader::paths;

/// Why a file is in the bundle. A file with several roles takes the one that is listed last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Data,
    Model,
    /// libtorch's empty top library, which must not bring in parts that the bundle lacks.
    TopLibrary,
    Library,
    /// A library that needs other bundled libraries, but inherits no search path that leads to them.
    LibraryWithoutSearchPath,
    Input,
}

/// A function that returns whether the bundle has a file of this name.
pub type IsBundled<'a> = &'a dyn Fn(&OsStr) -> bool;

/// Where a file stands in the bundle.
pub struct Placement<'a> {
    pub role: Role,
    /// The path from the file's folder to the libraries. It is empty if they are beside it.
    pub lib_dir: &'a str,
    /// The path from the file's folder to the GPU part. It is empty if the file need not search there.
    pub gpu_dir: &'a str,
    pub is_bundled: IsBundled<'a>,
    /// A function that returns whether the copy must stop needing the library of this name.
    pub is_dropped: &'a dyn Fn(&OsStr) -> bool,
}

/// Returns the file name of a path that is stored in a binary, if the bundle has a file of that name.
pub fn bundled_file_name<'a>(path: &'a [u8], is_bundled: IsBundled) -> Option<&'a [u8]> {
    let file_name = path.rsplit(|&byte| byte == b'/').next()?;
    is_bundled(&paths::name_from_bytes(file_name)).then_some(file_name)
}
