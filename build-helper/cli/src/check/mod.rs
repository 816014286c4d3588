//! `check`: what would happen if these files were loaded now?

mod json;
mod tree;

use std::path::{Path, PathBuf};

use torch_link_guard_core::diagnostic::has_errors;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::model::Depth;
use torch_link_guard_core::policy;
use torch_link_guard_core::problem::bundle::FilesLost;
use torch_link_guard_core::problem::{Problems, Scope};
use torch_link_guard_core::process::{Process, Timing};
use torch_link_guard_core::request::Stage;

use crate::arguments::Check;
use crate::bundle::manifest::Manifest;
use crate::flags::Flags;
use crate::inspection::{Inspection, Inspector};
use crate::output::{self, Outcome};

pub fn run(arguments: &Check, flags: &Flags, environment: &Environment) -> anyhow::Result<Outcome> {
    let inspector = Inspector::new(&arguments.loading, flags, environment, |_| Depth::Whole)?;
    let (mut worst, mut files) = (Outcome::Fine, Vec::new());
    for (path, lost) in arguments.files.iter().flat_map(|own| files_of(own)) {
        let path = &path;
        match inspector.file(path) {
            Ok(mut inspection) => {
                let mut problems = Problems::default();
                problems.add(Scope::Process, lost);
                let warnings = policy::apply(&problems, &inspector.settings, &Stage::Inspection);
                inspection.diagnostics.extend(warnings);
                worst = worst.max(output::outcome(&inspection.diagnostics));
                if arguments.json {
                    files.push(json::File::new(path, inspection));
                } else {
                    let tree = arguments
                        .tree
                        .then(|| tree::render(&inspection.program.process));
                    output::print(&(tree.unwrap_or_default() + &render(path, &inspection)))?;
                }
            }
            // The other files still get their answer.
            Err(error) => {
                worst = Outcome::CouldNotRun;
                output::complain(&error);
                files.push(json::File::unreadable(path, &error));
            }
        }
    }
    if arguments.json {
        output::print_json(&json::Document { schema: 1, files })?;
    }
    Ok(worst)
}

/// A bundle stands for the files that it was made of. The first of them reports what it has lost.
fn files_of(path: &Path) -> Vec<(PathBuf, Option<FilesLost>)> {
    let manifest = path.is_dir().then(|| Manifest::read(path).ok()).flatten();
    let manifest = manifest.unwrap_or_default();
    let inputs = manifest.inputs(path);
    if inputs.is_empty() {
        return vec![(path.to_owned(), None)];
    }
    let mut lost = Some(FilesLost(manifest.lost(path))).filter(|lost| !lost.0.is_empty());
    inputs.into_iter().map(|own| (own, lost.take())).collect()
}

pub fn render(path: &Path, inspection: &Inspection) -> String {
    let diagnostics = &inspection.diagnostics;
    let summary = if has_errors(diagnostics) {
        String::new()
    } else {
        summary(&inspection.program.process)
    };
    format!(
        "{}{}: {}{summary}\n",
        output::render(diagnostics),
        output::shown(path),
        output::verdict(diagnostics)
    )
}

fn summary(process: &Process) -> String {
    let libraries = process.libraries();
    let at_start = libraries
        .iter()
        .filter(|library| library.timing == Timing::Start)
        .count();
    let mut text = format!(
        ", {at_start} libraries at start and {} on demand",
        libraries.len() - at_start
    );
    if let Some(libtorch) = process.libtorch() {
        let backend = process
            .backend()
            .map_or("no separate GPU backend", |backend| backend.names().title);
        text.push_str(&format!(
            "\n  libtorch with {backend}, from {}",
            output::shown(libtorch.folder())
        ));
    }
    text
}
