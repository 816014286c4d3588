//! What the loader's walk asks a system about one program.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::root::Root;
use crate::binary::{Binary, Budget, Kind, Linkage, MappedFile};
use crate::platform::{Cpu, Platform};
use crate::process::{BlindSpot, Object, Step};
use crate::rejection::Rejection;

/// What a program inherits from the shell that starts it. The default is an empty environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub library_path: Vec<OsString>,
    pub preload: Vec<OsString>,
    /// Searched on Windows, after the system's folders.
    pub working_folder: Option<OsString>,
}

/// The circumstances in which a program starts.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub shell: Shell,
    pub sysroot: Option<PathBuf>,
    /// The sysroot is a cross compiler's, which lacks libraries that any real machine has.
    pub is_partial_sysroot: bool,
    /// Stand in for a folder beside the program that will exist only once it is shipped.
    pub assumed_folders: Vec<PathBuf>,
    /// Tells whether a file only happens to have the stem of a library that the caller knows.
    /// Such a file gets its whole file name as its stem.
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
    /// The places to try, in order, when object `requester` asks for `name`.
    fn steps<'a>(
        &'a self,
        objects: &'a [Object],
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a>;

    fn blind_spot(&self) -> Option<BlindSpot> {
        None
    }

    /// The loader's own file, where it is loaded like any library.
    fn interpreter(&self) -> Option<PathBuf> {
        None
    }

    /// The libraries that the system puts into every process.
    fn preloads(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Whether the system supplies `name` without any search.
    fn supplies(&self, _name: &OsStr) -> bool {
        false
    }

    /// Whether the real machine will have `name`, although no file here shows it.
    fn supplies_unseen(&self, _name: &OsStr) -> bool {
        false
    }

    fn file_in(&self, folder: &Path, name: &OsStr) -> Option<PathBuf> {
        Some(folder.join(name))
    }

    /// Whether a path in `folder` that leads nowhere ends the search in that rule's other folders.
    fn gives_up_at(&self, _folder: &Path) -> bool {
        false
    }

    /// Whether the search goes on after a file that is no sound library.
    fn skips_invalid_files(&self) -> bool {
        false
    }

    /// The CPU by which the loader passes over a file, before it reads the rest.
    fn claimed_cpu(&self, _file: &MappedFile) -> Option<Cpu> {
        None
    }

    fn loads_executable(&self, _executable: &Binary) -> bool {
        false
    }

    /// The name under which later requests find a library that is already loaded.
    fn own_name<'a>(&self, _path: &'a Path, linkage: &'a Linkage) -> Option<&'a OsStr> {
        linkage.soname.as_deref()
    }

    /// Whether the loader would know the program's file again under another name.
    fn knows_program_file(&self, _kind: Kind) -> bool {
        true
    }

    /// The files that were found, and that the loader will not take. Each object has its binary, if any.
    fn rejections(&self, _objects: &[Object], _binaries: &[Option<Binary>]) -> Vec<Rejection> {
        Vec::new()
    }

    /// Whether a library without any version table cannot stand in for a versioned one.
    fn demands_version_tables(&self) -> bool {
        false
    }

    /// Whether a versioned symbol is looked for only as far as the library that its version names.
    fn stops_at_named_library(&self) -> bool {
        false
    }
}
