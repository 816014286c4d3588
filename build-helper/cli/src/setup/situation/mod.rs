//! The project, the settings and the machine that `setup` finds.

mod locked_tch;
mod member_tables;
mod newest_tch;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use cargo_metadata::Metadata;
use locked_tch::LockedTch;
use torch_link_guard_core::catalog::Backend;
use torch_link_guard_core::checks::machine::detection::Machine;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::project::{Project, setup_folder};
use torch_link_guard_core::remedy::chooser::Conditions;
use torch_link_guard_core::remedy::conditions::{conditions, newest_compiler, own_machine};
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_core::settings::{self, Settings};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::{Platform, Target};

use crate::arguments::Setup;
use crate::cargo::config::CargoConfig;
use crate::cargo::project;
use crate::flags::{Flags, with_variables};
use crate::output;

pub struct Situation {
    /// The shell's environment, with Cargo's configuration applied.
    pub environment: Environment,
    /// The shell's own `LIBTORCH`, which the configuration may overrule.
    pub libtorch_of_shell: Option<PathBuf>,
    pub config: CargoConfig,
    pub project: Project,
    /// Cargo's description of the workspace, or `None` outside a project.
    pub workspace: Option<Metadata>,
    /// The tch that the project already has.
    pub locked_tch: Option<LockedTch>,
    /// The torch-sys of each tch that may be chosen, newest first.
    pub candidates: Vec<TorchSys>,
    /// The value of `--torch`.
    pub named_torch: Option<NamedTorch>,
    /// The settings from the project's tables alone, which apply to everyone.
    pub committed: Settings,
    /// The settings for this run: the tables, this machine's local choice, the variables and the flags.
    pub settings: Settings,
    /// The values of `--gpu` and `--driver`, as they were typed.
    pub typed_gpus: Vec<String>,
    pub typed_driver: Option<String>,
    /// The project's Cargo configuration file, if it sets the backend. `setup` removes the setting from it.
    pub config_with_backend: Option<PathBuf>,
    /// The machine to choose for, which is the named one or else this one.
    pub conditions: Conditions,
    /// What was detected about this machine, or `None` if another machine is named.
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
        let locked_tch = match &workspace {
            Some(workspace) => locked_tch::find(workspace, &project, &files)?,
            None => None,
        };
        let candidates = match &locked_tch {
            Some(locked) => vec![locked.torch_sys.clone()],
            None => newest_tch::candidates(&files, config.is_offline)?,
        };
        let libtorch_of_shell = environment.path("LIBTORCH");
        let has_own_backend = environment.path(settings::BACKEND.variable).is_some();
        config.apply(&mut environment);

        let package = project::calling_package(&project);
        let (committed, members) = member_tables::read(package, workspace.as_ref())?;
        let (mut settings, local) = (committed.clone(), setup_folder::local_choice(root));
        settings
            .apply_local_choice(&local)
            .map_err(|problem| output::as_error(&problem))?;
        let config_with_backend =
            config_with_backend(&config, root).filter(|_| !arguments.install_only);
        let typed_gpus = flags.typed(&settings::GPU);
        // A backend in a committed configuration file is one person's choice, so a named GPU overrides it.
        let names_gpu = !typed_gpus.is_empty() || !committed.gpus.is_empty();
        if config_with_backend.is_some() && !has_own_backend && names_gpu {
            environment.remove(settings::BACKEND.variable);
        }
        let mut settings = flags.apply(with_variables(settings, &environment)?);
        settings.resolve_paths(package);
        member_tables::require_no_gpu_for_cpu(&committed, &members, !typed_gpus.is_empty())?;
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
        let with_all_machines = member_tables::with_machines_of(&members, settings.clone());
        let machine = own_machine(target, &with_all_machines, &environment);
        let compiler = newest_compiler(target, &environment);
        Ok(Self {
            conditions: conditions(
                target,
                &with_all_machines,
                machine.as_ref(),
                compiler,
                &environment,
            ),
            machine,
            environment,
            libtorch_of_shell,
            config,
            project,
            workspace,
            locked_tch,
            candidates,
            named_torch: arguments.torch.clone(),
            committed,
            settings,
            typed_gpus,
            typed_driver: flags.typed(&settings::DRIVER).pop(),
            config_with_backend,
        })
    }

    /// Asks Cargo again for a description of the project, which may have changed.
    pub fn describe_again(&mut self) -> anyhow::Result<()> {
        let (project, workspace, problems) =
            project::read(&self.project.folder, &self.config, &self.environment);
        (self.project, self.workspace) = (project, workspace);
        problems
            .first()
            .map_or(Ok(()), |problem| Err(output::as_error(problem)))
    }

    /// Returns the path of the project's link to libtorch, or `None` outside a project.
    pub fn link(&self) -> Option<PathBuf> {
        let root = &self.workspace.as_ref()?.workspace_root;
        Some(root.as_std_path().join(setup_folder::LINK))
    }
}

fn config_with_backend(config: &CargoConfig, root: &Path) -> Option<PathBuf> {
    use BackendChoice::{Auto, Cpu, Gpu};
    let found = config.definitions.iter().find(|own| {
        own.name == settings::BACKEND.variable
            && own.file.parent() == Some(&root.join(".cargo"))
            && matches!(own.text.trim().parse(), Ok(Auto | Cpu | Gpu))
    });
    Some(found?.file.clone())
}

/// Returns the backend for the variant that `--torch` names. Fails if the `backend` setting contradicts the variant.
fn backend_for(variant: &str, backend: BackendChoice) -> anyhow::Result<BackendChoice> {
    match (variant, backend) {
        ("cpu", BackendChoice::Gpu | BackendChoice::Cpu) => Ok(BackendChoice::Cpu),
        (_, BackendChoice::Auto) => Ok(backend),
        _ if variant != "cpu" && backend.accepts(Backend::Cuda) => Ok(backend),
        _ => bail!(
            "--torch names the {variant} build, but the backend is set to {backend}: add `--backend gpu`, or name another build"
        ),
    }
}
