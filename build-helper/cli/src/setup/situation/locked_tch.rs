//! Finds the release of tch that a project already has, directly or through a dependency.

use std::collections::BTreeSet;

use anyhow::bail;
use cargo_metadata::{Dependency, Metadata, Package};
use toml_edit::{DocumentMut, InlineTable, Item, Value};
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::lockfile::{Locked, Lockfile};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::torch_sys::{BuildScript, TorchSys};
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;

use crate::cargo::GUARD;
use crate::cargo::dependency::{self, TCH_CRATES};
use crate::cargo::probe::{self, Resolved};

/// The torch-sys that is in the project's lock file, or that the next build will put there.
pub struct LockedTch {
    pub torch_sys: TorchSys,
    /// The direct dependencies that bring in torch-sys, other than tch itself.
    pub through: Vec<String>,
}

pub fn find(
    workspace: &Metadata,
    project: &Project,
    files: &CargoFiles,
) -> anyhow::Result<Option<LockedTch>> {
    // A member may be a fork of torch-sys.
    if let Some(member) = workspace
        .packages
        .iter()
        .find(|own| own.name == "torch-sys")
    {
        return Ok(torch_sys_of_member(member).map(LockedTch::direct));
    }
    let mut dependencies =
        Vec::from_iter(outside_dependencies(workspace).map(|used| probe::keys_of(used, workspace)));
    let unused = unused_workspace_tch(workspace, files);
    let current = Lockfile::read(&files.lockfile_path()).filter(|lockfile| {
        unused.is_none()
            && is_current(lockfile, workspace)
            && !dependency::redirects_tch(workspace, lockfile, files)
            && !project
                .torch_sys
                .as_ref()
                .is_some_and(probe::needs_fetching)
    });
    dependencies.extend(unused);
    let resolved = match current {
        _ if dependencies.is_empty() => return Ok(None),
        Some(lockfile) => Ok(Resolved {
            torch_sys: project.torch_sys.clone(),
            lockfile,
        }),
        None => probe::resolve(dependencies, files, &[])?,
    };
    let Resolved {
        lockfile,
        torch_sys,
    } = match (resolved, &project.torch_sys) {
        (Ok(resolved), _) => resolved,
        // Without a network, the manifests or the old lock file still give the version.
        (Err(stderr), Some(own)) if !stderr.contains("failed to select a version for `") => {
            return Ok(Some(LockedTch::direct(own.clone())));
        }
        (Err(stderr), _) => {
            // The rest of Cargo's message is about the temporary package.
            let cause = stderr.split(" ... ").next().unwrap_or_default();
            bail!(
                "Cargo cannot resolve the dependencies, which may require a particular tch: {cause} Run `cargo tree` for the details, and correct them until it passes"
            )
        }
    };
    let leads = lockfile.leads_to(|name| name == "torch-sys");
    let leading = lockfile
        .packages
        .iter()
        .zip(leads)
        .filter(|(_, leads)| *leads);
    let is_wrapper = |name: &String| {
        !TCH_CRATES.contains(&name.as_str())
            && outside_dependencies(workspace).any(|used| used.name == *name)
    };
    let through = leading.map(|(locked, _)| locked.name.clone());
    Ok(torch_sys.map(|torch_sys| LockedTch {
        torch_sys,
        through: through.filter(is_wrapper).collect(),
    }))
}

impl LockedTch {
    fn direct(torch_sys: TorchSys) -> Self {
        Self {
            torch_sys,
            through: Vec::new(),
        }
    }
}

fn torch_sys_of_member(member: &Package) -> Option<TorchSys> {
    let manifest = Manifest::read(member.manifest_path.parent()?.as_std_path())?;
    Some(TorchSys {
        is_local: true,
        named_in: member.manifest_path.clone().into(),
        script: BuildScript::read(&manifest),
        ..TorchSys::of_release(Version::leading(&member.version.to_string())?)
    })
}

/// Returns the tch under `[workspace.dependencies]`, if no member uses tch yet. `setup` will add it to a member.
fn unused_workspace_tch(workspace: &Metadata, files: &CargoFiles) -> Option<InlineTable> {
    if dependency::all(workspace).any(|used| used.name == "tch") {
        return None;
    }
    let root = files.workspace_root;
    let manifest: DocumentMut = files::read_text(&root.join("Cargo.toml"))?.parse().ok()?;
    let entry: &Item = manifest.get("workspace")?.get("dependencies")?.get("tch")?;
    let mut keys = match entry.clone().into_value().ok()? {
        Value::InlineTable(keys) => keys,
        version => InlineTable::from_iter([("version", version)]),
    };
    keys.get_or_insert("package", "tch");
    if let Some(path) = keys.get("path").and_then(Value::as_str) {
        keys.insert("path", root.join(path).to_str()?.into());
    }
    Some(keys)
}

/// Returns the dependencies on packages outside the workspace, except the guard. The guard needs no tch, and the copy
/// of it that earlier releases made is absent from a new clone.
fn outside_dependencies(workspace: &Metadata) -> impl Iterator<Item = &Dependency> {
    let members = workspace.packages.iter();
    let folders = BTreeSet::from_iter(members.filter_map(|own| own.manifest_path.parent()));
    dependency::all(workspace).filter(move |used| {
        used.name != GUARD
            && used
                .path
                .as_deref()
                .is_none_or(|path| !folders.contains(path))
    })
}

/// Returns whether the lock file gives each member exactly the dependencies that its manifest names.
fn is_current(lockfile: &Lockfile, workspace: &Metadata) -> bool {
    let is_match = |used: &Dependency, locked: &Locked| {
        let version = locked.version.parse();
        used.name == locked.name
            && (used.path.is_some() || version.is_ok_and(|own| used.req.matches(&own)))
    };
    workspace.packages.iter().all(|member| {
        let mut entries = lockfile.packages.iter();
        let Some(entry) = entries.find(|own| member.name == own.name && own.source.is_empty())
        else {
            return false;
        };
        let locked = entry
            .dependencies
            .iter()
            .map(|&own| &lockfile.packages[own]);
        let locked = locked.filter(|own| own.name != GUARD);
        let named = member.dependencies.iter().filter(|own| own.name != GUARD);
        named
            .clone()
            .all(|used| locked.clone().any(|own| is_match(used, own)))
            && locked
                .clone()
                .all(|own| named.clone().any(|used| is_match(used, own)))
    })
}
