//! `doctor`: will the libtorch that a build here would use work, here or on a named machine?

mod cargo_config;
mod json;
mod model;
mod packages;
mod page;
mod project;

use anyhow::Context as _;
use torch_link_guard_core::analysis::{self, Survey};
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::install::driver::Machine;
use torch_link_guard_core::install::{self, Libtorch, Project};
use torch_link_guard_core::loader::Context;
use torch_link_guard_core::platform::Target;
use torch_link_guard_core::settings::{Settings, unknown_variables};
use torch_link_guard_core::{files, rules};

use crate::arguments::Doctor;
use crate::{Outcome, output};
use cargo_config::CargoConfig;

struct Findings {
    target: Target,
    project: Project,
    config: CargoConfig,
    settings: Settings,
    survey: Option<Survey>,
    others: Vec<Libtorch>,
    machine: Option<Machine>,
    model: Option<model::Model>,
    diagnostics: Vec<Diagnostic>,
}

pub fn run(arguments: &Doctor, mut environment: Environment) -> anyhow::Result<Outcome> {
    let folder = std::env::current_dir().context("cannot read the current folder")?;
    let config = CargoConfig::read(&folder, &environment)?;
    config.apply(&mut environment);
    let mut diagnostics = unknown_variables(&environment);
    let from_variables = Settings::default()
        .overridden_by(&environment)
        .unwrap_or_else(|problem| {
            diagnostics.push(problem);
            Settings::default()
        });
    let mut settings = arguments.policy.apply(from_variables);
    settings.driver = arguments.driver.clone().or(settings.driver);
    if !arguments.gpu.is_empty() {
        settings.gpus.clone_from(&arguments.gpu);
    }
    let target = arguments
        .target
        .or_else(|| config.target(&environment))
        .unwrap_or_else(Target::host);
    let project = project::read(&folder, &environment);
    let others = install::installs_at_hand(&environment, &project, target.platform);
    let mut findings = Findings {
        target,
        project,
        config,
        settings,
        survey: None,
        others,
        machine: None,
        model: None,
        diagnostics,
    };
    findings.examine_install(&environment);
    findings.diagnostics.extend(project::judge(&folder));
    if let Some(path) = &arguments.model {
        let model = model::Model::read(path)
            .with_context(|| format!("cannot read the model {}", path.display()))?;
        findings
            .diagnostics
            .extend(model.judge(findings.survey.as_ref().map(|survey| &survey.libtorch)));
        findings.model = Some(model);
    }
    findings.diagnostics = findings.settings.weigh(findings.diagnostics);
    if arguments.json {
        output::print_json(&json::document(&findings))?;
    } else {
        output::print(&page::render(&findings))?;
    }
    Ok(output::outcome(&findings.diagnostics))
}

impl Findings {
    fn examine_install(&mut self, environment: &Environment) {
        let (settings, platform) = (&self.settings, self.target.platform);
        let libtorch = match analysis::choose(environment, &self.project, self.target) {
            Ok(libtorch) => libtorch,
            Err(problem) => return self.diagnostics.push(problem),
        };
        self.others
            .retain(|other| !files::same_file(&other.lib_dir, &libtorch.lib_dir));
        let clean = Context {
            sysroot: settings.sysroot.clone(),
            ..Context::default()
        };
        let misfit = rules::install::wrong_platform(&libtorch, self.target);
        let mut survey = Survey::new(environment, settings, libtorch, platform, &clean);
        if let Some(misfit) = misfit {
            self.diagnostics.push(misfit);
        } else {
            self.diagnostics.extend(rules::install::judge(
                &survey.libtorch,
                &self.project,
                settings,
                environment,
            ));
            self.diagnostics.extend(survey.judge_loading(settings));
            self.diagnostics
                .extend(survey.judge_environment(&Context::inherited(environment, platform.os)));
            self.diagnostics
                .extend(survey.judge_named_machine(settings));
            self.machine = survey.local_machine(environment, settings);
            self.diagnostics.extend(
                self.machine
                    .iter()
                    .flat_map(|machine| survey.judge_local_machine(machine)),
            );
        }
        self.survey = Some(survey);
    }
}
