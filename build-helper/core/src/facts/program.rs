//! A program's process, and what was read about the files around it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::process::Process;
use torch_link_guard_loader::version::Version;

use crate::catalog::{Backend, ProcessExt};
use crate::checks::backend::late_facts::LateLoad;
use crate::checks::backend::static_facts::Embedded;
use crate::checks::cuda::facts::Nvidia;
use crate::checks::libraries::facts::RepairHints;
use crate::checks::shadowing::facts::Copies;
use crate::checks::shadowing::shell_facts::InShell;
use crate::checks::symbols::clash_facts::Clash;
use crate::install::{Kernels, LibraryFolder, Libtorch, PackageManager};

/// A process, and the facts about the files around it. Numbers are indices into its objects.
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
    /// The install that a file loads. It is read only if it must be checked against a machine.
    pub cuda_build: Option<(Libtorch, Option<Kernels>)>,
    pub nvidia: Nvidia,
    /// A libtorch that is linked statically.
    pub embedded: Option<Embedded>,
    pub late_load: Option<LateLoad>,
    pub in_shell: Option<InShell>,
    /// The folder of the libtorch that torch-sys was compiled against, if it is not the linked one.
    pub libtorch_of_torch_sys: Option<PathBuf>,
    /// The folder that a bundled program must not leave.
    pub bundle: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Folder {
    pub libraries: LibraryFolder,
    pub version: Option<Version>,
}

#[derive(Debug)]
pub struct Unloaded {
    pub path: PathBuf,
    pub soname: Option<OsString>,
    pub anchor: Option<String>,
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
            late_load: None,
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
