//! One call of the guard, from the settings to the directives.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::facts::Examined;
use torch_link_guard_core::hook::Plan;
use torch_link_guard_core::install::search::messages::{LibtorchDeferred, NoLibtorch};
use torch_link_guard_core::pipeline::{self, Report};
use torch_link_guard_core::report::problem::{Problem, Scope};
use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::choices::{BackendChoice, Rpath, Verify};
use torch_link_guard_core::settings::messages::{CalledTwice, ModelDeferred, TchSwitchedOn};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::{Os, Toolchain};

use crate::cargo::build::Build;
use crate::cargo::directive::Directive;
use crate::cargo::tch_usage::Usage;
use crate::cargo::workspace::Workspace;
use crate::cargo::{directive, tch_usage, watch};
use crate::error::Failure;
use crate::hook::linker::Linker;
use crate::hook::verification;
use crate::libtorch::Libtorch;
use crate::link::{plan, staging, stubs};
use crate::warnings::Messages;
use crate::{features, request, settings, startup};

static HAS_RUN: AtomicBool = AtomicBool::new(false);

/// What a call does if libtorch or a model is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfUnset {
    Fail,
    /// The call only warns. The error comes when a link needs what is missing.
    Warn,
}

pub fn run(
    environment: &Environment,
    builder: Settings,
    mode: Mode,
    if_unset: IfUnset,
) -> Result<Option<Libtorch>, Failure> {
    if HAS_RUN.load(Ordering::Relaxed) {
        return Err(CalledTwice.into());
    }
    let (libtorch, mut directives) = match environment.get("DOCS_RS") {
        Some(_) => (None, inactive_directives(environment)?),
        None => run_unless_tch_is_off(environment, &builder, mode, if_unset)?,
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

/// Returns the directives of a call that does nothing. They only let the start-up check compile.
fn inactive_directives(environment: &Environment) -> Result<Vec<Directive>, Failure> {
    let out_dir = environment.get_untracked("OUT_DIR").map(Path::new);
    let startup = out_dir.map(|folder| startup::generate(folder, None, BackendChoice::Cpu));
    Ok(Vec::from_iter(startup.transpose()?))
}

fn run_unless_tch_is_off(
    environment: &Environment,
    builder: &Settings,
    mode: Mode,
    if_unset: IfUnset,
) -> Result<(Option<Libtorch>, Vec<Directive>), Failure> {
    let workspace = Workspace::find(environment);
    let usage = tch_usage::detect(environment, workspace.as_ref());
    let build = Build::new(environment, workspace);
    let can_use_libtorch =
        (build.as_ref()).is_ok_and(|build| build.target.toolchain != Toolchain::Mingw);
    // A library crate has no hook that would notice another run of Cargo switching tch on.
    let may_use_tch =
        usage == Usage::Possible || usage == Usage::OffInThisRun && mode == Mode::Dependents;
    if usage == Usage::On || may_use_tch && can_use_libtorch {
        return run_guard(&build?, builder, mode, if_unset);
    }
    let mut directives = inactive_directives(environment)?;
    // A change of the manifest may switch tch on without changing a feature.
    directives.push(Directive::RerunIfChanged("Cargo.toml".to_owned()));
    if usage == Usage::OffInThisRun && can_use_libtorch {
        let build = build?;
        build.watch(
            build
                .workspace
                .iter()
                .map(|workspace| workspace.root.join("Cargo.lock")),
        );
        let (linker, errors) = (Linker::detect(&build, None)?, [TchSwitchedOn.diagnostic()]);
        directives.extend(verification::without_libtorch(
            &build, &linker, builder, &errors,
        )?);
        directives.extend(watch::directives(&build, Vec::new()));
    }
    Ok((None, directives))
}

fn run_guard(
    build: &Build,
    builder: &Settings,
    mode: Mode,
    if_unset: IfUnset,
) -> Result<(Option<Libtorch>, Vec<Directive>), Failure> {
    let (mut settings, ignored) = settings::gather(build, builder, mode)?;
    features::check(&settings, build.target.platform.os)?;
    let is_missing =
        |path: &mut PathBuf| if_unset == IfUnset::Warn && matches!(path.try_exists(), Ok(false));
    let missing_models = Vec::from_iter(settings.models.extract_if(.., is_missing));
    let mut request = request::request(build, settings, mode)?;
    let location = pipeline::locate(&request, build.environment);
    let libtorch = location.as_ref().and_then(|located| located.as_ref().ok());
    let linker = Linker::detect(build, libtorch.map(|libtorch| libtorch.lib_dir.as_path()))?;
    request.surroundings = request::surroundings(build, &linker, &request.settings);
    let surroundings = request.surroundings.clone();
    let mut report = pipeline::run_located(request, location, build.environment);
    #[cfg(feature = "trial")]
    crate::trial::run(build, &mut report)?;
    let facts = &report.facts;

    let mut messages = Messages::new(facts);
    messages.report(ignored)?;
    messages.report(missing_models.iter().cloned().map(ModelDeferred))?;
    let (mut directives, mut watched) = (Vec::new(), Vec::new());
    // Cargo reruns the script while one of these paths is missing, so the guard notices when it appears.
    let mut missing_paths = missing_models.clone();
    match &facts.examined {
        Examined::Install { install, .. } => {
            messages.show(report.diagnostics.clone())?;
            directives = link_and_verify(
                build,
                &linker,
                &report,
                install,
                mode,
                Plan {
                    without_model: verification::missing_models_error(&missing_models, facts),
                    ..verification::plan(build, &report, install, mode, surroundings)
                },
                &mut messages,
            )?;
            watched = watch::install_paths(facts, install);
            watched.extend(
                facts
                    .settings
                    .models
                    .iter()
                    .flat_map(|model| watch::model_paths(model)),
            );
        }
        Examined::NoLibtorch(cause) if cause.is_unset() && if_unset == IfUnset::Warn => {
            messages.report([LibtorchDeferred((**cause).clone())])?;
            if mode != Mode::Dependents && facts.settings.verify != Verify::Off {
                directives = verification::without_libtorch(
                    build,
                    &linker,
                    &facts.settings,
                    &report.diagnostics,
                )?;
            }
            if let NoLibtorch::NotSetUp { link, .. } = &**cause {
                missing_paths.push(link.clone());
            }
        }
        _ => {
            let shown = messages.show(report.diagnostics.clone());
            return Err(shown.err().unwrap_or(Failure(report.diagnostics)));
        }
    }
    if report.problems.has_any_in(Scope::Shell) {
        // Cargo repeats a warning until the script runs again, so the variables behind the warning must be watched.
        // Without a warning they are not, since an editor and a shell seldom agree on them.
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
        facts.install(),
        facts.settings.backend,
    )?);
    directives.extend(watch::directives(build, watched));
    for path in &missing_paths {
        directives.push(Directive::RerunIfChanged(directive::text(path)?.to_owned()));
    }
    directives.extend(messages.shown.into_iter().map(Directive::Warning));
    Ok((
        facts.install().map(|install| Libtorch::new(facts, install)),
        directives,
    ))
}

fn link_and_verify(
    build: &Build,
    linker: &Linker,
    report: &Report,
    install: &Install,
    mode: Mode,
    plan: Plan,
    messages: &mut Messages,
) -> Result<Vec<Directive>, Failure> {
    let settings = &report.facts.settings;
    let mut link = (mode != Mode::Verify)
        .then(|| plan::link(build, linker, settings, install, mode, messages))
        .transpose()?;
    if let Some(link) = &mut link
        && build.target.platform.os == Os::Windows
        && settings.rpath != Rpath::None
    {
        messages.report(staging::stage(build, &report.facts, install)?)?;
        link.directives.extend(staging::for_doctests(build)?);
    }
    let mut directives = if mode == Mode::Dependents {
        Vec::new()
    } else {
        stubs::disable(build, install)?
    };
    let mut hook_directives = Vec::new();
    if settings.verify != Verify::Off {
        hook_directives = verification::set_up(build, linker, plan, mode, link.as_ref(), messages)?;
    }
    directives.extend(
        link.into_iter()
            .flat_map(|link| link.directives)
            .chain(hook_directives),
    );
    Ok(directives)
}
