//! The document that `setup --json` prints.

use serde_json::{Value, json};
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_loader::version::Version;

use super::{Report, Stage};
use crate::setup::choice::Origin;

fn series(version: &Version) -> String {
    let (major, minor) = version.series();
    format!("{major}.{minor}")
}

pub fn document(report: &Report, diagnostics: &[Diagnostic]) -> Value {
    let choice = report.choice.as_ref();
    let passed_over = report.passed_over.iter();
    let files = report.edits.files.iter();
    json!({
        "schema": 1,
        "diagnostics": crate::json::diagnostics(diagnostics),
        "choice": choice.map(|choice| json!({
            "tch": series(&choice.torch_sys.version),
            "libtorch": choice.release.as_str(),
            "cuda": choice.cuda().map(series),
        })),
        "passed_over": Vec::from_iter(passed_over.map(|(tch, incompatibility)| json!({
            "tch": series(tch),
            "reason": incompatibility.to_string(),
        }))),
        "root": choice.and_then(|choice| Some(choice.libtorch()?.root.to_string_lossy())),
        "download": choice.and_then(|choice| match &choice.origin {
            Origin::Installed(_) => None,
            Origin::Download { build, folder, index, .. } => Some(json!({
                "version": build.wheel_version(),
                "index": index.as_deref().map(crate::output::without_password),
                "megabytes": build.megabytes,
                "folder": folder.to_string_lossy(),
            })),
        }),
        "edits": Vec::from_iter(files.map(|file| json!({
            "path": file.path.to_string_lossy(),
            "changes": file.changes,
        }))),
        "trial": report.trial.as_ref().map(crate::json::trial),
        "changed": report.stage == Stage::Done,
    })
}
