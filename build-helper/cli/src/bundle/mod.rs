//! `bundle`: a folder that still works after the install it came from is gone.

mod destination;
pub mod digests;
mod extras;
pub mod manifest;
pub(crate) mod messages;
pub mod patch;
mod plan;
mod report;
mod stamp;
mod update;
mod work_folder;
mod write;

use std::path::Path;

use anyhow::{Context, ensure};
use digests::Digests;
use manifest::Manifest;
use messages::BackendStillLinked;
use plan::Plan;
use report::requirements::Requirements;
use report::{json, summary};
use torch_link_guard_core::catalog::ProcessExt;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::report::policy;
use torch_link_guard_core::report::problem::{Problems, Scope};
use torch_link_guard_core::request::Stage;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Settings};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::process::Process;
use torch_link_guard_loader::{files, paths};
use update::Update;
use work_folder::WorkFolder;
use write::Verification;

use crate::arguments::Bundle;
use crate::flags::{Flags, with_variables};
use crate::inspection::{self, Inspection, Inspector};
use crate::output::{self, Outcome};
use crate::{interrupt, target_folder};

pub fn run(
    arguments: &Bundle,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Outcome> {
    arguments.validate()?;
    let (out, folder) = (&arguments.out, destination::resolve(&arguments.out)?);
    let mut digests = Digests::load(&folder, environment);
    let settings = settings(arguments, flags, environment)?;
    for model in &settings.models {
        ensure!(
            !model.is_dir(),
            "the model {} is a folder; {USE_INCLUDE}",
            model.display()
        );
    }
    let depth = |model: &Path| digests.depth_for(model);
    let inspector = Inspector::new(&arguments.loading, settings, environment, depth)?;
    let (inspections, mut diagnostics) = inspect_inputs(arguments, &inspector)?;
    if has_errors(&diagnostics) {
        if arguments.json {
            output::print_json(&json::document(out, &diagnostics, None, false, &[]))?;
        }
        return Ok(Outcome::ErrorsFound);
    }

    let (plan, warnings) = plan(arguments, &folder, &inspections, &inspector)?;
    say(arguments, &output::render(&warnings))?;
    diagnostics.extend(warnings);
    destination::require_sources_outside(&folder, &plan, &inspections)?;
    let refusal = || format!("will not write to {}", folder.display());
    // A folder that is not ours is refused before anything is created in it.
    Manifest::read(&folder).with_context(refusal)?;
    let mut work = None;
    if !arguments.dry_run && !has_errors(&diagnostics) {
        interrupt::catch()?;
        work = Some(WorkFolder::create(&folder)?);
    }
    let update = Update::new(&plan, &folder, &digests).with_context(refusal)?;
    let (mut found, mut is_written) = (Verification::default(), false);
    if let Some(work) = work {
        found = write::run(&plan, &update, &work, digests, &inspector)?;
        is_written = !has_errors(&found.diagnostics);
        if is_written {
            // Only the folder itself shows whether a file of the user's gets in the loader's way.
            let in_place = write::verify(&plan, &folder, &folder, &inspector, None)?;
            found.diagnostics.extend(in_place.diagnostics);
        }
        say(arguments, &output::render(&found.diagnostics))?;
        diagnostics.extend(found.diagnostics);
    }

    let result = (&plan, &Requirements::of(&inspections), &update);
    if arguments.json {
        output::print_json(&json::document(
            out,
            &diagnostics,
            Some(result),
            is_written,
            &found.trials,
        ))?;
    } else if has_errors(&diagnostics) {
        output::print(&summary::rejected(out, is_written))?;
    } else {
        output::print(&summary::report(
            arguments,
            result,
            &diagnostics,
            &found.trials,
        ))?;
    }
    Ok(output::outcome(&diagnostics))
}

/// The project is that of the first input. What is shipped must suit the project's machine, and not this one.
fn settings(
    arguments: &Bundle,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Settings> {
    let of_project = target_folder::settings_for(&arguments.files[0])?;
    let mut settings = flags.apply(with_variables(of_project, environment)?);
    let origin = settings.origin(&settings::BACKEND);
    let is_for_this_machine = match origin {
        Origin::Local(_) => true,
        Origin::Variable => !settings.gpus.is_empty(),
        _ => false,
    };
    if is_for_this_machine && !settings.backend.demands_gpu() {
        (settings.backend, settings.backend_left_out_by) = (BackendChoice::Gpu, Some(origin));
    }
    Ok(settings)
}

const USE_INCLUDE: &str =
    "to ship weights, a vocabulary or other data, use --include in place of --model";

fn say(arguments: &Bundle, text: &str) -> anyhow::Result<()> {
    match arguments.json {
        true => Ok(()),
        false => output::print(text),
    }
}

/// Checks each input, and prints what is wrong with it. A warning that several inputs share is given once.
fn inspect_inputs(
    arguments: &Bundle,
    inspector: &Inspector,
) -> anyhow::Result<(Vec<Inspection>, Vec<Diagnostic>)> {
    let (mut inspections, mut diagnostics) = (Vec::new(), Vec::new());
    for path in &arguments.files {
        let mut inspection = inspector.file(path, None)?;
        let own = &mut inspection.diagnostics;
        for diagnostic in own
            .iter_mut()
            .filter(|own| own.code == Code::ModelNotTorchscript)
        {
            diagnostic.fix += &format!("\n{USE_INCLUDE}");
        }
        own.retain(|diagnostic| diagnostic.is_error() || !diagnostics.contains(diagnostic));
        diagnostics.extend(own.iter().cloned());
        let text = match has_errors(own) {
            true => inspection::render(path, &inspection),
            false => output::render(&inspection.diagnostics),
        };
        say(arguments, &text)?;
        inspections.push(inspection);
    }
    Ok((inspections, diagnostics))
}

/// Returns the plan, and warnings about what it cannot make sure of.
fn plan(
    arguments: &Bundle,
    folder: &Path,
    inspections: &[Inspection],
    inspector: &Inspector,
) -> anyhow::Result<(Plan, Vec<Diagnostic>)> {
    let processes: Vec<&Process> = inspections.iter().map(|own| &own.program.process).collect();
    let mut plan = Plan::new(&processes, arguments.lib_dir.clone().unwrap_or_default())?;
    let (settings, mut problems) = (&inspector.settings, Problems::default());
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
    if settings.backend == BackendChoice::Cpu {
        let still_linked = processes.iter().find_map(|own| BackendStillLinked::of(own));
        problems.add(Scope::Process, still_linked);
    }
    extras::add_data(&mut plan, &processes, &mut problems)?;
    for source in &arguments.include {
        let real = files::real(source);
        ensure!(
            !folder.starts_with(&real),
            "--include {} holds the bundle itself; name the files or folders in it",
            source.display()
        );
        let name = source.file_name().unwrap_or(paths::name_of(&real));
        plan.add_data(source, name.as_ref())?;
    }
    for model in &settings.models {
        plan.add_model(model)?;
    }
    plan.finish()?;
    Ok((plan, policy::apply(&problems, settings, &Stage::Inspection)))
}
