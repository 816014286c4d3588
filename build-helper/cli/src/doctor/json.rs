//! `doctor --json`.

use serde_json::{Value, json};
use torch_link_guard_core::analysis::Survey;
use torch_link_guard_core::install::nvidia::Loaded;
use torch_link_guard_core::install::{Kernels, Libtorch};
use torch_link_guard_core::version::Version;

use super::Findings;
use crate::output;

pub(super) fn document(findings: &Findings) -> Value {
    let (survey, machine) = (findings.survey.as_ref(), findings.machine.as_ref());
    let local_driver = machine.and_then(|machine| machine.driver.as_ref());
    let gpus = machine.iter().flat_map(|machine| &machine.gpus).map(|gpu| {
        json!({"name": gpu.name, "arch": gpu.capability.map(|capability| capability.to_string()), "visible": gpu.is_visible})
    });
    json!({
        "schema": 1,
        "diagnostics": output::diagnostics_json(&findings.diagnostics),
        "libtorch": survey.map(chosen),
        "other_installs": findings.others.iter().map(install).collect::<Value>(),
        "cuda": survey.and_then(|survey| survey.cuda.as_ref()).map(loaded),
        "cudnn": survey.and_then(|survey| survey.cudnn.as_ref()).map(loaded),
        "driver": findings.settings.driver.as_ref().or(local_driver).map(|driver| json!({"version": driver.as_str()})),
        "gpus": gpus.collect::<Value>(),
        "torch_sys": findings.project.torch_sys.as_ref().map(|torch_sys| torch_sys.version.as_str()),
        "model": findings.model.as_ref().map(|model| json!({"path": model.path.to_string_lossy(), "kind": model.summary()})),
    })
}

fn text(version: &Option<Version>) -> Option<&str> {
    version.as_ref().map(Version::as_str)
}

fn install(libtorch: &Libtorch) -> Value {
    json!({
        "root": libtorch.root.to_string_lossy(),
        "lib_dir": libtorch.lib_dir.to_string_lossy(),
        "layout": libtorch.layout(),
        "version": text(&libtorch.version),
        "backend": libtorch.backend.map_or("cpu", |backend| backend.facts().word),
        "cxx11_abi": libtorch.cxx11_abi,
        "debug": libtorch.debug,
        "static": libtorch.is_static,
        "cpu": libtorch.cpu.map(|cpu| cpu.to_string()),
        "cuda_version": text(&libtorch.built_against.cuda),
        "cudnn_version": text(&libtorch.built_against.cudnn),
    })
}

fn chosen(survey: &Survey) -> Value {
    // A libtorch without a GPU backend is known to have no kernels; otherwise null is "unknown".
    let list = |names: fn(&Kernels) -> Vec<String>| {
        survey
            .kernels
            .as_ref()
            .map(names)
            .or(survey.libtorch.backend.is_none().then(Vec::new))
    };
    let mut document = install(&survey.libtorch);
    document["chosen_by"] = json!(survey.libtorch.chosen_by);
    document["gpu_archs"] = json!(list(Kernels::machine_code));
    document["ptx_archs"] = json!(list(Kernels::ptx));
    document["minimum_driver"] = json!(text(&survey.minimum_driver()));
    document
}

fn loaded(library: &Loaded) -> Value {
    json!({"version": text(&library.version), "path": library.path.to_string_lossy()})
}
