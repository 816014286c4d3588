//! What a machine must have to run the bundle.

use std::collections::BTreeSet;

use torch_link_guard_core::catalog::{self, Backend, OsExt, shipping};
use torch_link_guard_core::facts::Program;
use torch_link_guard_core::install::{Kernels, Libtorch};
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::version::Version;

use super::glibc::Glibc;
use crate::inspection::Inspection;

#[derive(Default)]
pub struct Requirements {
    pub glibc: Option<Glibc>,
    pub gpu: Option<Gpu>,
    needs_redistributable: bool,
    /// The other files that are needed but not bundled, and that a machine may lack.
    files: BTreeSet<String>,
}

/// What the bundle needs from the driver and the GPU. A field is None if the install does not state it.
pub struct Gpu {
    pub driver: Option<Version>,
    pub kernels: Option<Kernels>,
}

impl Requirements {
    pub fn of(inspections: &[Inspection]) -> Self {
        let programs = inspections.iter().map(|inspection| &inspection.program);
        let processes = Vec::from_iter(programs.clone().map(|program| &program.process));
        let mut requirements = Self {
            glibc: Glibc::of(&processes),
            gpu: programs.into_iter().find_map(gpu),
            ..Self::default()
        };
        for process in processes {
            for index in shipping::carried(process) {
                for link in shipping::machine_links(process, index) {
                    let stem = libraries::stem(&link.name);
                    requirements.needs_redistributable |=
                        libraries::msvc_runtime(&stem).is_some() && !libraries::is_known_dll(&stem);
                    // A cross build without a sysroot has no libstdc++ to copy.
                    if process.platform.os == Os::Linux
                        && !libraries::is_glibc(&stem)
                        && !catalog::is_driver(&stem)
                    {
                        requirements
                            .files
                            .insert(link.name.to_string_lossy().into_owned());
                    }
                }
            }
            // Nix and conda toolchains can name a loader of their own.
            let interpreter = process.objects[0]
                .linkage
                .interpreter
                .iter()
                .map(|path| path.to_string_lossy());
            requirements.files.extend(
                interpreter
                    .filter(|path| !path.starts_with("/lib"))
                    .map(String::from),
            );
        }
        requirements
    }

    /// Lists what a machine needs apart from glibc, the driver and the GPU.
    pub fn others(&self) -> Vec<String> {
        let redistributable = self
            .needs_redistributable
            .then_some("the Microsoft Visual C++ Redistributable");
        let files = self.files.iter().map(String::as_str);
        redistributable
            .into_iter()
            .chain(files)
            .map(str::to_owned)
            .collect()
    }
}

/// Reads the GPU requirements from the install, because the bundle will not have its headers and metadata.
fn gpu(program: &Program) -> Option<Gpu> {
    let process = &program.process;
    process.with_stem(Backend::Cuda.names().library)?;
    let (libtorch, os) = (Libtorch::of_process(process), process.platform.os);
    let built_against = libtorch
        .as_ref()
        .and_then(|libtorch| libtorch.built_against.cuda.clone());
    let cuda = built_against.or_else(|| program.nvidia.cuda.clone()?.version);
    Some(Gpu {
        driver: cuda.and_then(|cuda| os.torch().nvidia.minimum_driver(&cuda)),
        kernels: libtorch.as_ref().and_then(Kernels::of),
    })
}
