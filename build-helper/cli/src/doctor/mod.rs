//! `doctor`: will the libtorch that a build here would use work, here or on a named machine?

mod cargo_config;
mod json;
mod model;
mod page;
mod project;

use anyhow::Context as _;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::platform::{Os, Target};
use torch_link_guard_core::problem::Scope;
use torch_link_guard_core::request::{Request, Subject};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::{files, install, pipeline};

use crate::arguments::Doctor;
use crate::flags::Flags;
use crate::output::{self, Outcome};
use cargo_config::CargoConfig;

pub fn run(
    arguments: &Doctor,
    flags: &Flags,
    mut environment: Environment,
) -> anyhow::Result<Outcome> {
    let folder = std::env::current_dir().context("cannot read the current folder")?;
    let project = project::read(&folder, &environment);
    let config = CargoConfig::read(&folder, &environment)?;
    config.apply(&mut environment);
    let target = arguments
        .target
        .or(config.target)
        .unwrap_or_else(Target::host);
    let mut others = install::installs_at_hand(&environment, &project, target.platform);

    let from_variables = Settings::default().overridden_by(&environment);
    let settings = flags.apply(from_variables.clone().unwrap_or_default());
    let mut request = Request::new(Subject::Install { project, target }, settings);
    request.surroundings.shell = Os::HOST.system().shell(&environment);
    if let Some(path) = &arguments.model {
        let model = model::read(path)
            .with_context(|| format!("cannot read the model {}", path.display()))?;
        request.model = Some(model);
    }
    let mut report = pipeline::run(request, &environment);
    if let Err(problem) = from_variables {
        report.add(Scope::Settings, problem);
    }

    if let Some(install) = &report.facts.install {
        others.retain(|other| !files::same_file(&other.lib_dir, &install.libtorch.lib_dir));
    }
    if arguments.json {
        output::print_json(&json::document(&report, &others))?;
    } else {
        output::print(&page::render(&report, target, &config.files, &others))?;
    }
    Ok(output::outcome(&report.diagnostics))
}
