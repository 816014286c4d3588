//! What an entry point wants to know.

use std::ffi::OsString;
use std::path::PathBuf;

use torch_link_guard_loader::os::Shell;
use torch_link_guard_loader::platform::{Platform, Target};
use torch_link_guard_loader::stored;
use torch_link_guard_model::Model;

use crate::catalog::Backend;
use crate::install::search::gpu_folders::Candidate;
use crate::project::Project;
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub struct Request {
    pub subject: Subject,
    pub settings: Settings,
    pub surroundings: Surroundings,
    pub stage: Stage,
    /// The models that the settings name, which the entry point has already read.
    pub models: Vec<Model>,
}

impl Request {
    /// Makes a command's request about a program that starts with an empty environment.
    pub fn new(subject: Subject, settings: Settings) -> Self {
        Self {
            subject,
            settings,
            surroundings: Surroundings::default(),
            stage: Stage::Inspection,
            models: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// The libtorch that a project would use, with a planned program that links it.
    Install { project: Project, target: Target },
    /// A file that a build has just linked.
    LinkedFile {
        path: PathBuf,
        linked: Linked,
        command: LinkCommand,
    },
    /// Any file, as it would load in the shell. The other subjects must load with an empty environment.
    File { path: PathBuf },
    /// A file that may load only the machine's own libraries from outside the folder `bundle`.
    BundledFile { path: PathBuf, bundle: PathBuf },
}

/// Where the program will start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// This machine's shell, which says nothing about a program for another system.
    pub shell: Shell,
    /// Folders that replace the library path, on any system.
    pub library_path: Vec<OsString>,
    /// A cross compiler's sysroot, which is used if the settings name none.
    pub toolchain_sysroot: Option<PathBuf>,
    /// Folders that the program will search although no file says so yet.
    pub assumed_folders: Vec<PathBuf>,
    /// Picks the slice of a universal file. A linker's output has only one.
    pub target: Option<Platform>,
}

stored! { struct Surroundings { library_path, toolchain_sysroot, assumed_folders; shell, target } }

/// What a build knows about the libtorch that it links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linked {
    pub folder: PathBuf,
    pub backend: Option<Backend>,
    pub is_static: bool,
    /// Where the guard looked for missing libraries, beyond the loader's own folders.
    pub also_searched: Vec<Candidate>,
    /// Cargo's folder for the profile, such as `target/debug`.
    pub profile_dir: Option<PathBuf>,
    /// Libraries whose imports are known to bind, each with its stamp at that time.
    pub trusted: Vec<(PathBuf, String)>,
}

stored! { struct Linked { folder, backend, is_static, also_searched, profile_dir, trusted } }

/// What the linker was told.
#[derive(Clone, Debug, Default)]
pub struct LinkCommand {
    /// The linker's search folders, and the folders of the shared libraries that the command names.
    pub folders: Vec<PathBuf>,
    /// Whether the file is a test or a benchmark, which only Cargo will run.
    pub is_test: bool,
    /// A dependency has called `link_for_dependents`.
    pub has_stubs: bool,
}

/// When the question is asked. The policy differs between them.
#[derive(Clone, Debug, Default)]
pub enum Stage {
    /// A command such as `check` or `doctor` asks.
    #[default]
    Inspection,
    BuildScript(Call),
    AfterLink,
}

/// A build script's call of the guard.
#[derive(Clone, Debug)]
pub struct Call {
    pub mode: Mode,
    /// The package builds nothing that ships by itself.
    pub is_library: bool,
    /// Cargo's folder for the profile, such as `target/debug`.
    pub profile_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Link,
    /// The guard links only through native libraries, which reach the dependents of a library crate.
    Dependents,
    /// The user's own arguments do the linking.
    Verify,
}
