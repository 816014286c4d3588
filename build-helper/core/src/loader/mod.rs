//! What each system's loader would do with a program. Nothing here knows about CUDA.

mod binding;
mod dyld;
pub mod glibc;
mod root;
mod search;
mod walk;
mod windows;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::binary::{Binary, Budget, NeedKind};
use crate::environment::Environment;
use crate::files::Identity;
use crate::paths;
use crate::platform::{Os, Platform};
pub use binding::{Gap, Unbound};
pub use root::Root;

/// The circumstances in which a program starts. The default is an empty environment.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub library_path: Vec<OsString>,
    pub preload: Vec<OsString>,
    /// Searched on Windows, after the system's folders.
    pub working_folder: Option<PathBuf>,
    pub sysroot: Option<PathBuf>,
    /// The sysroot is a cross compiler's, which lacks libraries that any real machine has.
    pub partial_sysroot: bool,
    /// Stand in for a folder beside the program that will exist only once it is shipped.
    pub assumed_folders: Vec<PathBuf>,
}

impl Context {
    /// What a program for `os` would inherit, which is nothing on another kind of host.
    pub fn inherited(environment: &Environment, os: Os) -> Self {
        let list = |name: &str, separators: &[u8]| {
            let value = environment.peek(name).filter(|value| !value.is_empty());
            value
                .map(|value| paths::split(value, separators))
                .unwrap_or_default()
        };
        let variable = os.library_path_variable();
        let (library_path, mut preload) = match os {
            _ if os != Os::HOST => return Self::default(),
            Os::Linux => (list(variable, b":;"), list("LD_PRELOAD", b": ")),
            Os::Macos => (list(variable, b":"), list("DYLD_INSERT_LIBRARIES", b":")),
            Os::Windows => (list(variable, b";"), Vec::new()),
        };
        preload.retain(|name| !name.is_empty());
        Self {
            library_path,
            preload,
            working_folder: std::env::current_dir().ok(),
            ..Self::default()
        }
    }
}

/// The rule by which a library was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoundBy {
    Path,
    Interpreter,
    Preload,
    Rpath,
    LibraryPath,
    Runpath,
    Cache,
    SystemFolder,
    ProgramFolder,
    WorkingFolder,
}

impl FoundBy {
    pub fn word(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Interpreter => "interpreter",
            Self::Preload => "preload",
            Self::Rpath => "rpath",
            Self::LibraryPath => "library-path",
            Self::Runpath => "runpath",
            Self::Cache => "cache",
            Self::SystemFolder => "system-folder",
            Self::ProgramFolder => "program-folder",
            Self::WorkingFolder => "working-folder",
        }
    }

    /// The setting or place behind the rule, as its system calls it.
    pub fn title(self, os: Os) -> &'static str {
        match (self, os) {
            (Self::Path, _) => "its path",
            (Self::Interpreter, _) => "PT_INTERP",
            (Self::Preload, Os::Macos) => "DYLD_INSERT_LIBRARIES",
            (Self::Preload, _) => "LD_PRELOAD",
            (Self::Rpath, Os::Macos) => "LC_RPATH",
            (Self::Rpath, _) => "RPATH",
            (Self::LibraryPath, _) => os.library_path_variable(),
            (Self::Runpath, _) => "RUNPATH",
            (Self::Cache, _) => "ld.so.cache",
            (Self::SystemFolder, _) => "system folders",
            (Self::ProgramFolder, _) => "the program's folder",
            (Self::WorkingFolder, _) => "the current folder",
        }
    }

    pub fn is_environment(self) -> bool {
        matches!(
            self,
            Self::Preload | Self::LibraryPath | Self::WorkingFolder
        )
    }

    /// Whether the rule travels with the files, and so says what their maker intended.
    pub fn is_built_in(self) -> bool {
        matches!(
            self,
            Self::Path | Self::Rpath | Self::Runpath | Self::ProgramFolder
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    Start,
    OnDemand,
    /// On demand, by a library that can do without it.
    Optional,
}

/// One rule of a search: look for `file` in each of `folders`.
#[derive(Clone, Debug)]
pub struct Step {
    pub found_by: FoundBy,
    /// The object whose search path this is.
    pub owner: Option<usize>,
    pub folders: Rc<[PathBuf]>,
    pub file: OsString,
}

impl Step {
    fn new(found_by: FoundBy, folders: impl Into<Rc<[PathBuf]>>, file: &OsStr) -> Self {
        Self {
            found_by,
            owner: None,
            folders: folders.into(),
            file: file.to_owned(),
        }
    }

    fn at(found_by: FoundBy, path: &Path) -> Self {
        Self::new(
            found_by,
            [paths::folder_of(path).to_owned()],
            paths::name_of(path),
        )
    }
}

/// One system's search rules.
trait Model {
    /// The places to try, in order, when `requester` asks for `name`.
    fn steps<'a>(
        &'a self,
        image: &'a Image,
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a>;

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

    /// Whether a library without any version table cannot stand in for a versioned one.
    fn demands_version_tables(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// An index into [`Image::objects`].
    Loaded(usize),
    /// Part of the system, with no file to read.
    System,
    Unresolved,
}

pub struct Link {
    pub name: OsString,
    pub need_kind: NeedKind,
    pub opened: bool,
    pub resolution: Resolution,
}

/// The program, or a library in its process.
pub struct Object {
    /// As first asked for.
    pub name: OsString,
    /// Its name in the folder where it was found, with that folder's links resolved.
    pub path: PathBuf,
    /// The same with all links resolved.
    pub file: PathBuf,
    /// Its [`stem`](crate::catalog::stem).
    pub stem: String,
    pub binary: Binary,
    pub parent: Option<usize>,
    pub found_by: FoundBy,
    pub search_path_owner: Option<usize>,
    pub timing: Timing,
    pub links: Vec<Link>,
    /// The nearest object whose rpath this one inherits.
    inherits: Option<usize>,
}

impl Object {
    pub fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }

    pub fn file_name(&self) -> String {
        paths::name_of(&self.path).to_string_lossy().into_owned()
    }
}

pub enum Cause {
    Missing { searched: Vec<Step> },
    Invalid { path: PathBuf, reason: String },
}

pub struct Failure {
    pub name: OsString,
    pub stem: String,
    pub requester: usize,
    pub timing: Timing,
    pub cause: Cause,
}

/// A process as the loader would build it. The program is object 0.
pub struct Image {
    pub objects: Vec<Object>,
    pub failures: Vec<Failure>,
    pub platform: Platform,
    pub root: Root,
    /// What this model cannot vouch for.
    pub blind_spot: Option<BlindSpot>,
    model: Rc<dyn Model>,
    budget: Budget,
    by_name: HashMap<OsString, usize>,
    by_identity: HashMap<Identity, usize>,
    failed: HashMap<OsString, Timing>,
    real_folders: HashMap<OsString, PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlindSpot {
    /// The program names a loader other than glibc's. Nothing was resolved.
    UnknownLoader(PathBuf),
    /// The target's own libraries are not on this machine.
    NoSystemLibraries,
}

impl Image {
    /// The objects that `requester` takes an rpath from, nearest first, ending with the program.
    fn rpath_chain(&self, requester: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(requester), |&index| self.objects[index].inherits)
    }

    /// Whether the limit on work was reached, which leaves the image and its binding incomplete.
    pub fn is_cut_short(&self) -> bool {
        self.budget.check().is_err()
    }

    /// From the program down to `index`.
    pub fn lineage(&self, index: usize) -> Vec<&Object> {
        let upwards = std::iter::successors(Some(&self.objects[index]), |object| {
            Some(&self.objects[object.parent?])
        });
        let mut lineage: Vec<&Object> = upwards.collect();
        lineage.reverse();
        lineage
    }

    pub fn with_stem(&self, stem: &str) -> Option<&Object> {
        self.objects.iter().find(|object| object.stem == stem)
    }

    pub fn named(&self, name: &OsStr) -> Option<&Object> {
        self.by_name
            .get(&self.key(name))
            .map(|&index| &self.objects[index])
    }

    fn key(&self, name: &OsStr) -> OsString {
        if self.platform.os == Os::Windows {
            name.to_ascii_lowercase()
        } else {
            name.to_owned()
        }
    }
}

/// Replaces `token` at the start of `text` by `folder`.
fn below(text: &OsStr, token: &str, folder: &Path) -> Option<PathBuf> {
    let rest = text.as_encoded_bytes().strip_prefix(token.as_bytes())?;
    let rest = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(b"/")?
    };
    Some(folder.join(paths::name_from_bytes(rest)))
}
