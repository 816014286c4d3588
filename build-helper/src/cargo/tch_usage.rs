//! Finds out whether this build of the package uses tch. An optional tch may be switched off.

use std::path::Path;

use torch_link_guard_core::project::TORCH_CRATES;
use torch_link_guard_core::project::manifest::{Dependency, Manifest};
use torch_link_guard_loader::environment::Environment;

use super::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// The package uses tch. A package that does not depend on tch counts too, since it must use libtorch from its
    /// own C++.
    On,
    /// Whether tch is used depends on a wrapper crate or on the target, and Cargo could not tell.
    Possible,
    /// This run of Cargo does not build torch-sys. Another run may do so without running the script again.
    OffInThisRun,
    /// The features of this build switch tch off.
    Off,
}

pub fn detect(environment: &Environment, workspace: Option<&Workspace>) -> Usage {
    let folder = environment
        .get_untracked("CARGO_MANIFEST_DIR")
        .map(Path::new);
    let Some(manifest) = folder.and_then(Manifest::read) else {
        return Usage::On;
    };
    let is_tch = |dependency: &Dependency| TORCH_CRATES.contains(&dependency.package.as_str());
    let may_bring_tch = |dependency: &Dependency| {
        is_tch(dependency)
            || workspace
                .is_some_and(|workspace| workspace.tch_dependents.contains(&dependency.package))
    };
    let [mut normal, mut for_tests] =
        ["dependencies", "dev-dependencies"].map(|table| manifest.dependencies(table));
    normal.retain(may_bring_tch);
    // Cargo builds no tests of a package from outside the workspace.
    let root = Manifest::workspace_root(manifest.folder());
    for_tests.retain(|dependency| {
        may_bring_tch(dependency) && workspace.is_none_or(|workspace| workspace.is_at(&root))
    });
    if normal.is_empty() {
        return Usage::On;
    }
    normal.retain(|dependency| {
        !dependency.is_optional || is_enabled(dependency, &manifest, environment, workspace)
    });
    if normal
        .iter()
        .any(|dependency| is_tch(dependency) && !dependency.is_for_some_targets)
    {
        Usage::On
    } else if !for_tests.is_empty() {
        Usage::Possible
    } else if normal.is_empty() {
        Usage::Off
    } else {
        match workspace.and_then(|workspace| workspace.builds_torch_sys(environment)) {
            Some(true) => Usage::On,
            Some(false) => Usage::OffInThisRun,
            None => Usage::Possible,
        }
    }
}

/// Returns true if a feature has turned this optional dependency on.
fn is_enabled(
    dependency: &Dependency,
    manifest: &Manifest,
    environment: &Environment,
    workspace: Option<&Workspace>,
) -> bool {
    let is_active = |feature: &str| {
        let variable = format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"));
        environment.get_untracked(&variable).is_some()
    };
    // `tch?/feature` turns nothing on.
    let names_dependency =
        |entry: &str| entry.trim_start_matches("dep:").split('/').next() == Some(&dependency.key);
    let mut command_features = workspace
        .iter()
        .flat_map(|workspace| workspace.invocation.features());
    let mut features = manifest.features();
    is_active(&dependency.key)
        || features
            .any(|(name, entries)| is_active(name) && entries.into_iter().any(names_dependency))
        || command_features.any(|entry| entry.contains('/') && names_dependency(&entry))
}
