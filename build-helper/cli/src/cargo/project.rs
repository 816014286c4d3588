//! The Cargo project around the current folder, as Cargo itself describes it.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::project::{Project, TORCH_CRATES};
use torch_link_guard_core::settings;
use torch_link_guard_core::settings::messages::BadManifest;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::{files, paths};

use super::config::CargoConfig;
use super::dependency::{self, TCH_CRATES};
use super::metadata::Cargo;
use super::packages::Graph;
use super::probe;

/// Returns the project around `folder`, Cargo's description of its workspace, and the problems with its manifests.
pub fn read(
    folder: &Path,
    config: &CargoConfig,
    environment: &Environment,
) -> (Project, Option<Metadata>, Vec<BadManifest>) {
    let nearest = Manifest::nearest_folder(folder);
    let cargo = Cargo::new(folder, environment);
    let (metadata, mut problems) = match nearest.map(|nearest| cargo.describe(nearest)) {
        Some(Ok(metadata)) => (metadata, Vec::new()),
        Some(Err(problem)) => (None, vec![problem]),
        None => (None, Vec::new()),
    };
    let root = match (&metadata, nearest) {
        (Some(metadata), _) => metadata.workspace_root.clone().into(),
        (None, Some(nearest)) => Manifest::workspace_root(nearest),
        (None, None) => folder
            .ancestors()
            .find(|own| own.join("Cargo.lock").is_file())
            .unwrap_or(folder)
            .to_owned(),
    };
    let files = config.files_of(&root, folder, environment);
    let lockfile = Lockfile::read(&files.lockfile_path()).unwrap_or_default();
    let redirecting = metadata
        .as_ref()
        .filter(|own| dependency::redirects_tch(own, &lockfile, &files));
    let mut project = Project {
        folder: folder.to_owned(),
        torch_sys: match redirecting {
            Some(workspace) => resolve_offline(workspace, &files),
            None => torch_sys(metadata.as_ref(), &lockfile, &files),
        },
        build_folders: build_folders(folder, metadata.as_ref(), config),
        ..Project::default()
    };
    if let Some(nearest) = nearest {
        let graph = Graph::read(nearest, metadata.clone(), &lockfile, &files, &cargo);
        project.packages = graph.packages;
        problems.extend(graph.problems);
    }
    let is_named = project.packages.iter().any(|package| package.names_tch);
    let is_locked = (lockfile.packages.iter()).any(|own| TORCH_CRATES.contains(&own.name.as_str()));
    project.is_tch_unresolved = project.torch_sys.is_none()
        && match redirecting {
            Some(_) => is_named || is_locked,
            None => is_named && !is_locked,
        };
    (project, metadata, problems)
}

/// Returns the torch-sys in the lock file, or the one that the manifests ask for if the lock file lacks it or is
/// outdated.
fn torch_sys(
    workspace: Option<&Metadata>,
    lockfile: &Lockfile,
    files: &CargoFiles,
) -> Option<TorchSys> {
    let is_outdated = workspace.is_some_and(|own| dependency::outdates_tch(own, lockfile));
    let locked = (!is_outdated).then(|| files.torch_sys(lockfile, None));
    locked.flatten().or_else(|| {
        let (member, named) = dependency::registry_tch(workspace?).next()?;
        let requirements = dependency::registry_tch(workspace?).map(|(_, used)| &used.req);
        let version = dependency::newest_tch(&Vec::from_iter(requirements))?;
        Some(TorchSys {
            can_download: named.features.iter().any(|own| own == "download-libtorch"),
            ..files.unlocked_torch_sys(version, member.manifest_path.clone().into())
        })
    })
}

/// Returns the torch-sys that the members' own tch depends on, if Cargo can resolve it offline.
fn resolve_offline(workspace: &Metadata, files: &CargoFiles) -> Option<TorchSys> {
    let named = dependency::all(workspace).filter(|used| TCH_CRATES.contains(&used.name.as_str()));
    let dependencies = named.map(|used| probe::keys_of(used, workspace)).collect();
    let answer = probe::resolve(dependencies, files, &["net.offline=true"]).ok()?;
    answer.ok()?.torch_sys
}

/// Returns the folder of the package whose build script calls the guard, or is likeliest to. Relative paths in the
/// settings start there.
pub fn calling_package(project: &Project) -> &Path {
    let nearest = Manifest::nearest_folder(&project.folder).unwrap_or(&project.folder);
    let selected = project
        .packages
        .iter()
        .filter(|package| package.is_selected);
    let likeliest = selected.min_by_key(|package| {
        (
            !package.calls_guard,
            package.folder != nearest,
            !package.is_final,
        )
    });
    likeliest.map_or(nearest, |package| &package.folder)
}

/// Returns the folders of the members that have a settings table of their own.
pub fn members_with_table(workspace: Option<&Metadata>) -> impl Iterator<Item = &Path> {
    let has_table = |package: &&cargo_metadata::Package| {
        let mut tables = package.metadata.as_object().into_iter().flatten();
        tables.any(|(name, _)| settings::resembles_table(name))
    };
    let members = workspace
        .into_iter()
        .flat_map(|own| &own.packages)
        .filter(has_table);
    members.map(|package| paths::folder_of(package.manifest_path.as_std_path()))
}

/// Returns the `build` folders in which Cargo keeps the output of build scripts.
fn build_folders(folder: &Path, metadata: Option<&Metadata>, config: &CargoConfig) -> Vec<PathBuf> {
    let mut outputs: Vec<PathBuf> = match metadata {
        Some(metadata) => {
            let both = metadata
                .build_directory
                .iter()
                .chain([&metadata.target_directory]);
            both.map(PathBuf::from).collect()
        }
        None => {
            let usual = folder.ancestors().map(|folder| folder.join("target"));
            config.output_folders.iter().cloned().chain(usual).collect()
        }
    };
    outputs.dedup();
    let below =
        |output: &PathBuf| ["*/build", "*/*/build"].map(|pattern| files::expand(output, pattern));
    outputs.iter().flat_map(below).flatten().collect()
}
