//! The rules of one system's loader, as they apply to one program.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::root::Root;
use crate::binary::{Binary, Budget, Kind, Linkage, MappedFile};
use crate::platform::{Cpu, Platform};
use crate::process::{BlindSpot, Object, Step};
use crate::rejection::Rejection;

/// What a program inherits from the shell that starts it. The default is an empty environment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shell {
    pub library_path: Vec<OsString>,
    pub preload: Vec<OsString>,
    /// The working folder, which Windows searches after the system's folders.
    pub working_folder: Option<OsString>,
}

/// The circumstances in which a program starts.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub shell: Shell,
    pub sysroot: Option<PathBuf>,
    /// Whether the sysroot is a cross compiler's, which lacks libraries that any real machine has.
    pub is_partial_sysroot: bool,
    /// Folders to search in place of one beside the program that will exist only once the program is shipped.
    pub assumed_folders: Vec<PathBuf>,
    /// A test of whether a file only happens to have the stem of a library that the caller knows. Such
    /// a file gets its whole file name as its stem.
    pub is_misnamed: Option<fn(&str, &Binary) -> bool>,
}

/// A program that is about to be loaded.
pub struct Program {
    pub path: PathBuf,
    pub platform: Platform,
    pub kind: Kind,
    pub linkage: Linkage,
    pub root: Root,
    pub budget: Budget,
}

pub trait SearchOrder {
    /// Returns the places to try, in order, when the object at index `requester` asks for `name`.
    fn steps<'a>(
        &'a self,
        objects: &'a [Object],
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a>;

    /// Simulates `SetDllDirectory`, which only Windows has.
    fn set_library_folder(&mut self, _folder: &Path) {}

    fn blind_spot(&self) -> Option<BlindSpot> {
        None
    }

    /// Returns the path of the loader's own file, on systems where it is loaded like any library.
    fn interpreter(&self) -> Option<PathBuf> {
        None
    }

    /// Returns the libraries that the system loads into every process.
    fn preloads(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Whether the system supplies `name` without any search.
    fn supplies(&self, _name: &OsStr) -> bool {
        false
    }

    /// Whether the machine that runs the program will have `name`, although there is no file for it here.
    fn is_assumed_present(&self, _name: &OsStr) -> bool {
        false
    }

    fn file_in(&self, folder: &Path, name: &OsStr) -> Option<PathBuf> {
        Some(folder.join(name))
    }

    /// Whether an unresolvable path in `folder` makes the loader skip the remaining folders of that rule.
    fn gives_up_at(&self, _folder: &Path) -> bool {
        false
    }

    /// Whether the search continues after a file that is not a valid library.
    fn skips_invalid_files(&self) -> bool {
        false
    }

    /// Returns the CPU in a file's header, if this loader skips other CPUs' files before it reads the rest.
    fn claimed_cpu(&self, _file: &MappedFile) -> Option<Cpu> {
        None
    }

    /// Whether the loader accepts this executable as a library.
    fn loads_executable(&self, _executable: &Binary) -> bool {
        false
    }

    /// Returns the name under which later requests find a library that is already loaded.
    fn own_name<'a>(&self, _path: &'a Path, linkage: &'a Linkage) -> Option<&'a OsStr> {
        linkage.soname.as_deref()
    }

    /// Whether the loader would recognise the program's own file when a library asks for it under another name.
    fn knows_program_file(&self, _kind: Kind) -> bool {
        true
    }

    /// Returns the files that were found, but that the loader will refuse. `binaries` is indexed like `objects`.
    fn rejections(&self, _objects: &[Object], _binaries: &[Option<Binary>]) -> Vec<Rejection> {
        Vec::new()
    }

    /// Whether the loader refuses a library without a version table in place of a versioned one.
    fn demands_version_tables(&self) -> bool {
        false
    }

    /// Whether the search for a versioned symbol ends at the library that the version is needed from.
    fn stops_at_named_library(&self) -> bool {
        false
    }
}
