//! `bundle`: a folder that still works after the install it came from is gone.

mod copy;
mod destination;
mod host;
mod interrupt;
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
use torch_link_guard_core::loader::Image;
use torch_link_guard_core::settings::Settings;

use crate::arguments::Bundle;
use crate::{Outcome, check, output};
use destination::Destination;
use plan::Plan;
use requirements::Requirements;
use staging::Staging;

pub fn run(arguments: &Bundle, environment: &Environment) -> anyhow::Result<Outcome> {
    arguments.loading.validate()?;
    let settings = arguments.policy.settings(environment)?;
    let Some(images) = examine_inputs(arguments, &settings, environment)? else {
        return Ok(Outcome::ErrorsFound);
    };
    let (plan, requirements) = (Plan::new(&images)?, Requirements::of(&images));
    let destination = Destination::new(&arguments.out)?;
    destination.require_apart_from(&images)?;
    destination.require_replaceable()?;
    drop(images);

    output::print(&summary::contents(&plan, &requirements))?;
    if !arguments.dry_run {
        interrupt::catch()?;
        let staging = Staging::begin(&destination)?;
        copy::all(&plan, staging.folder())
            .and_then(|()| manifest::write(plan.names(), staging.folder()))
            .with_context(|| format!("{} was left as it was", arguments.out.display()))?;
        let problems = verify::staged(
            &plan,
            staging.folder(),
            &arguments.loading,
            &settings,
            environment,
        )?;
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
    settings: &Settings,
    environment: &Environment,
) -> anyhow::Result<Option<Vec<Image>>> {
    let mut images = Vec::new();
    for path in &arguments.files {
        let report = check::examine(path, &arguments.loading, settings, environment)?;
        if has_errors(&report.diagnostics) {
            output::print(&check::render(path, &report))?;
        } else {
            output::print(&output::render(&report.diagnostics))?;
            images.push(report.image);
        }
    }
    Ok((images.len() == arguments.files.len()).then_some(images))
}
