//! Facts about the chosen libtorch, and about the machine if the program is meant for this one.

use std::path::PathBuf;

use super::load::{clean_context, is_verified};
use crate::catalog::Backend;
use crate::choices::Rpath;
use crate::environment::Environment;
use crate::facts::{Facts, Install, TorchSysVariables};
use crate::files;
use crate::install::{Kernels, Layout, Libtorch, nvidia};
use crate::machine::Machine;
use crate::platform::{Platform, Target};
use crate::process::Process;
use crate::project::Project;
use crate::request::{Linked, Mode, Request, Stage};

pub(super) fn read(
    libtorch: Libtorch,
    layout: Layout,
    target: Target,
    project: &Project,
    environment: &Environment,
) -> Install {
    let has_own_headers = libtorch.include_root == libtorch.root;
    let ignored_root = environment.path("LIBTORCH").filter(|root| {
        has_own_headers
            && !files::same_file(root, &libtorch.root)
            && !files::same_file(&root.join("lib"), &libtorch.lib_dir)
    });
    // A variable that cannot matter is not read, so that its change causes no rebuild.
    let variable = |name: &str, matters: bool| matters.then(|| environment.get(name)).flatten();
    let uses_python = environment.get("LIBTORCH_USE_PYTORCH").is_some();
    let knows_both_versions = project.torch_sys.is_some() && libtorch.version.is_some();
    let knows_abi = libtorch.cxx11_abi.is_some() && !uses_python;
    Install {
        target,
        layout,
        pins: Vec::new(),
        kernels: Kernels::of(&libtorch),
        has_headers: libtorch.main_header().exists(),
        header_version: (!has_own_headers)
            .then(|| Libtorch::version_at(&libtorch.include_root))
            .flatten(),
        newest_model_format: libtorch.newest_model_format(),
        variables: TorchSysVariables {
            uses_python,
            bypasses_version_check: variable("LIBTORCH_BYPASS_VERSION_CHECK", knows_both_versions)
                .is_some(),
            cxx11_abi: variable("LIBTORCH_CXX11_ABI", knows_abi).map(|value| value != "0"),
            ignored_root,
        },
        libtorch,
    }
}

pub(super) fn linked(libtorch: &Libtorch, layout: &Layout) -> Linked {
    Linked {
        folder: libtorch.libraries.path.clone(),
        backend: libtorch.backend,
        is_static: libtorch.is_static,
        also_searched: layout.candidates.clone(),
        ..Linked::default()
    }
}

pub(super) fn pins(request: &Request, layout: &Layout, planned: &Process) -> Vec<PathBuf> {
    let Stage::BuildScript(call) = &request.stage else {
        return Vec::new();
    };
    let is_wanted = (call.mode == Mode::Dependents) == (request.settings.rpath == Rpath::Absolute);
    if !is_wanted || layout.target.os.conventions().rpath.is_none() {
        return Vec::new();
    }
    crate::install::pins(layout, planned, &clean_context(request))
}

pub(super) fn this_machine(facts: &Facts, environment: &Environment) -> Option<Machine> {
    let (install, settings) = (facts.install.as_ref()?, &facts.settings);
    let uses_cuda =
        install.libtorch.backend == Some(Backend::Cuda) && settings.backend.accepts(Backend::Cuda);
    let is_for_here =
        install.target.platform == Platform::host() && install.libtorch.suits(install.target);
    let names_another = settings.driver.is_some() || !settings.gpus.is_empty();
    if !uses_cuda || !is_for_here || names_another || !is_verified(&facts.stage, settings.verify) {
        return None;
    }
    let mut machine = Machine::probe(environment);
    // NVIDIA's forward-compatibility package puts a newer libcuda in front of the driver's.
    let library = facts
        .program
        .as_ref()
        .and_then(|program| program.process.with_stem("cuda"));
    let loaded = library.and_then(|library| nvidia::version_in_name(&library.path));
    if let (Some(driver), Some(loaded)) = (&mut machine.driver, loaded)
        && driver.is_below(&loaded)
    {
        *driver = loaded;
    }
    Some(machine)
}
