//! Reads the two sides of the machine check: the CUDA build of libtorch, and this machine.

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Platform;

use super::detection::Machine;
use crate::catalog::{Backend, ProcessExt};
use crate::facts::load::is_verified;
use crate::facts::{Facts, Program};
use crate::install::{Kernels, Libtorch};

/// Returns the CUDA libtorch that a file loads, and its kernels, if it has to be checked against a machine. That is so
/// if the settings name a machine, if the file brings its own libcuda, or if a model brings kernels.
pub(crate) fn cuda_build(program: &Program, facts: &Facts) -> Option<(Libtorch, Option<Kernels>)> {
    let process = &program.process;
    let brings_driver = program
        .nvidia
        .driver_library
        .as_ref()
        .is_some_and(|&(index, _)| {
            let library = &process.objects[index];
            library.found_by.is_environment()
                || library.found_by.is_built_in()
                || library.file.iter().any(|part| part == "compat")
        });
    let mut parts = facts
        .models
        .iter()
        .flat_map(|examined| examined.model.parts());
    let brings_kernels = parts.any(|part| !part.kernels.is_empty());
    let is_wanted = process.backend() == Some(Backend::Cuda)
        && (brings_driver || brings_kernels || facts.settings.names_a_machine());
    let libtorch = is_wanted.then(|| Libtorch::of_process(process))??;
    let kernels = Kernels::of(&libtorch);
    Some((libtorch, kernels))
}

/// Probes this machine, if the program uses CUDA and is meant to run here.
pub fn read(facts: &Facts, environment: &Environment) -> Option<Machine> {
    facts.cuda_build()?;
    let settings = &facts.settings;
    let is_for_here = match facts.install() {
        Some(install) => {
            install.target.platform == Platform::host() && install.libtorch.suits(install.target)
        }
        None => facts.program()?.process.platform == Platform::host() && settings.sysroot.is_none(),
    };
    let is_wanted =
        settings.backend.accepts(Backend::Cuda) && is_verified(&facts.stage, settings.verify);
    (is_for_here && is_wanted && !settings.names_a_machine()).then(|| Machine::probe(environment))
}
