//! One call of the guard, from the settings to the directives.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use torch_link_guard_core::choices::{Rpath, Verify};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::pipeline;
use torch_link_guard_core::problem::settings::CalledTwice;
use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::Settings;

use crate::cargo::Build;
use crate::directive::{self, Directive};
use crate::error::Error;
use crate::libtorch::Libtorch;
use crate::linker::Linker;
use crate::messages::Messages;
use crate::{link, request, staging, startup, verification, watch};

static HAS_RUN: AtomicBool = AtomicBool::new(false);

pub fn run(
    environment: &Environment,
    settings: Settings,
    mode: Mode,
) -> Result<Option<Libtorch>, Error> {
    if HAS_RUN.load(Ordering::Relaxed) {
        return Err(CalledTwice.into());
    }
    let (libtorch, mut directives) = if environment.get("DOCS_RS").is_some() {
        let out_dir = environment.peek("OUT_DIR").map(Path::new);
        let startup = out_dir.map(|folder| startup::generate(folder, None, settings.backend));
        (None, Vec::from_iter(startup.transpose()?))
    } else {
        let (libtorch, directives) = guard(&Build::new(environment)?, settings, mode)?;
        (Some(libtorch), directives)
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
) -> Result<(Libtorch, Vec<Directive>), Error> {
    let mut request = request::request(build, settings, mode)?;
    let location = pipeline::locate(&request, build.environment);
    let mut linker = None;
    if let Some(Ok(libtorch)) = &location {
        let detected = linker.insert(Linker::detect(build, &libtorch.lib_dir)?);
        request.surroundings = request::surroundings(build, detected, &request.settings);
    }
    let surroundings = request.surroundings.clone();
    let report = pipeline::run_located(request, location, build.environment);
    let (facts, settings) = (&report.facts, &report.facts.settings);
    let mut messages = Messages::new(facts);
    messages.show(report.diagnostics.clone())?;
    let (Some(install), Some(linker)) = (&facts.install, linker) else {
        return Err(Error(report.diagnostics));
    };

    let link = (mode == Mode::Link)
        .then(|| link::link(build, &linker, settings, install, &mut messages))
        .transpose()?;
    let needs_staging = link.is_some()
        && build.target.platform.os.conventions().rpath.is_none()
        && settings.rpath != Rpath::None;
    let staging_folder = build.profile_dir().filter(|_| needs_staging);
    let staged = staging_folder
        .map(|folder| staging::stage(build, folder, facts, install))
        .transpose()?
        .unwrap_or_default();
    messages.report(staged.problems)?;

    let mut directives = link
        .as_ref()
        .map(|link| link.directives.clone())
        .unwrap_or_default();
    if settings.verify != Verify::Off {
        let plan = verification::plan(build, &report, install, mode, surroundings);
        directives.extend(verification::arrange(
            build,
            &linker,
            plan,
            link.as_ref(),
            &mut messages,
        )?);
    }
    directives.push(startup::generate(
        &build.out_dir,
        Some(install),
        settings.backend,
    )?);
    directives.extend(watch::directives(build, facts, install, &staged.files));
    directives.extend(messages.shown.into_iter().map(Directive::Warning));
    Ok((Libtorch::new(facts, install), directives))
}
