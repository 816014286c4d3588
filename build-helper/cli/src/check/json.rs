//! The document that `check --json` prints.

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use torch_link_guard_core::catalog::ProcessExt;
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::settings::choices::Trial;
use torch_link_guard_loader::process::{self, Cause, FoundBy, Object, Process};

use crate::failure::Failure;
use crate::inspection::Inspection;
use crate::json;
use crate::starts::Starts;

/// The most searched folders that are listed for one missing library.
const MAX_SEARCHED_FOLDERS: usize = 256;

#[derive(Serialize)]
pub struct Document {
    pub schema: u32,
    pub files: Vec<File>,
    /// These fields are present only if a file could not be checked.
    #[serde(flatten)]
    pub failure: Option<Failure>,
}

#[derive(Serialize)]
pub struct File {
    path: String,
    ok: bool,
    #[serde(flatten)]
    read_result: ReadResult,
    /// This is present only for a program that was built with `Load::IfGpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    starts: Option<Starts>,
    libraries: Vec<Library>,
    diagnostics: Vec<Value>,
    trial: Value,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ReadResult {
    Read { backend: Option<&'static str> },
    Failed { error: String },
}

#[derive(Serialize)]
struct Library {
    name: String,
    path: Option<String>,
    file: Option<String>,
    found_by: Option<&'static str>,
    on_demand: bool,
    needed_by: Option<String>,
    /// The folders that the loader searched. This is present only for a library that was not loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    searched: Option<Vec<SearchedFolder>>,
}

#[derive(Serialize)]
struct SearchedFolder {
    rule: &'static str,
    folder: String,
}

impl File {
    pub fn new(path: &Path, inspection: Inspection) -> Self {
        let process = &inspection.program.process;
        let loaded = process
            .libraries()
            .iter()
            .map(|library| Library::loaded(process, library));
        let failed = process
            .failures
            .iter()
            .map(|failure| Library::failed(process, failure));
        Self {
            path: path.display().to_string(),
            ok: !has_errors(&inspection.diagnostics),
            read_result: ReadResult::Read {
                backend: process.backend().map(|backend| backend.names().word),
            },
            starts: Starts::of(&inspection.program),
            libraries: loaded.chain(failed).collect(),
            diagnostics: json::diagnostics(&inspection.diagnostics),
            trial: json::trial(&inspection.trial),
        }
    }

    /// Returns the entry for a bundle in which no input could be checked.
    pub fn for_bundle(folder: &Path, diagnostics: Vec<Diagnostic>) -> Self {
        Self {
            path: folder.display().to_string(),
            ok: !has_errors(&diagnostics),
            read_result: ReadResult::Read { backend: None },
            starts: None,
            libraries: Vec::new(),
            diagnostics: json::diagnostics(&diagnostics),
            trial: json::trial(&TrialReport::skipped(Trial::Off, "the bundle is damaged")),
        }
    }

    pub fn unreadable(path: &Path, error: &anyhow::Error) -> Self {
        Self {
            path: path.display().to_string(),
            ok: false,
            read_result: ReadResult::Failed {
                error: format!("{error:#}"),
            },
            starts: None,
            libraries: Vec::new(),
            diagnostics: Vec::new(),
            trial: json::trial(&TrialReport::skipped(Trial::Off, "the file cannot be read")),
        }
    }
}

impl Library {
    fn loaded(process: &Process, library: &Object) -> Self {
        Self {
            name: library.name.display().to_string(),
            path: Some(library.path.display().to_string()),
            file: Some(library.file.display().to_string()),
            found_by: Some(rule_name(library.found_by)),
            on_demand: !library.timing.is_before_main(),
            needed_by: library
                .parent
                .map(|parent| process.objects[parent].file_name()),
            searched: None,
        }
    }

    fn failed(process: &Process, failure: &process::Failure) -> Self {
        let steps = match &failure.cause {
            Cause::Missing { searched } => searched.as_slice(),
            Cause::Invalid { .. } => &[],
        };
        let searched = steps.iter().flat_map(|step| {
            step.folders.iter().map(|folder| SearchedFolder {
                rule: rule_name(step.found_by),
                folder: folder.display().to_string(),
            })
        });
        Self {
            name: failure.name.display().to_string(),
            path: None,
            file: None,
            found_by: None,
            on_demand: !failure.timing.is_before_main(),
            needed_by: Some(process.objects[failure.requester].file_name()),
            searched: Some(searched.take(MAX_SEARCHED_FOLDERS).collect()),
        }
    }
}

fn rule_name(rule: FoundBy) -> &'static str {
    match rule {
        FoundBy::Path => "path",
        FoundBy::Interpreter => "interpreter",
        FoundBy::Preload => "preload",
        FoundBy::Rpath => "rpath",
        FoundBy::LibraryPath => "library-path",
        FoundBy::Runpath => "runpath",
        FoundBy::Cache => "cache",
        FoundBy::SystemFolder => "system-folder",
        FoundBy::ProgramFolder => "program-folder",
        FoundBy::WorkingFolder => "working-folder",
    }
}
