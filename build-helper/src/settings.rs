//! Gathers the settings of a build from the manifests, the builder, the local choice and the environment.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::BACKEND_RECORD;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_core::settings::messages::PathIgnored;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Settings, is_package_name};
use torch_link_guard_loader::stored;

use crate::cargo::build::Build;
use crate::error::Failure;

/// Returns the settings with absolute paths, and the relative paths that were ignored because a dependency could not
/// find them.
pub fn gather(
    build: &Build,
    builder: &Settings,
    mode: Mode,
) -> Result<(Settings, Vec<PathIgnored>), Failure> {
    let (package, root) = (
        &build.manifest_dir,
        Manifest::workspace_root(&build.manifest_dir),
    );
    let mut settings = Settings::default();
    // A library does not know its users' hardware.
    if mode == Mode::Dependents {
        settings.backend = BackendChoice::Auto;
    }
    settings.apply_tables(package)?;
    // The machine that another project is developed for says nothing about this build.
    if (build.workspace.as_ref()).is_some_and(|built| !built.is_at(&root)) {
        (settings.gpus, settings.driver, settings.recorded_libtorch) = (Vec::new(), None, None);
    }
    settings.overlay(builder);
    let local = setup_folder::local_choice_of_build(&root, build.environment);
    settings.apply_local_choice(&local)?;
    build.watch([package.join("Cargo.toml"), root.join("Cargo.toml"), local]);

    let mut settings = settings.overridden_by(build.environment)?;
    let is_dependency =
        (build.workspace.as_ref()).map_or(build.is_library, |workspace| workspace.has_dependents);
    let ignored = match is_dependency {
        true => resolve_for_dependency(&mut settings, build),
        false => Vec::new(),
    };
    if !settings.backend.demands_gpu() && settings.origin(&settings::BACKEND) != Origin::Default {
        let record = stored::encode(&settings.origin(&settings::BACKEND)).unwrap_or_default();
        build.write_watched(&build.out_dir.join(BACKEND_RECORD), record.as_bytes())?;
    }
    Ok((settings.validated(package, build.target.platform)?, ignored))
}

/// Resolves the relative paths in environment variables. Such a path is usually meant for the program that depends on
/// this package, so the workspace's other packages are searched too. Returns the paths that were not found.
fn resolve_for_dependency(settings: &mut Settings, build: &Build) -> Vec<PathIgnored> {
    let other_folders = std::cell::LazyCell::new(|| {
        let workspace = build.workspace.as_ref();
        workspace
            .map(|workspace| workspace.folders(build.environment))
            .unwrap_or_default()
    });
    let (origins, mut ignored) = (settings.origins.clone(), Vec::new());
    let mut sysroot = Vec::from_iter(settings.sysroot.take());
    for (variable, paths) in [
        (settings::KEEP.variable, &mut settings.keep),
        (settings::MODEL.variable, &mut settings.models),
        (settings::SEARCH.variable, &mut settings.search),
        (settings::SYSROOT.variable, &mut sysroot),
    ] {
        let needs_no_search = |path: &Path| {
            origins.get(variable) != Some(&Origin::Variable)
                || path.is_absolute()
                || build.manifest_dir.join(path).exists()
                || variable == settings::KEEP.variable && is_package_name(path, &build.manifest_dir)
        };
        let resolve = |path: PathBuf| {
            if needs_no_search(&path) {
                return Some(path);
            }
            let found = other_folders
                .iter()
                .map(|folder| folder.join(&path))
                .find(|path| path.exists());
            ignored.extend(found.is_none().then_some(PathIgnored { variable, path }));
            found
        };
        *paths = std::mem::take(paths)
            .into_iter()
            .filter_map(resolve)
            .collect();
    }
    settings.sysroot = sysroot.pop();
    ignored
}
