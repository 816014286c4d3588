//! The project, the settings and the machine that `setup` finds.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use cargo_metadata::Metadata;
use torch_link_guard_core::chooser::Conditions;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::gather::conditions::{conditions, newest_compiler, own_machine};
use torch_link_guard_core::machine::Machine;
use torch_link_guard_core::platform::{Platform, Target};
use torch_link_guard_core::project::Project;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::setup_folder;

use super::pin::{self, Pin};
use crate::cargo::config::CargoConfig;
use crate::cargo::project;
use crate::flags::{Flags, settings_of};
use crate::output;

pub struct Situation {
    /// The shell's, with Cargo's configuration applied.
    pub environment: Environment,
    /// The shell's own `LIBTORCH`, which the configuration may overrule.
    pub libtorch_of_shell: Option<PathBuf>,
    pub config: CargoConfig,
    pub project: Project,
    /// None outside a project.
    pub workspace: Option<Metadata>,
    pub pin: Option<Pin>,
    pub settings: Settings,
    pub conditions: Conditions,
    /// None where another is named.
    pub machine: Option<Machine>,
}

impl Situation {
    pub fn read(
        flags: &Flags,
        mut environment: Environment,
        needs_project: bool,
    ) -> anyhow::Result<Self> {
        let folder = std::env::current_dir().context("cannot read the current folder")?;
        let config = CargoConfig::read(&folder, &environment)?;
        let (project, workspace, problems) = project::read(&folder, &config, &environment);
        if let Some(problem) = problems.first() {
            bail!(output::as_error(problem));
        }
        if workspace.is_none() && needs_project {
            ensure!(
                project.packages.is_empty(),
                "cannot run cargo: install Rust, or put cargo on PATH"
            );
            bail!(
                "there is no Cargo.toml here or above: make a project with `cargo new`, and run this in it"
            );
        }
        let pin = match &workspace {
            Some(workspace) => pin::find(workspace, &project, &environment)?,
            None => None,
        };
        let libtorch_of_shell = environment.path("LIBTORCH");
        config.apply(&mut environment);
        let mut settings = flags.apply(settings_of(&environment)?);
        settings.resolve_paths(project::calling_package(&project));

        let mut targets = config.targets.iter().copied();
        let target = match targets.clone().next() {
            None => Target::host(),
            Some(first) => targets
                .find(|target| target.platform == Platform::host())
                .with_context(|| {
                    format!(
                        "Cargo is configured to build for {}, and `setup` installs only for this machine: \
                         set LIBTORCH to a build for that target, and run `torch-link-guard doctor`",
                        first.platform
                    )
                })?,
        };
        let machine = own_machine(target, &settings, &environment);
        let compiler = newest_compiler(target, &environment);
        Ok(Self {
            conditions: conditions(target, &settings, machine.as_ref(), compiler, &environment),
            machine,
            environment,
            libtorch_of_shell,
            config,
            project,
            workspace,
            pin,
            settings,
        })
    }

    pub fn link(&self) -> Option<PathBuf> {
        let root = &self.workspace.as_ref()?.workspace_root;
        Some(root.as_std_path().join(setup_folder::LINK))
    }

    pub fn knows_a_gpu(&self) -> bool {
        !self.conditions.gpus.is_empty() || self.conditions.driver.is_some()
    }
}
