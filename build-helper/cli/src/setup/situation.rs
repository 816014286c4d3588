//! The project, the settings and the machine that `setup` finds.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use cargo_metadata::Metadata;
use torch_link_guard_core::catalog::Backend;
use torch_link_guard_core::choices::BackendChoice;
use torch_link_guard_core::chooser::Conditions;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::gather::conditions::{conditions, newest_compiler, own_machine};
use torch_link_guard_core::machine::Machine;
use torch_link_guard_core::platform::{Platform, Target};
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::setup_folder;

use super::newest_tch;
use super::pin::{self, Pin};
use crate::arguments::Setup;
use crate::cargo::config::CargoConfig;
use crate::cargo::project;
use crate::flags::{Flags, settings_of};
use crate::named_torch::NamedTorch;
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
    /// The torch-sys of each tch that may be taken, newest first.
    pub candidates: Vec<TorchSys>,
    pub named_torch: Option<NamedTorch>,
    pub settings: Settings,
    pub conditions: Conditions,
    /// None where another is named.
    pub machine: Option<Machine>,
}

impl Situation {
    pub fn read(
        arguments: &Setup,
        flags: &Flags,
        mut environment: Environment,
    ) -> anyhow::Result<Self> {
        let folder = std::env::current_dir().context("cannot read the current folder")?;
        let config = CargoConfig::read(&folder, &environment)?;
        let (project, workspace, problems) = project::read(&folder, &config, &environment);
        if let Some(problem) = problems.first() {
            bail!(output::as_error(problem));
        }
        if workspace.is_none() && !arguments.install_only {
            ensure!(
                project.packages.is_empty(),
                "cannot run cargo: install Rust, or put cargo on PATH"
            );
            bail!(
                "there is no Cargo.toml here or above: make a project with `cargo new`, and run this in it"
            );
        }
        let root = workspace
            .as_ref()
            .map_or(&*folder, |own| own.workspace_root.as_std_path());
        let files = config.files_of(root, &folder, &environment);
        let pin = match &workspace {
            Some(workspace) => pin::find(workspace, &project, &files)?,
            None => None,
        };
        let candidates = match &pin {
            Some(pin) => vec![pin.torch_sys.clone()],
            None => newest_tch::candidates(&files, config.is_offline)?,
        };
        let libtorch_of_shell = environment.path("LIBTORCH");
        config.apply(&mut environment);
        let mut settings = flags.apply(settings_of(&environment)?);
        settings.resolve_paths(project::calling_package(&project));
        if let Some(variant) = arguments
            .torch
            .as_ref()
            .and_then(|own| own.variant.as_deref())
        {
            settings.backend = backend_for(variant, settings.backend)?;
        }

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
            candidates,
            named_torch: arguments.torch.clone(),
            settings,
        })
    }

    pub fn link(&self) -> Option<PathBuf> {
        let root = &self.workspace.as_ref()?.workspace_root;
        Some(root.as_std_path().join(setup_folder::LINK))
    }

    /// The variant that `--torch` names, such as `cu126`.
    pub fn named_variant(&self) -> Option<&str> {
        self.named_torch.as_ref()?.variant.as_deref()
    }

    pub fn knows_a_gpu(&self) -> bool {
        !self.conditions.gpus.is_empty() || self.conditions.driver.is_some()
    }
}

/// A build that is named outright decides between CUDA and the CPU, unless a setting says the opposite.
fn backend_for(variant: &str, backend: BackendChoice) -> anyhow::Result<BackendChoice> {
    match (variant, backend) {
        ("cpu", BackendChoice::Gpu | BackendChoice::Cpu) => Ok(BackendChoice::Cpu),
        (_, BackendChoice::Auto) => Ok(backend),
        _ if variant != "cpu" && backend.accepts(Backend::Cuda) => Ok(backend),
        _ => bail!(
            "--torch names the {variant} build, but --backend or TORCH_LINK_GUARD_BACKEND says {backend}: add `--backend gpu`, or name another build"
        ),
    }
}
