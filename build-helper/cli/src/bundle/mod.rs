//! `bundle`: a folder that still works after the install it came from is gone.

mod copy;
mod destination;
mod manifest;
mod patch;
mod plan;
mod requirements;
mod staging;
mod summary;
mod verify;

use anyhow::Context;
use torch_link_guard_core::diagnostic::has_errors;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::facts::Program;
use torch_link_guard_core::process::Process;

use crate::arguments::Bundle;
use crate::check;
use crate::flags::Flags;
use crate::inspection::Inspector;
use crate::interrupt;
use crate::output::{self, Outcome};
use destination::Destination;
use plan::Plan;
use requirements::Requirements;
use staging::Staging;

pub fn run(
    arguments: &Bundle,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Outcome> {
    let inspector = Inspector::new(&arguments.loading, flags, environment)?;
    let Some(programs) = examine_inputs(arguments, &inspector)? else {
        return Ok(Outcome::ErrorsFound);
    };
    let requirements = Requirements::of(&programs);
    let processes: Vec<Process> = programs
        .into_iter()
        .map(|program| program.process)
        .collect();
    let plan = Plan::new(&processes)?;
    let destination = Destination::new(&arguments.out)?;
    destination.require_apart_from(&processes)?;
    destination.require_replaceable()?;

    output::print(&summary::contents(&plan, &requirements))?;
    if !arguments.dry_run {
        interrupt::catch()?;
        let staging = Staging::begin(&destination)?;
        copy::all(&plan, staging.folder())
            .and_then(|()| manifest::write(plan.names(), staging.folder()))
            .with_context(|| format!("{} was left as it was", arguments.out.display()))?;
        let problems = verify::staged(&plan, staging.folder(), &inspector)?;
        if !problems.is_empty() {
            output::print(&summary::rejected(&arguments.out, &problems))?;
            return Ok(Outcome::ErrorsFound);
        }
        interrupt::check()?;
        staging.commit()?;
    }
    output::print(&summary::verdict(&arguments.out, &plan, arguments.dry_run))?;
    Ok(Outcome::Fine)
}

/// Prints what is wrong with each input. None if any of them is broken.
fn examine_inputs(
    arguments: &Bundle,
    inspector: &Inspector,
) -> anyhow::Result<Option<Vec<Program>>> {
    let mut programs = Vec::new();
    for path in &arguments.files {
        let inspection = inspector.file(path)?;
        if has_errors(&inspection.diagnostics) {
            output::print(&check::render(path, &inspection))?;
        } else {
            output::print(&output::render(&inspection.diagnostics))?;
            programs.push(inspection.program);
        }
    }
    Ok((programs.len() == arguments.files.len()).then_some(programs))
}
