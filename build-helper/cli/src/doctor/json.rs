//! The document that `doctor --json` prints. A fact that is not known is null.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::facts::models::ModelFacts;
use torch_link_guard_core::install::nvidia::Loaded;
use torch_link_guard_core::install::{Kernels, Libtorch};
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_loader::version::Version;

use crate::json;

#[derive(Serialize)]
pub(super) struct Document<'a> {
    schema: u32,
    diagnostics: Vec<Value>,
    libtorch: Option<ChosenInstall<'a>>,
    other_installs: Vec<InstallSummary<'a>>,
    cuda: Option<Library<'a>>,
    cudnn: Option<Library<'a>>,
    driver: Option<Driver<'a>>,
    gpus: Vec<Gpu<'a>>,
    torch_sys: Option<&'a str>,
    models: Vec<Model<'a>>,
    trial: Value,
}

#[derive(Serialize)]
struct InstallSummary<'a> {
    root: Cow<'a, str>,
    lib_dir: Cow<'a, str>,
    layout: &'a str,
    version: Option<&'a str>,
    backend: &'a str,
    cxx11_abi: Option<bool>,
    debug: Option<bool>,
    r#static: bool,
    cpu: Option<String>,
    cuda_version: Option<&'a str>,
    cudnn_version: Option<&'a str>,
}

#[derive(Serialize)]
struct ChosenInstall<'a> {
    #[serde(flatten)]
    install: InstallSummary<'a>,
    chosen_by: &'a str,
    gpu_archs: Option<Vec<String>>,
    ptx_archs: Option<Vec<String>>,
    minimum_driver: Option<String>,
}

#[derive(Serialize)]
struct Library<'a> {
    version: Option<&'a str>,
    path: Cow<'a, str>,
}

#[derive(Serialize)]
struct Driver<'a> {
    version: &'a str,
}

#[derive(Serialize)]
struct Gpu<'a> {
    name: &'a str,
    arch: Option<String>,
    visible: bool,
}

#[derive(Serialize)]
struct Model<'a> {
    path: Cow<'a, str>,
    kind: String,
}

pub(super) fn document<'a>(report: &'a Report, others: &'a [Libtorch]) -> Document<'a> {
    let (facts, machine) = (&report.facts, report.facts.machine.as_ref());
    let driver = facts
        .settings
        .driver
        .as_ref()
        .or_else(|| machine?.driver.as_ref());
    let gpus = machine
        .iter()
        .flat_map(|machine| &machine.gpus)
        .map(|gpu| Gpu {
            name: &gpu.name,
            arch: gpu.capability.map(|capability| capability.to_string()),
            visible: gpu.is_visible,
        });
    Document {
        schema: 1,
        diagnostics: json::diagnostics(&report.diagnostics),
        libtorch: facts.install().map(|install| chosen(facts, install)),
        other_installs: others.iter().map(install_summary).collect(),
        cuda: facts.cuda().map(library),
        cudnn: facts.cudnn().map(library),
        driver: driver.map(|driver| Driver {
            version: driver.as_str(),
        }),
        gpus: gpus.collect(),
        torch_sys: facts
            .project
            .torch_sys
            .as_ref()
            .map(|torch_sys| torch_sys.version.as_str()),
        models: facts.models.iter().map(model).collect(),
        trial: json::trial(&report.trial),
    }
}

fn model(examined: &ModelFacts) -> Model<'_> {
    Model {
        path: examined.model.path.to_string_lossy(),
        kind: examined.model.content.to_string(),
    }
}

fn text(version: &Option<Version>) -> Option<&str> {
    version.as_ref().map(Version::as_str)
}

fn install_summary(libtorch: &Libtorch) -> InstallSummary<'_> {
    InstallSummary {
        root: libtorch.root.to_string_lossy(),
        lib_dir: libtorch.lib_dir.to_string_lossy(),
        layout: libtorch.distribution(),
        version: text(&libtorch.version),
        backend: libtorch
            .backend
            .map_or("cpu", |backend| backend.names().word),
        cxx11_abi: libtorch.cxx11_abi,
        debug: libtorch.debug,
        r#static: libtorch.is_static,
        cpu: libtorch.cpu.map(|cpu| cpu.to_string()),
        cuda_version: text(&libtorch.built_against.cuda),
        cudnn_version: text(&libtorch.built_against.cudnn),
    }
}

fn chosen<'a>(facts: &Facts, install: &'a Install) -> ChosenInstall<'a> {
    // A libtorch without a GPU backend is known to have no kernels.
    let list = |names: fn(&Kernels) -> Vec<String>| {
        install
            .kernels
            .as_ref()
            .map(names)
            .or(install.libtorch.backend.is_none().then(Vec::new))
    };
    ChosenInstall {
        install: install_summary(&install.libtorch),
        chosen_by: install.libtorch.chosen_by,
        gpu_archs: list(Kernels::machine_code),
        ptx_archs: list(Kernels::ptx),
        minimum_driver: facts.minimum_driver().map(|driver| driver.to_string()),
    }
}

fn library(loaded: &Loaded) -> Library<'_> {
    Library {
        version: text(&loaded.version),
        path: loaded.path.to_string_lossy(),
    }
}
