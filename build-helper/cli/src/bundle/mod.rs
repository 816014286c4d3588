//! `bundle`: copies programs and their libraries into a folder that works without the libtorch install.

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
    print_unless_json(arguments, &output::render(&warnings))?;
    diagnostics.extend(warnings);
    destination::require_sources_outside(&folder, &plan, &inspections)?;
    let refusal = || format!("will not write to {}", folder.display());
    // Refuse a folder that is neither empty nor a bundle before anything is created in it.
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
            // Check again in the real folder, where the loader might pick one of the user's own files.
            let in_place = write::verify(&plan, &folder, &folder, &inspector, None)?;
            found.diagnostics.extend(in_place.diagnostics);
        }
        print_unless_json(arguments, &output::render(&found.diagnostics))?;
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

/// Returns the settings of the project that built the first input, with the variables and flags applied. A choice of
/// backend that was made only for this machine is ignored, because the bundle must suit the project's target machine.
fn settings(
    arguments: &Bundle,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Settings> {
    let project_settings = target_folder::settings_for(&arguments.files[0])?;
    let mut settings = flags.apply(with_variables(project_settings, environment)?);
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

/// Prints text, unless the command prints JSON.
fn print_unless_json(arguments: &Bundle, text: &str) -> anyhow::Result<()> {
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
        let found = &mut inspection.diagnostics;
        if plan::reason_to_keep_backend(&inspection.program).is_none() {
            found.retain(|diagnostic| diagnostic.code != Code::BackendAlwaysLoaded);
        }
        for diagnostic in found
            .iter_mut()
            .filter(|diagnostic| diagnostic.code == Code::ModelNotTorchscript)
        {
            diagnostic.fix += &format!("\n{USE_INCLUDE}");
        }
        found.retain(|diagnostic| diagnostic.is_error() || !diagnostics.contains(diagnostic));
        diagnostics.extend(found.iter().cloned());
        let text = match has_errors(found) {
            true => inspection::render(path, &inspection),
            false => output::render(&inspection.diagnostics),
        };
        print_unless_json(arguments, &text)?;
        inspections.push(inspection);
    }
    Ok((inspections, diagnostics))
}

/// Returns the plan, with warnings about anything that the bundle may lack.
fn plan(
    arguments: &Bundle,
    folder: &Path,
    inspections: &[Inspection],
    inspector: &Inspector,
) -> anyhow::Result<(Plan, Vec<Diagnostic>)> {
    let processes: Vec<&Process> = inspections
        .iter()
        .map(|inspection| &inspection.program.process)
        .collect();
    let programs = Vec::from_iter(inspections.iter().map(|inspection| &inspection.program));
    let mut plan = Plan::new(
        &programs,
        arguments.lib_dir.clone().unwrap_or_default(),
        arguments.gpu_dir.clone(),
    )?;
    let (settings, mut problems) = (&inspector.settings, Problems::default());
    for (process, plug_in) in inspections
        .iter()
        .flat_map(|inspection| &inspection.plug_ins)
    {
        plan.add_libraries(process, Some(*plug_in))?;
    }
    // One program is enough. Each other program of the same install would repeat the warning.
    if let Some(first) = inspections
        .iter()
        .find(|inspection| inspection.program.process.libtorch().is_some())
    {
        extras::add_top_library(&mut plan, &first.program, &mut problems)?;
    }
    if settings.backend == BackendChoice::Cpu {
        let still_linked = processes
            .iter()
            .find_map(|process| BackendStillLinked::of(process));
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
