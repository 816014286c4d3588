//! A process as the loader would build it. This is plain data: it holds no open file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::binary::{Kind, Linkage, NeedKind};
use crate::platform::{Cpu, Platform};
use crate::rejection::Rejection;
use crate::{binary, paths};

/// The rule by which a library was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    pub fn is_environment(self) -> bool {
        matches!(
            self,
            Self::Preload | Self::LibraryPath | Self::WorkingFolder
        )
    }

    /// Whether the rule is recorded in the files, and so shows what their author intended.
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
    /// A constructor of the program opens the library, or one that needs it.
    Constructor,
    OnDemand,
    /// The library is opened on demand, by another that can do without it.
    Optional,
}

impl Timing {
    pub fn is_before_main(self) -> bool {
        self <= Self::Constructor
    }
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
    pub fn new(found_by: FoundBy, folders: impl Into<Rc<[PathBuf]>>, file: &OsStr) -> Self {
        Self {
            found_by,
            owner: None,
            folders: folders.into(),
            file: file.to_owned(),
        }
    }

    pub fn at(found_by: FoundBy, path: &Path) -> Self {
        Self::new(
            found_by,
            [paths::folder_of(path).to_owned()],
            paths::name_of(path),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// An index into [`Process::objects`].
    Loaded(usize),
    /// The library is a part of the system, and has no file to read.
    System,
    Unresolved,
}

impl Resolution {
    pub fn loaded(self) -> Option<usize> {
        match self {
            Self::Loaded(index) => Some(index),
            _ => None,
        }
    }
}

/// One object's request for a library, and how it ended.
#[derive(Clone, Debug)]
pub struct Link {
    pub name: OsString,
    pub kind: NeedKind,
    /// Whether the library is opened by name while the program runs, and is not in the file's headers.
    pub opened: bool,
    pub resolution: Resolution,
}

/// The program, or a library in its process.
#[derive(Clone, Debug)]
pub struct Object {
    /// The name by which the object was first requested.
    pub name: OsString,
    /// The path at which the object was found, with its folder's symbolic links resolved.
    pub path: PathBuf,
    /// The object's path with all symbolic links resolved.
    pub file: PathBuf,
    /// The object's [`stem`](crate::libraries::stem).
    pub stem: String,
    pub kind: Kind,
    pub linkage: Linkage,
    pub parent: Option<usize>,
    pub found_by: FoundBy,
    pub search_path_owner: Option<usize>,
    pub timing: Timing,
    pub links: Vec<Link>,
    /// The nearest object whose rpath this one inherits.
    pub inherits: Option<usize>,
}

impl Object {
    pub fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }

    pub fn file_name(&self) -> String {
        paths::name_of(&self.path).to_string_lossy().into_owned()
    }

    /// The indices of the objects that it needs or opens.
    pub fn dependencies(&self) -> impl Iterator<Item = usize> {
        self.links
            .iter()
            .filter_map(|link| link.resolution.loaded())
    }
}

/// The object at `index`, the one that brought it in, and so on up to the program.
pub fn ancestry(objects: &[Object], index: usize) -> impl Iterator<Item = &Object> {
    std::iter::successors(Some(&objects[index]), |object| {
        Some(&objects[object.parent?])
    })
}

/// The objects that `requester` takes an rpath from, nearest first, ending with the program.
pub(crate) fn rpath_owners(objects: &[Object], requester: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(requester), |&index| objects[index].inherits)
}

#[derive(Clone, Debug)]
pub enum Cause {
    Missing {
        searched: Vec<Step>,
    },
    /// `path` and `file` are as in [`Object`].
    Invalid {
        path: PathBuf,
        file: PathBuf,
        reason: Defect,
    },
}

/// Why a file that the search found cannot serve as the library.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    #[error("you may not read it")]
    Forbidden,
    /// Opening the file failed with this message from the system.
    #[error("it cannot be opened: {0}")]
    Unopenable(String),
    #[error("no address space is left to map it")]
    NoAddressSpace,
    #[error("it is a loop of symbolic links, or leads through a file")]
    BrokenLink,
    #[error(transparent)]
    Unreadable(binary::Error),
    #[error("it is built for {found}, not {wanted}")]
    OtherCpu { found: Cpu, wanted: Cpu },
    #[error("it is for {0}")]
    OtherSystem(Platform),
    #[error("it is an executable, not a library")]
    Executable,
}

/// A library that could not be loaded.
#[derive(Clone, Debug)]
pub struct Failure {
    pub name: OsString,
    pub stem: String,
    pub requester: usize,
    pub timing: Timing,
    pub cause: Cause,
}

#[derive(Clone, Debug)]
pub enum BindError {
    /// These symbols are defined nowhere, or not in the library that should have them.
    Symbols {
        names: Vec<String>,
        provider: Option<usize>,
    },
    Versions {
        names: Vec<String>,
        provider: usize,
    },
    /// Why the object's tables cannot be read.
    Unreadable(String),
}

/// What kept the imports of one object from being bound.
#[derive(Clone, Debug)]
pub struct Unbound {
    pub object: usize,
    pub error: BindError,
    /// The library that probably should define the symbols, since it defines similar ones for this object.
    pub suspect: Option<usize>,
}

/// One entry of the library path or of the preload variable.
#[derive(Clone, Debug)]
pub struct ShellEntry {
    pub rule: FoundBy,
    pub text: OsString,
    pub real: PathBuf,
}

/// What the loader model cannot vouch for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlindSpot {
    /// The program names a loader other than glibc's. Nothing was resolved.
    UnknownLoader(PathBuf),
    /// The target's own libraries are not on this machine.
    NoSystemLibraries,
}

#[derive(Clone, Debug)]
pub struct Process {
    pub platform: Platform,
    /// The program is object 0.
    pub objects: Vec<Object>,
    pub failures: Vec<Failure>,
    pub unbound: Vec<Unbound>,
    pub rejections: Vec<Rejection>,
    /// The shell's search variables, if the program starts in the shell that will carry out the fixes.
    pub shell_entries: Option<Vec<ShellEntry>>,
    pub blind_spot: Option<BlindSpot>,
    /// The limit on work was reached, so the lists above are incomplete.
    pub is_over_budget: bool,
}

impl Process {
    pub fn empty(platform: Platform) -> Self {
        Self {
            platform,
            objects: Vec::new(),
            failures: Vec::new(),
            unbound: Vec::new(),
            rejections: Vec::new(),
            shell_entries: None,
            blind_spot: None,
            is_over_budget: false,
        }
    }

    pub fn program(&self) -> &Object {
        &self.objects[0]
    }

    pub fn libraries(&self) -> &[Object] {
        &self.objects[1..]
    }

    /// Each library with its index in `objects`.
    pub fn indexed_libraries(&self) -> impl Iterator<Item = (usize, &Object)> {
        self.objects.iter().enumerate().skip(1)
    }

    /// Returns the object at `index` and those that brought it in, up to the program.
    pub fn ancestry(&self, index: usize) -> impl Iterator<Item = &Object> {
        ancestry(&self.objects, index)
    }

    /// Returns, for each object, whether it is one of `roots` or can be reached from them. `follows` is given a
    /// requester and one of its dependencies, and says whether that link counts.
    pub fn reached_from(
        &self,
        roots: impl IntoIterator<Item = usize>,
        follows: impl Fn(&Object, &Object) -> bool,
    ) -> Vec<bool> {
        let (mut is_reached, mut pending) =
            (vec![false; self.objects.len()], Vec::from_iter(roots));
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_reached[index], true) {
                let requester = &self.objects[index];
                let dependencies = requester.dependencies();
                pending
                    .extend(dependencies.filter(|&other| follows(requester, &self.objects[other])));
            }
        }
        is_reached
    }

    /// Returns the indices of all objects, each after those that its headers name.
    pub fn dependencies_first(&self) -> Vec<usize> {
        let (mut is_seen, mut order) = (vec![false; self.objects.len()], Vec::new());
        let mut pending = Vec::from_iter((0..self.objects.len()).rev().map(|index| (index, false)));
        while let Some((index, is_ready)) = pending.pop() {
            if is_ready {
                order.push(index);
            } else if !std::mem::replace(&mut is_seen[index], true) {
                pending.push((index, true));
                let needs = self.objects[index].links.iter().filter(|link| !link.opened);
                let needed = needs.rev().filter_map(|link| link.resolution.loaded());
                pending.extend(needed.map(|other| (other, false)));
            }
        }
        order
    }

    pub fn index_of(&self, stem: &str) -> Option<usize> {
        self.objects.iter().position(|object| object.stem == stem)
    }

    pub fn with_stem(&self, stem: &str) -> Option<&Object> {
        self.index_of(stem).map(|index| &self.objects[index])
    }

    pub fn loads_at_start(&self, stem: &str) -> bool {
        self.objects
            .iter()
            .any(|object| object.stem == stem && object.timing.is_before_main())
    }

    pub fn fails_at_start(&self, stem: &str) -> bool {
        self.failures
            .iter()
            .any(|failure| failure.stem == stem && failure.timing.is_before_main())
    }

    /// Whether a library of this name is asked for, with or without success.
    pub fn names(&self, name: &OsStr) -> bool {
        self.objects.iter().any(|object| {
            object.linkage.soname.as_deref() == Some(name)
                || object.links.iter().any(|link| link.name == name)
        })
    }

    /// Finds this process's copy of another process's library. It prefers one with the same soname.
    pub fn same_stem(&self, other: &Object) -> Option<&Object> {
        let namesakes = self
            .objects
            .iter()
            .filter(|object| object.stem == other.stem);
        namesakes.min_by_key(|object| object.linkage.soname != other.linkage.soname)
    }
}
