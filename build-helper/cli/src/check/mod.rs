//! `check`: what would happen if these files were loaded now?

mod json;
mod tree;

use std::path::Path;

use anyhow::Context;
use serde_json::json;
use torch_link_guard_core::analysis;
use torch_link_guard_core::catalog::Backend;
use torch_link_guard_core::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::loader::{Image, Timing};
use torch_link_guard_core::rules::{self, Expectation};
use torch_link_guard_core::settings::Settings;

use crate::arguments::{Check, Loading};
use crate::{Outcome, output};

pub struct Report {
    pub image: Image,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn examine(
    path: &Path,
    loading: &Loading,
    settings: &Settings,
    environment: &Environment,
) -> anyhow::Result<Report> {
    let loaded = analysis::load(path, loading.sysroot.as_deref(), |os| {
        loading.context(environment, os)
    });
    let mut image = loaded.with_context(|| format!("cannot check {}", path.display()))?;
    let expectation = Expectation {
        backend: settings.backend,
        keep: settings.keep.clone(),
        ..Expectation::default()
    };
    let diagnostics = settings.weigh(analysis::judge(&mut image, &expectation, |_| true));
    Ok(Report { image, diagnostics })
}

pub fn run(arguments: &Check, environment: &Environment) -> anyhow::Result<Outcome> {
    arguments.loading.validate()?;
    let settings = arguments.policy.settings(environment)?;
    let (mut worst, mut documents) = (Outcome::Fine, Vec::new());
    for path in &arguments.files {
        match examine(path, &arguments.loading, &settings, environment) {
            Ok(report) => {
                worst = worst.max(output::outcome(&report.diagnostics));
                if arguments.json {
                    documents.push(json::file(path, &report));
                } else {
                    let tree = if arguments.tree {
                        tree::render(&report.image)
                    } else {
                        String::new()
                    };
                    output::print(&format!("{tree}{}", render(path, &report)))?;
                }
            }
            // The other files still get their answer.
            Err(error) => {
                worst = Outcome::CouldNotRun;
                output::complain(&error);
                documents.push(json::unreadable(path, &error));
            }
        }
    }
    if arguments.json {
        output::print_json(&json!({"schema": 1, "files": documents}))?;
    }
    Ok(worst)
}

pub fn render(path: &Path, report: &Report) -> String {
    let (diagnostics, verdict) = (
        output::render(&report.diagnostics),
        output::verdict(&report.diagnostics),
    );
    let summary = if has_errors(&report.diagnostics) {
        String::new()
    } else {
        summary(&report.image)
    };
    format!("{diagnostics}{}: {verdict}{summary}\n", output::shown(path))
}

fn loaded_backend(image: &Image) -> Option<Backend> {
    let is_loaded = |backend: &Backend| {
        image
            .with_stem(backend.facts().library)
            .is_some_and(|object| object.timing == Timing::Start)
    };
    Backend::ALL.into_iter().find(is_loaded)
}

fn summary(image: &Image) -> String {
    let libraries = &image.objects[1..];
    let at_start = libraries
        .iter()
        .filter(|object| object.timing == Timing::Start)
        .count();
    let mut text = format!(
        ", {at_start} libraries at start and {} on demand",
        libraries.len() - at_start
    );
    if let Some(core) = rules::loaded_libtorch(image) {
        let backend = loaded_backend(image)
            .map_or("no separate GPU backend", |backend| backend.facts().title);
        text.push_str(&format!(
            "\n  libtorch with {backend}, from {}",
            output::shown(core.folder())
        ));
    }
    text
}
