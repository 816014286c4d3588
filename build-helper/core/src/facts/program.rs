//! A program's process, and what was read about the files around it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::process::{FoundBy, Process};
use torch_link_guard_loader::version::Version;

use crate::catalog::{Backend, ProcessExt};
use crate::install::nvidia::Loaded;
use crate::install::{BuiltAgainst, Kernels, LibraryFolder, Libtorch, Owner, PackageManager};

/// A process, and what the files around it tell. Numbers are indices into its objects.
#[derive(Debug)]
pub struct Program {
    pub process: Process,
    /// Each folder that holds a loaded part of libtorch, an alternative, or the linked one.
    pub folders: BTreeMap<PathBuf, Folder>,
    pub copies: Copies,
    /// The kept libraries and the parts of the backend that are not loaded at start.
    pub unloaded: Vec<Unloaded>,
    pub package_manager: Option<PackageManager>,
    pub hints: RepairHints,
    pub clashes: Vec<Clash>,
    /// Two files with the same contents that both register themselves with libtorch.
    pub duplicate_operator_libraries: Option<(usize, usize)>,
    /// Two libraries that are each a libtorch_cpu, under any names.
    pub two_libtorchs: Option<(usize, usize)>,
    /// The install that a file loads, where it has to be held against a machine.
    pub cuda_build: Option<(Libtorch, Option<Kernels>)>,
    pub nvidia: Nvidia,
    /// A libtorch that is linked statically.
    pub embedded: Option<Embedded>,
    pub in_shell: Option<InShell>,
    /// Its folder, where it is another than the linked one.
    pub libtorch_of_torch_sys: Option<PathBuf>,
    /// The folder that a bundled program must not leave.
    pub bundle: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Folder {
    pub libraries: LibraryFolder,
    pub version: Option<Version>,
}

/// How the loaded libraries relate to other copies of them.
#[derive(Debug, Default)]
pub struct Copies {
    /// Parts of libtorch that differ from the ones linked.
    pub not_as_linked: Vec<usize>,
    /// Parts that do not lie with the main one.
    pub from_other_install: Vec<usize>,
    /// Where the search for libtorch would have gone on to.
    pub alternatives: Vec<Alternative>,
    /// Libraries from the environment that stand before another copy. Known only if a symbol is unbound.
    pub hiding_another: Vec<usize>,
}

#[derive(Debug)]
pub struct Alternative {
    pub found_by: FoundBy,
    pub folder: PathBuf,
    /// Whether every loaded part has its twin there.
    pub has_same_files: bool,
}

#[derive(Debug)]
pub struct Unloaded {
    pub path: PathBuf,
    pub soname: Option<OsString>,
    pub anchor: Option<String>,
}

/// What may mend a process. Gathered only where something is wrong with it.
#[derive(Debug, Default)]
pub struct RepairHints {
    /// By the name of a missing library.
    pub missing: BTreeMap<OsString, FoundCopy>,
    /// By the index of a library that lacks a symbol or a version: a copy that has them.
    pub outdated: BTreeMap<usize, FoundCopy>,
    /// The conda package that should have put a file of this name beside libtorch.
    pub conda_packages: BTreeMap<OsString, Owner>,
    /// The release and package of a library that lacks something, as far as they are known.
    pub origins: BTreeMap<usize, String>,
    pub libtorch_has_new_abi: Option<bool>,
    /// The first absolute folder on the program's search path, if it is gone.
    pub vanished_folder: Option<PathBuf>,
    /// A library needs Python only through others, and nothing shows that Python will load it.
    pub drags_in_python: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FoundCopy {
    /// Where the loader looks, under another name.
    Misnamed(PathBuf),
    /// Where it does not look, or looks too late.
    Elsewhere(PathBuf),
}

/// Calls that are meant for one object, and bind to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clash {
    pub winner: usize,
    pub loser: usize,
    /// The first object that makes such calls.
    pub caller: usize,
    pub names: Vec<String>,
    /// The loser is libtorch or one of its libraries. Otherwise the winner is.
    pub libtorch_loses: bool,
    /// In the other order, the winner's side would lose calls in turn.
    pub is_mutual: bool,
}

#[derive(Debug, Default)]
pub struct Nvidia {
    pub built_against: BuiltAgainst,
    pub cuda: Option<Loaded>,
    pub cudnn: Option<Loaded>,
    /// The series of CUDA that NVRTC is from. A bundle has no headers that would tell.
    pub nvrtc: Option<Version>,
    pub cudnn_parts: Vec<(usize, Version)>,
    pub stub_driver: Option<usize>,
    pub driver_library: Option<(usize, Version)>,
    /// By the stem of a missing library: a file of another major version.
    pub other_releases: BTreeMap<String, PathBuf>,
}

#[derive(Debug, Default)]
pub struct Embedded {
    /// The backends whose marker is in the program.
    pub marked: Vec<Backend>,
    /// Known to a build, for a backend whose marker is absent.
    pub archives: Option<Archives>,
}

#[derive(Debug)]
pub struct Archives {
    pub backend: Backend,
    pub have_marker: bool,
    /// One of which no name is in the program.
    pub unseen: Option<PathBuf>,
}

/// The same program as the current shell would start it. Numbers are indices into this process.
#[derive(Debug)]
pub struct InShell {
    pub process: Process,
    /// Libraries of the GPU stack that come from the environment, and differ from the usual ones.
    pub swapped: Vec<usize>,
    pub driver_library: Option<(usize, Version)>,
    pub stub_driver: Option<usize>,
}

impl Program {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            folders: BTreeMap::new(),
            copies: Copies::default(),
            unloaded: Vec::new(),
            package_manager: None,
            hints: RepairHints::default(),
            clashes: Vec::new(),
            duplicate_operator_libraries: None,
            two_libtorchs: None,
            cuda_build: None,
            nvidia: Nvidia::default(),
            embedded: None,
            in_shell: None,
            libtorch_of_torch_sys: None,
            bundle: None,
        }
    }

    pub(crate) fn uses_libtorch(&self) -> bool {
        self.process.uses_shared_libtorch() || self.embedded.is_some()
    }

    pub(crate) fn backend_in(&self, folder: &Path) -> Option<Backend> {
        self.folders.get(folder)?.libraries.backend()
    }
}
