//! Everything that was read for one request. Plain data: the rules see nothing else.

pub mod gather;
pub mod load;
pub mod models;
mod program;
pub(crate) mod read_program;

use std::path::PathBuf;

use models::{Extensions, ModelFacts};
pub use program::*;
use torch_link_guard_loader::platform::Target;
use torch_link_guard_loader::process::{BlindSpot, Object};
use torch_link_guard_loader::version::Version;

use crate::catalog::{Backend, OsExt, ProcessExt};
use crate::checks::machine::detection::Machine;
use crate::checks::toolchain::facts::Compiler;
use crate::install::extensions::Extension;
use crate::install::nvidia::Loaded;
use crate::install::search::messages::NoLibtorch;
use crate::install::{Kernels, Layout, Libtorch, PackageManager};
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
    /// None where a file is examined, or where `no_libtorch` says why.
    pub install: Option<Install>,
    pub no_libtorch: Option<NoLibtorch>,
    /// Known for a planned program, and for a file that a build has just linked.
    pub linked: Option<Linked>,
    pub link_command: Option<LinkCommand>,
    /// None where there is nothing to load, or where `unreadable` says why.
    pub program: Option<Program>,
    pub unreadable: Option<Unreadable>,
    /// A file that could not be opened for want of descriptors. Any other fact may then be wrong.
    pub out_of_file_descriptors: Option<Unreadable>,
    /// This machine, unless the program is meant for another or needs no GPU.
    pub machine: Option<Machine>,
    /// Known where a fix may have to name another libtorch.
    pub conditions: Option<Conditions>,
    pub models: Vec<ModelFacts>,
    pub extensions: Extensions,
    /// The folders that the program was taken to search, although its file does not name them.
    pub library_path: Vec<PathBuf>,
}

/// The libtorch that a project would use.
#[derive(Debug)]
pub struct Install {
    pub target: Target,
    pub libtorch: Libtorch,
    pub layout: Layout,
    /// What a program without an rpath must name by path. Known only to a call that pins, or undoes pins.
    pub pins: Vec<PathBuf>,
    pub kernels: Option<Kernels>,
    pub has_headers: bool,
    /// Known only where the headers lie in another prefix.
    pub header_version: Option<Version>,
    pub variables: TorchSysVariables,
    /// Known where the project has a torch-sys, and a compiler for the target may be on this machine.
    pub compiler: Option<Compiler>,
    /// The Python that torch-sys asks, if it lacks setuptools.
    pub python_without_setuptools: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct TorchSysVariables {
    pub uses_python: bool,
    pub bypasses_version_check: bool,
    /// torch-sys learns the release of libtorch, from Python or from a `build-version` file.
    pub reveal_version: bool,
    /// Only `LIBTORCH_LIB` is set, and the system has no libtorch where torch-sys looks.
    pub lack_root: bool,
    /// Those that are set and would win over `LIBTORCH`.
    pub overriding: Vec<&'static str>,
    pub cxx11_abi: Option<bool>,
    /// `LIBTORCH`, where it names another install than the one chosen.
    pub ignored_root: Option<PathBuf>,
    /// `LIBTORCH`, where `setup` has set it.
    pub link_of_setup: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Unreadable {
    /// None for a planned program.
    pub path: Option<PathBuf>,
    pub reason: String,
}

impl Facts {
    /// A libtorch without the wanted backend is a fault of the install, not of each program that links it.
    pub(crate) fn required_backend(&self) -> BackendChoice {
        let is_wanted = |backend: Backend| self.settings.backend.accepts(backend);
        match &self.linked {
            Some(linked) if !linked.backend.is_some_and(is_wanted) => BackendChoice::Cpu,
            _ => self.settings.backend,
        }
    }

    /// The program, unless nothing is known of it, or it is a build's and uses no libtorch.
    pub(crate) fn examined_program(&self) -> Option<&Program> {
        self.program.as_ref().filter(|program| {
            let is_unknown = matches!(
                program.process.blind_spot,
                Some(BlindSpot::UnknownLoader(_))
            );
            !is_unknown && (self.linked.is_none() || program.uses_libtorch())
        })
    }

    /// All that the program loads.
    pub fn libraries(&self) -> &[Object] {
        self.program
            .as_ref()
            .map_or(&[], |program| program.process.libraries())
    }

    pub(crate) fn package_manager(&self) -> Option<&PackageManager> {
        self.program.as_ref()?.package_manager.as_ref()
    }

    pub fn libtorch_version(&self) -> Option<&Version> {
        let program = self.program.as_ref()?;
        let of_install = self
            .install
            .as_ref()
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
        let mut objects = self.program.as_ref()?.process.objects.iter();
        objects.position(|object| object.path == extension.path)
    }

    /// The device that the program is taken to compute on. None where it fails to get the one that it wants.
    pub fn device(&self) -> Option<&'static str> {
        let (program, wanted) = (self.examined_program()?, self.settings.backend);
        let embedded = || program.embedded.as_ref()?.marked.first().copied();
        match program.process.backend().or_else(embedded) {
            Some(backend) if wanted.accepts(backend) => Some(backend.names().device),
            _ if !wanted.demands_gpu() => Some("cpu"),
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
        self.program.as_ref()?.nvidia.cuda.as_ref()
    }

    pub fn cudnn(&self) -> Option<&Loaded> {
        self.program.as_ref()?.nvidia.cudnn.as_ref()
    }

    /// The CUDA build of libtorch that is held against a machine, with its kernels.
    pub(crate) fn cuda_build(&self) -> Option<(&Libtorch, Option<&Kernels>)> {
        let of_program = || {
            self.program
                .as_ref()?
                .cuda_build
                .as_ref()
                .map(|(libtorch, kernels)| (libtorch, kernels.as_ref()))
        };
        let of_install = self
            .install
            .as_ref()
            .map(|install| (&install.libtorch, install.kernels.as_ref()));
        of_install
            .or_else(of_program)
            .filter(|(libtorch, _)| libtorch.backend == Some(Backend::Cuda))
    }

    /// The same build, with the NVIDIA libraries that it would really load.
    pub fn cuda_fitness(&self) -> Option<CudaBuild<'_>> {
        let (libtorch, kernels) = self.cuda_build()?;
        let cudnn = self.cudnn().and_then(|cudnn| cudnn.version.as_ref());
        let built_against = libtorch.built_against.cudnn.as_ref();
        Some(CudaBuild {
            title: libtorch.title(),
            kernels: kernels.cloned(),
            cuda: self.cuda_version(),
            cuda_release: self.cuda_release(),
            nvrtc: self
                .program
                .as_ref()
                .and_then(|own| own.nvidia.nvrtc.as_ref()),
            cudnn,
            is_own_cudnn: cudnn.map(Version::series) == built_against.map(Version::series),
            nvidia: libtorch.os.torch().nvidia,
        })
    }

    /// The CUDA release that decides which driver the install needs.
    pub fn cuda_version(&self) -> Option<&Version> {
        let built_against = self.cuda_build()?.0.built_against.cuda.as_ref();
        let of_nvrtc = || self.program.as_ref()?.nvidia.nvrtc.as_ref();
        built_against
            .or_else(|| self.cuda()?.version.as_ref())
            .or_else(of_nvrtc)
    }

    /// The same, or else its major version alone, which the runtime's file name tells.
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

    /// In a build, torch-sys speaks for itself, and may be other than its release says.
    pub(crate) fn is_inspection(&self) -> bool {
        matches!(self.stage, Stage::Inspection)
    }
}
