//! Whether this build of the package uses tch at all. An optional tch may be switched off.

use std::path::Path;

use torch_link_guard_core::project::TORCH_CRATES;
use torch_link_guard_core::project::manifest::{Dependency, Manifest};
use torch_link_guard_loader::environment::Environment;

use super::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// The package uses tch. One that never names it counts too, since it has C++ of its own.
    On,
    /// A wrapper or a condition on the target decides, and Cargo could not be asked.
    Possible,
    /// No other package in this run of Cargo uses tch. Another run may, without running the script again.
    OffInThisRun,
    Off,
}

pub fn of(environment: &Environment, workspace: Option<&Workspace>) -> Usage {
    let folder = environment
        .get_untracked("CARGO_MANIFEST_DIR")
        .map(Path::new);
    let Some(manifest) = folder.and_then(Manifest::read) else {
        return Usage::On;
    };
    let is_tch = |used: &Dependency| TORCH_CRATES.contains(&used.package.as_str());
    let may_bring_tch = |used: &Dependency| {
        is_tch(used) || workspace.is_some_and(|own| own.leading_to_tch.contains(&used.package))
    };
    let [mut normal, mut for_tests] =
        ["dependencies", "dev-dependencies"].map(|table| manifest.dependencies(table));
    normal.retain(may_bring_tch);
    // Cargo builds no tests of a package from outside the workspace.
    let root = Manifest::workspace_root(manifest.folder());
    for_tests.retain(|used| may_bring_tch(used) && workspace.is_none_or(|own| own.is_at(&root)));
    if normal.is_empty() {
        return Usage::On;
    }
    normal.retain(|used| !used.is_optional || is_enabled(used, &manifest, environment, workspace));
    if normal
        .iter()
        .any(|used| is_tch(used) && !used.is_for_some_targets)
    {
        Usage::On
    } else if !for_tests.is_empty() {
        Usage::Possible
    } else if normal.is_empty() {
        Usage::Off
    } else {
        match workspace.and_then(|own| own.builds_torch_sys(environment)) {
            Some(true) => Usage::On,
            Some(false) => Usage::OffInThisRun,
            None => Usage::Possible,
        }
    }
}

/// Whether a feature has turned an optional dependency on.
fn is_enabled(
    used: &Dependency,
    manifest: &Manifest,
    environment: &Environment,
    workspace: Option<&Workspace>,
) -> bool {
    let is_active = |feature: &str| {
        let variable = format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"));
        environment.get_untracked(&variable).is_some()
    };
    // `tch?/feature` turns nothing on.
    let names_it =
        |entry: &str| entry.trim_start_matches("dep:").split('/').next() == Some(&used.key);
    let mut of_command = workspace.iter().flat_map(|own| own.invocation.features());
    let mut features = manifest.features();
    is_active(&used.key)
        || features.any(|(name, entries)| is_active(name) && entries.into_iter().any(names_it))
        || of_command.any(|entry| entry.contains('/') && names_it(&entry))
}
