//! One call of the guard, from the settings to the directives.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use torch_link_guard_core::choices::{Rpath, Verify};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::facts::Install;
use torch_link_guard_core::pipeline::{self, Report};
use torch_link_guard_core::problem::Scope;
use torch_link_guard_core::problem::locate::LibtorchDeferred;
use torch_link_guard_core::problem::settings::CalledTwice;
use torch_link_guard_core::request::{Mode, Surroundings};
use torch_link_guard_core::settings::Settings;

use crate::cargo::Build;
use crate::directive::{self, Directive};
use crate::error::Error;
use crate::libtorch::Libtorch;
use crate::linker::Linker;
use crate::messages::Messages;
use crate::{link, pins, request, staging, startup, verification, watch};

static HAS_RUN: AtomicBool = AtomicBool::new(false);

/// What a call does where no libtorch is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfUnset {
    Fail,
    /// Until a link needs it.
    Warn,
}

pub fn run(
    environment: &Environment,
    settings: Settings,
    mode: Mode,
    if_unset: IfUnset,
) -> Result<Option<Libtorch>, Error> {
    if HAS_RUN.load(Ordering::Relaxed) {
        return Err(CalledTwice.into());
    }
    let (libtorch, mut directives) = if environment.get("DOCS_RS").is_some() {
        let out_dir = environment.peek("OUT_DIR").map(Path::new);
        let startup = out_dir.map(|folder| startup::generate(folder, None, settings.backend));
        (None, Vec::from_iter(startup.transpose()?))
    } else {
        guard(&Build::new(environment)?, settings, mode, if_unset)?
    };
    directives.extend(
        environment
            .consulted()
            .into_iter()
            .map(Directive::RerunIfEnvChanged),
    );
    directive::print(&directives);
    HAS_RUN.store(true, Ordering::Relaxed);
    Ok(libtorch)
}

fn guard(
    build: &Build,
    settings: Settings,
    mode: Mode,
    if_unset: IfUnset,
) -> Result<(Option<Libtorch>, Vec<Directive>), Error> {
    let mut request = request::request(build, settings, mode)?;
    let location = pipeline::locate(&request, build.environment);
    let libtorch = location.as_ref().and_then(|located| located.as_ref().ok());
    let linker = Linker::detect(build, libtorch.map(|libtorch| libtorch.lib_dir.as_path()))?;
    request.surroundings = request::surroundings(build, &linker, &request.settings);
    let surroundings = request.surroundings.clone();
    let report = pipeline::run_located(request, location, build.environment);
    let facts = &report.facts;

    let mut messages = Messages::new(facts);
    let (mut directives, mut watched) = (Vec::new(), Vec::new());
    match (&facts.install, &facts.no_libtorch) {
        (Some(install), _) => {
            messages.show(report.diagnostics.clone())?;
            directives = with_install(
                build,
                &linker,
                &report,
                install,
                mode,
                surroundings,
                &mut messages,
            )?;
            watched = watch::of_install(facts, install);
            watched.extend(
                facts
                    .settings
                    .models
                    .iter()
                    .flat_map(|model| watch::of_model(model)),
            );
        }
        (None, Some(cause)) if cause.is_unset() && if_unset == IfUnset::Warn => {
            messages.report([LibtorchDeferred(cause.clone())])?;
            if mode != Mode::Dependents && facts.settings.verify != Verify::Off {
                directives = verification::without_libtorch(build, &linker, &report)?;
            }
        }
        _ => {
            let shown = messages.show(report.diagnostics.clone());
            return Err(shown.err().unwrap_or(Error(report.diagnostics)));
        }
    }
    if report.problems.has_any_in(Scope::Shell) {
        // Cargo repeats a warning until the script runs again. Otherwise the variables are not
        // watched, since an editor and a shell seldom agree on them.
        let conventions = build.target.platform.os.conventions();
        for (variable, _) in [conventions.library_path]
            .into_iter()
            .chain(conventions.preload)
        {
            build.environment.get(variable);
        }
    }
    directives.push(startup::generate(
        &build.out_dir,
        facts.install.as_ref(),
        facts.settings.backend,
    )?);
    directives.extend(watch::directives(build, watched));
    directives.extend(messages.shown.into_iter().map(Directive::Warning));
    Ok((
        facts
            .install
            .as_ref()
            .map(|install| Libtorch::new(facts, install)),
        directives,
    ))
}

fn with_install(
    build: &Build,
    linker: &Linker,
    report: &Report,
    install: &Install,
    mode: Mode,
    surroundings: Surroundings,
    messages: &mut Messages,
) -> Result<Vec<Directive>, Error> {
    let settings = &report.facts.settings;
    let mut link = (mode != Mode::Verify)
        .then(|| link::link(build, linker, settings, install, mode, messages))
        .transpose()?;
    if let Some(link) = &mut link
        && build.target.platform.os.conventions().rpath.is_none()
        && settings.rpath != Rpath::None
    {
        messages.report(staging::stage(build, &report.facts, install)?)?;
        link.directives.extend(staging::for_doctests(build)?);
    }
    let mut directives = if mode == Mode::Dependents {
        Vec::new()
    } else {
        pins::undo(build, install)?
    };
    let mut verifying = Vec::new();
    if settings.verify != Verify::Off {
        let plan = verification::plan(build, report, install, mode, surroundings);
        verifying = verification::arrange(build, linker, plan, mode, link.as_ref(), messages)?;
    }
    directives.extend(
        link.into_iter()
            .flat_map(|link| link.directives)
            .chain(verifying),
    );
    Ok(directives)
}
