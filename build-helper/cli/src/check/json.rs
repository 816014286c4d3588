//! `check --json`.

use std::path::Path;

use serde_json::{Value, json};
use torch_link_guard_core::diagnostic::has_errors;
use torch_link_guard_core::loader::{Cause, Failure, Image, Object, Timing};

use super::Report;
use crate::output;

pub fn file(path: &Path, report: &Report) -> Value {
    let image = &report.image;
    let loaded = image.objects[1..]
        .iter()
        .map(|object| library(image, object));
    let failed = image
        .failures
        .iter()
        .map(|failure| failed_library(image, failure));
    json!({
        "path": path.to_string_lossy(),
        "ok": !has_errors(&report.diagnostics),
        "backend": super::loaded_backend(image).map(|backend| backend.facts().word),
        "libraries": loaded.chain(failed).collect::<Value>(),
        "diagnostics": output::diagnostics_json(&report.diagnostics),
    })
}

pub fn unreadable(path: &Path, error: &anyhow::Error) -> Value {
    json!({"path": path.to_string_lossy(), "ok": false, "error": format!("{error:#}"), "libraries": [], "diagnostics": []})
}

fn library(image: &Image, object: &Object) -> Value {
    json!({
        "name": object.name.to_string_lossy(),
        "path": object.path.to_string_lossy(),
        "file": object.file.to_string_lossy(),
        "found_by": object.found_by.word(),
        "on_demand": object.timing != Timing::Start,
        "needed_by": object.parent.map(|parent| image.objects[parent].file_name()),
    })
}

fn failed_library(image: &Image, failure: &Failure) -> Value {
    const MOST_PLACES: usize = 256;
    let steps = match &failure.cause {
        Cause::Missing { searched } => searched.as_slice(),
        Cause::Invalid { .. } => &[],
    };
    let places = steps.iter().flat_map(|step| {
        step.folders
            .iter()
            .map(|folder| json!({"rule": step.found_by.word(), "folder": folder.to_string_lossy()}))
    });
    json!({
        "name": failure.name.to_string_lossy(),
        "path": null,
        "file": null,
        "found_by": null,
        "on_demand": failure.timing != Timing::Start,
        "needed_by": image.objects[failure.requester].file_name(),
        "searched": places.take(MOST_PLACES).collect::<Value>(),
    })
}
