//! `check`: what would happen if these files were loaded now?

mod json;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use torch_link_guard_core::diagnostic::has_errors;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::model::Depth;
use torch_link_guard_core::policy;
use torch_link_guard_core::problem::bundle::FilesLost;
use torch_link_guard_core::problem::{Problems, Scope};
use torch_link_guard_core::process::{Process, Timing};
use torch_link_guard_core::request::Stage;

use crate::arguments::Check;
use crate::bundle::manifest::{self, Manifest};
use crate::flags::Flags;
use crate::inspection::{Inspection, Inspector};
use crate::output::{self, Outcome};

pub fn run(arguments: &Check, flags: &Flags, environment: &Environment) -> anyhow::Result<Outcome> {
    let inspector = Inspector::new(&arguments.loading, flags, environment, |_| Depth::Whole)?
        .for_target(arguments.target.map(|target| target.platform));
    let (mut worst, mut files) = (Outcome::Fine, Vec::new());
    for (path, lost) in arguments.files.iter().flat_map(|own| files_of(own)) {
        let path = &path;
        match lost.and_then(|lost| Ok((inspector.file(path)?, lost))) {
            Ok((mut inspection, lost)) => {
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
fn files_of(path: &Path) -> Vec<(PathBuf, anyhow::Result<Option<FilesLost>>)> {
    if !path.is_dir() {
        return vec![(path.to_owned(), Ok(None))];
    }
    match contents_of(path).with_context(|| format!("cannot check {}", path.display())) {
        Ok((inputs, mut lost)) => {
            let inputs = inputs.into_iter();
            inputs.map(|own| (own, Ok(lost.take()))).collect()
        }
        Err(error) => vec![(path.to_owned(), Err(error))],
    }
}

fn contents_of(bundle: &Path) -> anyhow::Result<(Vec<PathBuf>, Option<FilesLost>)> {
    ensure!(
        bundle.join(manifest::NAME).try_exists()?,
        "it is a folder, and has no {}: name the files in it",
        manifest::NAME
    );
    let manifest = Manifest::read(bundle)?;
    let (inputs, lost) = (manifest.inputs(bundle), manifest.lost(bundle));
    ensure!(
        !inputs.is_empty(),
        "it is a bundle without a program: name the files in it"
    );
    Ok((inputs, (!lost.is_empty()).then_some(FilesLost(lost))))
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
