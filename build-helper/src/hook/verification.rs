//! Arranges for the linked files to be checked: by the hook, or failing that through a probe.

use std::io;
use std::path::PathBuf;

use torch_link_guard_core::checks::install::facts::Install;
#[cfg(feature = "trial")]
use torch_link_guard_core::checks::trial::messages::TrialSkipped;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::facts::models::ModelFacts;
use torch_link_guard_core::hook::messages::{NoHook, Unverified};
use torch_link_guard_core::hook::{Plan, clang, command};
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_core::report::diagnostic::{Diagnostic, framed, has_errors};
use torch_link_guard_core::report::policy;
use torch_link_guard_core::report::problem::{Problems, Scope};
use torch_link_guard_core::request::{LinkCommand, Mode, Stage, Surroundings};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::choices::{Rpath, Trial, Verify};
use torch_link_guard_core::settings::messages::NoModelFile;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Os;

use super::installation::Hook;
use super::linker::Linker;
use crate::cargo::build::Build;
use crate::cargo::directive::Directive;
use crate::cargo::rustc;
use crate::error::Failure;
use crate::link::plan::Link;
use crate::link::staging;
use crate::warnings::Messages;

const MODEL_IS_MISSING: &str = "torch-link-guard-says-that-a-model-is-missing.o";

/// Builds the plan that tells the hook how to check each linked file.
pub fn plan(
    build: &Build,
    report: &Report,
    install: &Install,
    mode: Mode,
    mut surroundings: Surroundings,
) -> Plan {
    let facts = &report.facts;
    let is_windows = build.target.platform.os == Os::Windows;
    // On Windows the install's folders stand for the staged DLLs, which have already been compared with them.
    let lacks_absolute_rpath =
        facts.settings.rpath != Rpath::Absolute || is_windows && mode != Mode::Verify;
    surroundings.assumed_folders = if lacks_absolute_rpath {
        install.layout.folders.clone()
    } else {
        Vec::new()
    };
    // The linker writes the program to one of the staging folders, and Cargo runs it from another.
    if is_windows {
        surroundings.assumed_folders.extend(staging::folders(build));
    }

    let mut settings = facts.settings.clone();
    if mode == Mode::Dependents && settings.rpath != Rpath::Absolute {
        // Only the final package can set an `origin:` rpath.
        settings.rpath = Rpath::None;
    }
    let mut linked = facts.linked().cloned().unwrap_or_default();
    linked.profile_dir = build.profile_dir().map(Into::into);
    if !report.problems.has_faults_in(Scope::Process) {
        let stamped = facts
            .libraries()
            .iter()
            .filter_map(|library| Some((library.path.clone(), files::stamp(&library.file)?)));
        linked.trusted = stamped.collect();
    }
    // JSON holds only Unicode. Dropping one of these paths costs time or a hint, but never a check.
    linked.trusted.retain(|(path, _)| path.to_str().is_some());
    linked
        .also_searched
        .retain(|candidate| candidate.folder.to_str().is_some());
    surroundings
        .assumed_folders
        .retain(|folder| folder.to_str().is_some());
    Plan {
        settings,
        surroundings,
        linked,
        models: facts
            .models
            .iter()
            .map(ModelFacts::for_link_check)
            .collect(),
        may_separate: mode == Mode::Link,
        ..Plan::default()
    }
}

/// Returns the error that a link gets for missing models, unless the settings allow it.
pub fn missing_models_error(missing_models: &[PathBuf], facts: &Facts) -> Option<String> {
    let mut problems = Problems::default();
    let missing = missing_models.iter().map(|path| NoModelFile {
        path: path.clone(),
        cause: io::Error::new(io::ErrorKind::NotFound, "there is no such file"),
    });
    problems.add(Scope::Model, missing);
    let diagnostics = policy::apply(&problems, &facts.settings, &Stage::AfterLink);
    has_errors(&diagnostics).then(|| framed(&diagnostics))
}

/// Installs a hook that reports the missing libtorch when a link fails or needs libtorch.
pub fn without_libtorch(
    build: &Build,
    linker: &Linker,
    settings: &Settings,
    diagnostics: &[Diagnostic],
) -> Result<Vec<Directive>, Failure> {
    let is_wanted = !build.system().hook_is_optional() || settings.msvc_hook;
    let Some(hook) = is_wanted
        .then(|| Hook::install(build, linker))
        .transpose()?
        .flatten()
    else {
        return Ok(Vec::new());
    };
    let errors: Vec<_> = diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.is_error())
        .cloned()
        .collect();
    hook.write_plan(
        build,
        Plan {
            settings: settings.clone(),
            without_libtorch: Some(framed(&errors)),
            ..Plan::default()
        },
    )?;
    Ok(hook.directives)
}

/// Installs the hook, or else verifies a probe link. `link` is `None` if the user's own arguments link libtorch.
pub fn set_up(
    build: &Build,
    linker: &Linker,
    mut plan: Plan,
    mode: Mode,
    link: Option<&Link>,
    messages: &mut Messages,
) -> Result<Vec<Directive>, Failure> {
    let is_strict = plan.settings.verify == Verify::Strict;
    let cause = if mode == Mode::Dependents {
        NoHook::InDependents
    } else if build.system().hook_is_optional() && !plan.settings.msvc_hook {
        NoHook::NotAskedFor
    } else if let Some(mut hook) = Hook::install(build, linker)? {
        if is_strict {
            hook.set_tripwire(build)?;
        }
        plan.reported = messages
            .shown
            .iter()
            .map(|diagnostic| diagnostic.message.clone())
            .collect();
        hook.write_plan(build, plan)?;
        return Ok(hook.directives);
    } else {
        NoHook::NoRoute {
            linker: linker.name.clone(),
        }
    };
    #[cfg(feature = "trial")]
    if plan.settings.trial == Trial::Program {
        let reason = "the level `program` needs the hook, which this link does not have";
        messages.report([TrialSkipped(reason.to_owned())])?;
    }
    if plan.without_model.is_some() && mode != Mode::Dependents {
        // Without a hook, only the linker can fail the build. It cannot find this file, and prints its name.
        return Ok(vec![Directive::LinkArg(MODEL_IS_MISSING.to_owned())]);
    }
    let Some(link) = link.filter(|_| !plan.linked.is_static) else {
        return messages
            .report([Unverified::Nothing(cause)])
            .map(|()| Vec::new());
    };
    let is_not_kept = |kept: &PathBuf| {
        link.not_kept
            .iter()
            .any(|other| files::same_file(kept, other))
    };
    plan.settings.keep.retain(|kept| !is_not_kept(kept));
    let probe = rustc::probe(build, link.core_symbol.as_slice(), &link.directives)?;
    let unverified = match probe.output {
        Err(stderr) => Some(Unverified::ProbeFails { cause, stderr }),
        Ok(output) => {
            let command = LinkCommand {
                is_test: true,
                ..command::describe(&clang::quoted_words(&probe.command))
            };
            // An error is kept in `messages`, so `report` below returns it.
            let _ = messages.show(
                plan.check(&output, command, None, build.environment)
                    .diagnostics,
            );
            let probe_is_enough = match cause {
                NoHook::InDependents => true,
                NoHook::NotAskedFor => !is_strict,
                NoHook::NoRoute { .. } => false,
            };
            (!probe_is_enough).then_some(Unverified::OnlyProbe(cause))
        }
    };
    messages.report(unverified).map(|()| Vec::new())
}
