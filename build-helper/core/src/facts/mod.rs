//! Everything that was read for one request. It is plain data, and the rules see nothing else.

pub mod gather;
pub mod load;
pub mod models;
mod program;
pub(crate) mod read_program;

use std::path::PathBuf;

pub use program::*;
use torch_link_guard_loader::process::{BlindSpot, Object};
use torch_link_guard_loader::version::Version;

use crate::catalog::{Backend, OsExt, ProcessExt};
use crate::checks::extensions::facts::Extensions;
use crate::checks::install::facts::Install;
use crate::checks::libraries::messages::TooManyOpenFiles;
use crate::checks::machine::detection::Machine;
use crate::facts::models::ModelFacts;
use crate::install::extensions::Extension;
use crate::install::nvidia::Loaded;
use crate::install::search::messages::NoLibtorch;
use crate::install::{Kernels, Libtorch, PackageManager};
use crate::project::Project;
use crate::remedy::chooser::Conditions;
use crate::remedy::fitness::CudaBuild;
use crate::request::{LinkCommand, Linked, Stage};
use crate::settings::Settings;
use crate::settings::choices::BackendChoice;
use crate::settings::messages::UnknownVariable;

#[derive(Debug, Default)]
pub struct Facts {
    pub settings: Settings,
    pub stage: Stage,
    pub unknown_variables: Vec<UnknownVariable>,
    pub project: Project,
    pub examined: Examined,
    pub load: Load,
    /// A file that could not be opened for lack of file descriptors. Any other fact may then be wrong.
    pub out_of_file_descriptors: Option<TooManyOpenFiles>,
    /// This machine, unless the program is meant for another or needs no GPU.
    pub machine: Option<Machine>,
    /// The machine to choose a build for. It is read only if a fix may have to name another libtorch.
    pub conditions: Option<Conditions>,
    pub models: Vec<ModelFacts>,
    pub extensions: Extensions,
    /// The folders that the program was assumed to search, although its file does not name them.
    pub library_path: Vec<PathBuf>,
}

/// The facts that only one kind of subject has.
#[derive(Debug, Default)]
pub enum Examined {
    /// A file that a command was given.
    #[default]
    File,
    /// A file that a build has just linked.
    LinkedFile {
        linked: Linked,
        command: LinkCommand,
    },
    /// A project's libtorch, with a planned program that links it.
    Install {
        install: Box<Install>,
        linked: Linked,
    },
    /// A project for which no libtorch was found.
    NoLibtorch(Box<NoLibtorch>),
}

/// The outcome of loading the subject in the loader model.
#[derive(Debug, Default)]
pub enum Load {
    /// There is nothing to load without a libtorch.
    #[default]
    NotTried,
    Done(Box<Program>),
    Failed(Unreadable),
}

#[derive(Debug)]
pub struct Unreadable {
    /// A planned program has no path.
    pub path: Option<PathBuf>,
    pub reason: String,
}

impl Facts {
    pub fn install(&self) -> Option<&Install> {
        match &self.examined {
            Examined::Install { install, .. } => Some(install),
            _ => None,
        }
    }

    /// Returns what a build knows about the libtorch that it links, or plans to link.
    pub fn linked(&self) -> Option<&Linked> {
        match &self.examined {
            Examined::Install { linked, .. } | Examined::LinkedFile { linked, .. } => Some(linked),
            _ => None,
        }
    }

    pub(crate) fn link_command(&self) -> Option<&LinkCommand> {
        match &self.examined {
            Examined::LinkedFile { command, .. } => Some(command),
            _ => None,
        }
    }

    pub fn program(&self) -> Option<&Program> {
        match &self.load {
            Load::Done(program) => Some(program),
            _ => None,
        }
    }

    /// Returns the backend that the program must load.
    ///
    /// A libtorch without the wanted backend is a fault of the install, not of each program that links it.
    pub(crate) fn required_backend(&self) -> BackendChoice {
        let is_wanted = |backend: Backend| self.settings.backend.accepts(backend);
        match self.linked() {
            Some(linked) if !linked.backend.is_some_and(is_wanted) => BackendChoice::Cpu,
            _ => self.settings.backend,
        }
    }

    /// Whether the program is in a bundle whose GPU part is absent or damaged.
    pub(crate) fn lacks_gpu_part(&self) -> bool {
        let late_load = self
            .program()
            .and_then(|program| program.late_load.as_ref());
        late_load.is_some_and(|late| !late.changed_files.is_empty())
    }

    /// Returns the program if the rules should judge it. They skip a program with an unknown loader,
    /// and a build's program that uses no libtorch.
    pub(crate) fn examined_program(&self) -> Option<&Program> {
        self.program().filter(|program| {
            let is_unknown = matches!(
                program.process.blind_spot,
                Some(BlindSpot::UnknownLoader(_))
            );
            !is_unknown && (self.linked().is_none() || program.uses_libtorch())
        })
    }

    /// Returns every library that the program loads.
    pub fn libraries(&self) -> &[Object] {
        self.program()
            .map_or(&[], |program| program.process.libraries())
    }

    pub(crate) fn package_manager(&self) -> Option<&PackageManager> {
        self.program()?.package_manager.as_ref()
    }

    pub fn libtorch_version(&self) -> Option<&Version> {
        let program = self.program()?;
        let of_install = self
            .install()
            .and_then(|install| install.libtorch.version.as_ref());
        of_install.or_else(|| {
            program
                .folders
                .get(program.process.libtorch()?.folder())?
                .version
                .as_ref()
        })
    }

    /// The index of a kept library in the process.
    pub(crate) fn object_of(&self, extension: &Extension) -> Option<usize> {
        let mut objects = self.program()?.process.objects.iter();
        objects.position(|object| object.path == extension.path)
    }

    /// Returns the device that the program will compute on, or `None` if it lacks the backend that it wants.
    pub fn device(&self) -> Option<&'static str> {
        let (program, wanted) = (self.examined_program()?, self.settings.backend);
        let embedded = || program.embedded.as_ref()?.marked.first().copied();
        match program.process.backend().or_else(embedded) {
            Some(backend) if wanted.accepts(backend) => Some(backend.names().device),
            _ if !wanted.demands_gpu() || self.lacks_gpu_part() => Some("cpu"),
            _ => program
                .process
                .platform
                .os
                .torch()
                .gpu_is_built_in
                .then_some("mps"),
        }
    }

    pub fn cuda(&self) -> Option<&Loaded> {
        self.program()?.nvidia.cuda.as_ref()
    }

    pub fn cudnn(&self) -> Option<&Loaded> {
        self.program()?.nvidia.cudnn.as_ref()
    }

    /// Returns the CUDA build of libtorch that is checked against a machine, with its kernels.
    pub(crate) fn cuda_build(&self) -> Option<(&Libtorch, Option<&Kernels>)> {
        let of_program = || {
            self.program()?
                .cuda_build
                .as_ref()
                .map(|(libtorch, kernels)| (libtorch, kernels.as_ref()))
        };
        let of_install = self
            .install()
            .map(|install| (&install.libtorch, install.kernels.as_ref()));
        of_install
            .or_else(of_program)
            .filter(|(libtorch, _)| libtorch.backend == Some(Backend::Cuda))
    }

    /// Describes the CUDA build of libtorch together with the NVIDIA libraries that it would really load.
    pub fn cuda_fitness(&self) -> Option<CudaBuild<'_>> {
        let (libtorch, kernels) = self.cuda_build()?;
        let cudnn = self.cudnn().and_then(|cudnn| cudnn.version.as_ref());
        let built_against = libtorch.built_against.cudnn.as_ref();
        Some(CudaBuild {
            title: libtorch.title(),
            kernels: kernels.cloned(),
            cuda: self.cuda_version(),
            cuda_release: self.cuda_release(),
            nvrtc: self.program().and_then(|own| own.nvidia.nvrtc.as_ref()),
            cudnn,
            is_own_cudnn: cudnn.map(Version::series) == built_against.map(Version::series),
            nvidia: libtorch.os.torch().nvidia,
        })
    }

    /// The CUDA release that decides which driver the install needs.
    pub fn cuda_version(&self) -> Option<&Version> {
        let built_against = self.cuda_build()?.0.built_against.cuda.as_ref();
        let of_nvrtc = || self.program()?.nvidia.nvrtc.as_ref();
        built_against
            .or_else(|| self.cuda()?.version.as_ref())
            .or_else(of_nvrtc)
    }

    /// Returns [`Self::cuda_version`], or else the major version in the runtime's file name.
    pub(crate) fn cuda_release(&self) -> Option<Version> {
        let marker = self.cuda_build()?.0.os.conventions().version_marker;
        let from_name = || {
            Version::leading(
                &Version::after(self.cuda()?.path.file_name()?.to_str()?, marker)?
                    .major()
                    .to_string(),
            )
        };
        self.cuda_version().cloned().or_else(from_name)
    }

    pub fn minimum_driver(&self) -> Option<Version> {
        self.cuda_build()?
            .0
            .os
            .torch()
            .nvidia
            .minimum_driver(&self.cuda_release()?)
    }

    /// Whether a command is asking. In a build, torch-sys reports its own problems, and a fork of it
    /// may behave differently from its release.
    pub(crate) fn is_inspection(&self) -> bool {
        matches!(self.stage, Stage::Inspection)
    }
}
