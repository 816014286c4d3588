//! The Cargo project around the current folder, as Cargo itself describes it.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::problem::settings::BadManifest;
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::manifest::Manifest;

use super::config::CargoConfig;
use super::dependency;
use super::metadata::Cargo;
use super::packages::Graph;
use super::sources::Sources;

pub fn read(
    folder: &Path,
    config: &CargoConfig,
    environment: &Environment,
) -> (Project, Option<Metadata>, Vec<BadManifest>) {
    let nearest = nearest_with(folder, "Cargo.toml");
    let cargo = Cargo::new(folder, environment);
    let (metadata, mut problems) = match nearest.map(|nearest| cargo.describe(nearest)) {
        Some(Ok(metadata)) => (metadata, Vec::new()),
        Some(Err(problem)) => (None, vec![problem]),
        None => (None, Vec::new()),
    };
    let root = match (&metadata, nearest) {
        (Some(metadata), _) => metadata.workspace_root.clone().into(),
        (None, Some(nearest)) => Manifest::workspace_root(nearest),
        (None, None) => nearest_with(folder, "Cargo.lock")
            .unwrap_or(folder)
            .to_owned(),
    };
    let lock_path = root.join("Cargo.lock");
    let lockfile = Lockfile::read(&lock_path).unwrap_or_default();
    let mut project = Project {
        folder: folder.to_owned(),
        torch_sys: lockfile.torch_sys(&lock_path, None),
        build_folders: build_folders(folder, metadata.as_ref(), config),
        named_tch: metadata.as_ref().and_then(dependency::named_tch),
        is_lock_advisory: false,
        packages: Vec::new(),
    };
    if let Some(nearest) = nearest {
        let sources = Sources::new(config, &root);
        let graph = Graph::read(nearest, metadata.clone(), &lockfile, &sources, &cargo);
        project.packages = graph.packages;
        problems.extend(graph.problems);
    }
    (project, metadata, problems)
}

/// Where a build starts its relative paths: at the package whose script calls the guard.
pub fn calling_package(project: &Project) -> &Path {
    let nearest = nearest_with(&project.folder, "Cargo.toml").unwrap_or(&project.folder);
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

fn nearest_with<'a>(folder: &'a Path, file: &str) -> Option<&'a Path> {
    folder
        .ancestors()
        .find(|folder| folder.join(file).is_file())
}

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
