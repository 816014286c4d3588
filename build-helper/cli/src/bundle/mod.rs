//! `bundle`: a folder that still works after the install it came from is gone.

mod copy;
mod destination;
mod digests;
mod extras;
mod glibc;
mod handover;
mod json;
pub mod manifest;
mod patch;
mod plan;
mod requirements;
mod staging;
mod stamp;
mod summary;
mod tree;
mod update;
mod verify;
mod writing;

use std::path::Path;

use torch_link_guard_core::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::model::Depth;
use torch_link_guard_core::policy;
use torch_link_guard_core::problem::Problems;
use torch_link_guard_core::process::Process;
use torch_link_guard_core::request::Stage;

use crate::arguments::Bundle;
use crate::flags::Flags;
use crate::inspection::{Inspection, Inspector};
use crate::output::{self, Outcome};
use crate::{check, interrupt};
use destination::Destination;
use digests::Digests;
use patch::Role;
use plan::Plan;
use requirements::Requirements;
use staging::Staging;
use update::Update;

pub fn run(
    arguments: &Bundle,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Outcome> {
    arguments.validate()?;
    let say = |text: &str| match arguments.json {
        true => Ok(()),
        false => output::print(text),
    };
    let (out, destination) = (&arguments.out, Destination::new(&arguments.out)?);
    let digests = Digests::load(&destination.path, environment);
    // The weights of a model that is in the bundle have had their checksums read.
    let depth = |model: &Path| {
        if digests.has_met(model) {
            Depth::Code
        } else {
            Depth::Whole
        }
    };
    let inspector = Inspector::new(&arguments.loading, flags, environment, depth)?;
    let (mut inspections, mut diagnostics) = (Vec::new(), Vec::<Diagnostic>::new());
    for path in &arguments.files {
        let inspection = inspector.file(path)?;
        say(&match has_errors(&inspection.diagnostics) {
            true => check::render(path, &inspection),
            false => output::render(&inspection.diagnostics),
        })?;
        diagnostics.extend(inspection.diagnostics.iter().cloned());
        inspections.push(inspection);
    }
    if has_errors(&diagnostics) {
        if arguments.json {
            output::print_json(&json::document(out, &diagnostics, None, false))?;
        }
        return Ok(Outcome::ErrorsFound);
    }

    let (plan, warnings) = plan(arguments, &inspections, &inspector)?;
    let requirements = Requirements::of(&inspections);
    destination.require_apart_from(&plan, &inspections)?;
    let mut update = Update::new(&plan, &destination.path, &digests)?;
    say(&summary::contents(&plan, &update, &requirements))?;
    say(&output::render(&warnings))?;
    diagnostics.extend(warnings);
    let mut is_written = false;
    if has_errors(&diagnostics) {
        say(&summary::rejected(out, &[]))?;
    } else if !arguments.dry_run {
        interrupt::catch()?;
        let staging = Staging::begin(&destination)?;
        match writing::write(&plan, staging, digests, &inspector)? {
            Ok(last) => (update, is_written) = (last, true),
            Err(errors) => {
                say(&summary::rejected(out, &errors))?;
                diagnostics.extend(errors);
            }
        }
    }
    if arguments.json {
        let planned = Some((&plan, &requirements, &update));
        output::print_json(&json::document(out, &diagnostics, planned, is_written))?;
    } else if !has_errors(&diagnostics) {
        say(&summary::verdict(out, &plan, &update, arguments.dry_run))?;
    }
    Ok(output::outcome(&diagnostics))
}

/// With what the plan cannot make sure of.
fn plan(
    arguments: &Bundle,
    inspections: &[Inspection],
    inspector: &Inspector,
) -> anyhow::Result<(Plan, Vec<Diagnostic>)> {
    let processes: Vec<&Process> = inspections.iter().map(|own| &own.program.process).collect();
    let mut plan = Plan::new(&processes, arguments.lib_dir.clone().unwrap_or_default())?;
    let mut problems = Problems::default();
    for (process, plug_in) in inspections.iter().flat_map(|own| &own.plug_ins) {
        plan.add_libraries(process, Some(*plug_in))?;
    }
    // Programs of one install would each repeat its warning.
    if let Some(first) = inspections
        .iter()
        .find(|own| own.program.process.libtorch().is_some())
    {
        extras::add_top_library(&mut plan, &first.program, &mut problems)?;
    }
    extras::add_data(&mut plan, &processes, &mut problems)?;
    for model in &inspector.settings.models {
        let name = torch_link_guard_core::paths::name_of(model);
        plan.add_plain(name.as_ref(), model, Role::Model, None)?;
    }
    plan.finish()?;
    Ok((
        plan,
        policy::apply(&problems, &inspector.settings, &Stage::Inspection),
    ))
}
