//! Combines the settings tables of a workspace's members, which all share one libtorch.

use std::path::Path;

use anyhow::ensure;
use cargo_metadata::Metadata;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Settings};
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;

use crate::cargo::project;
use crate::output;

/// Returns the settings that `setup` follows, and the settings of the other members that have a table.
///
/// A workspace has one libtorch, so a CPU-only member's settings are not followed if another member needs a GPU.
pub fn read(
    package: &Path,
    workspace: Option<&Metadata>,
) -> anyhow::Result<(Settings, Vec<Settings>)> {
    let read = |folder: &Path| {
        let mut settings = Settings::default();
        let applied = settings.apply_tables(folder);
        applied
            .map(|()| settings)
            .map_err(|problem| output::as_error(&problem))
    };
    let others =
        project::members_with_table(workspace).filter(|own| !files::same_file(own, package));
    let mut members = others.map(read).collect::<anyhow::Result<Vec<_>>>()?;
    let mut committed = read(package)?;
    if committed.backend == BackendChoice::Cpu {
        let root = workspace.map_or(package, |own| own.workspace_root.as_std_path());
        let mut candidates = [read(root)?].into_iter().chain(members.clone());
        let is_for_gpu = |own: &Settings| {
            own.backend.demands_gpu() && (own.names_a_machine() || root != package)
        };
        members.extend(
            candidates
                .find(is_for_gpu)
                .map(|own| std::mem::replace(&mut committed, own)),
        );
    }
    Ok((committed, members))
}

/// Adds the GPUs that other members name in their own tables, and takes the oldest of their drivers. A variable
/// overrides the members' tables too.
pub fn with_machines_of(members: &[Settings], mut settings: Settings) -> Settings {
    for member in members
        .iter()
        .filter(|own| own.backend != BackendChoice::Cpu)
    {
        let [has_gpus, has_driver] = [&settings::GPU, &settings::DRIVER].map(|setting| {
            matches!(member.origin(setting), Origin::PackageTable(_))
                && settings.origin(setting) != Origin::Variable
        });
        settings
            .gpus
            .extend(member.gpus.iter().filter(|_| has_gpus));
        let drivers = settings
            .driver
            .take()
            .into_iter()
            .chain(member.driver.clone().filter(|_| has_driver));
        settings.driver = drivers.min_by_key(Version::numbers);
    }
    settings
}

/// Refuses a GPU, from a table or from `--gpu`, that would reach a package whose backend is `cpu`.
pub fn require_no_gpu_for_cpu(
    committed: &Settings,
    members: &[Settings],
    has_gpu_flag: bool,
) -> anyhow::Result<()> {
    for own in members
        .iter()
        .chain([committed])
        .filter(|own| own.backend == BackendChoice::Cpu)
    {
        // The flag is recorded for the whole workspace, so it reaches every member without a `gpu` of its own.
        let is_exempt = matches!(own.origin(&settings::GPU), Origin::PackageTable(_))
            && committed.backend != BackendChoice::Cpu;
        ensure!(
            own.gpus.is_empty() && (!has_gpu_flag || is_exempt),
            "a GPU is named, but {} says backend = \"cpu\": remove one of the two, or give a member for the CPU gpu = []",
            own.origin(&settings::BACKEND)
        );
    }
    Ok(())
}
