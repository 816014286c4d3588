//! `doctor`: checks that the libtorch for a build in this folder will work, on this machine or on a named one.

mod json;
mod page;

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::{Project, setup_folder};
use torch_link_guard_core::report::problem::Scope;
use torch_link_guard_core::request::{Request, Subject};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::messages::ModelDeferred;
use torch_link_guard_core::{install, pipeline};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::{Os, Target};
use torch_link_guard_model::Depth;

use crate::arguments::Doctor;
use crate::cargo::config::CargoConfig;
use crate::cargo::project;
use crate::flags::Flags;
use crate::output::{self, Outcome};
use crate::trial::{self, TrialOptions};

pub fn run(
    arguments: &Doctor,
    flags: &Flags,
    mut environment: Environment,
) -> anyhow::Result<Outcome> {
    let folder = std::env::current_dir().context("cannot read the current folder")?;
    let config = CargoConfig::read(&folder, &environment)?;
    let (project, workspace, bad_manifests) = project::read(&folder, &config, &environment);
    config.apply(&mut environment);

    // Cargo builds every selected package for every target. The page shows only one pair: the first that would fail.
    let (first, configured_targets) = (project::calling_package(&project), config.targets.clone());
    let mut targets = arguments
        .target
        .map_or(configured_targets, |target| vec![target]);
    targets.extend(targets.is_empty().then(Target::host));
    let is_other_selected = |member: &&Path| {
        let mut selected = project
            .packages
            .iter()
            .filter(|package| package.is_selected && package.folder != first);
        selected.any(|package| files::same_file(&package.folder, member))
    };
    let other_members = project::members_with_table(workspace.as_ref()).filter(is_other_selected);
    let mut reports = Vec::new();
    for package in [first].into_iter().chain(other_members) {
        for &target in &targets {
            reports.push((
                target,
                examine(&project, package, target, flags, &environment)?,
            ));
        }
    }
    let worst = reports
        .into_iter()
        .min_by_key(|(_, report)| !report.has_errors());
    let (target, mut report) = worst.context("there is no target")?;
    bad_manifests
        .into_iter()
        .for_each(|problem| report.add(Scope::Settings, problem));

    report
        .diagnostics
        .iter_mut()
        .for_each(|diagnostic| config.redirect_fix(diagnostic));
    let mut others = install::discover_installs(&environment, &project, target.platform);
    if let Some(install) = report.facts.install() {
        others.retain(|other| !files::same_file(&other.lib_dir, &install.libtorch.lib_dir));
    }
    if arguments.json {
        output::print_json(&json::document(&report, &others))?;
    } else {
        output::print(&page::render(&report, target, &config.files, &others))?;
    }
    Ok(output::outcome(&report.diagnostics))
}

/// Examines the install with the settings that the package in `package` would be built with.
fn examine(
    project: &Project,
    package: &Path,
    target: Target,
    flags: &Flags,
    environment: &Environment,
) -> anyhow::Result<Report> {
    let mut settings = Settings::default();
    let local =
        setup_folder::local_choice_of_build(&Manifest::workspace_root(package), environment);
    let bad_tables = [
        settings.apply_tables(package),
        settings.apply_local_choice(&local),
    ];
    let invalid = settings.apply_variables(environment);
    settings.resolve_paths(package);
    let named_to_build = settings.models.clone();
    let mut settings = flags.apply(settings);
    // As in a build, it is only a warning if a model that the project names does not exist yet.
    let is_missing = |path: &mut PathBuf| {
        named_to_build.contains(path) && matches!(path.try_exists(), Ok(false))
    };
    let missing_models = Vec::from_iter(settings.models.extract_if(.., is_missing));
    let mut models =
        torch_link_guard_core::checks::models::reading::read_all(&settings.models, |_| {
            Depth::Whole
        })?;
    for model in &mut models {
        model.is_named_to_build = named_to_build
            .iter()
            .any(|path| files::same_file(path, &model.path));
    }
    settings.resolve_paths(&project.folder);

    let bad_paths = settings.remove_bad_paths(target.platform);
    let project = project.clone();
    let mut request = Request::new(Subject::Install { project, target }, settings);
    request.surroundings.shell = Os::HOST.system().shell(environment);
    request.models = models;
    let mut report = pipeline::run(request, environment);
    bad_paths
        .into_iter()
        .for_each(|problem| report.add(Scope::Settings, problem));
    invalid
        .into_iter()
        .for_each(|problem| report.add(Scope::Settings, problem));
    for problem in bad_tables.into_iter().filter_map(Result::err) {
        report.add(Scope::Settings, problem);
    }
    for path in missing_models {
        report.add(Scope::Settings, ModelDeferred(path));
    }
    trial::run(&mut report, TrialOptions::with_gpu(), environment);
    Ok(report)
}
