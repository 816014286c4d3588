//! The release of tch that a project has already, by name or through a dependency.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use cargo_metadata::{Dependency, Metadata};
use toml_edit::{Array, DocumentMut, Item, Table, value};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::lockfile::{Locked, Lockfile};
use torch_link_guard_core::version::Version;

use crate::cargo::GUARD;
use crate::cargo::dependency::{self, TCH_CRATES};
use crate::cargo::metadata::Cargo;

const PROBE: &str = "torch-link-guard-probe";

pub struct Pin {
    pub tch: Version,
    /// The dependencies that bring it, beside tch itself.
    pub through: Vec<String>,
}

pub fn find(
    workspace: &Metadata,
    project: &Project,
    environment: &Environment,
) -> anyhow::Result<Option<Pin>> {
    if outside_dependencies(workspace).next().is_none() {
        // A member may be a fork of torch-sys.
        let member = workspace
            .packages
            .iter()
            .find(|own| own.name == "torch-sys");
        let tch = member.and_then(|own| Version::leading(&own.version.to_string()));
        return Ok(tch.map(Pin::direct));
    }
    let path = workspace.workspace_root.as_std_path().join("Cargo.lock");
    let lockfile = match Lockfile::read(&path).filter(|lockfile| is_current(lockfile, workspace)) {
        Some(lockfile) => lockfile,
        None => match resolve(workspace, &Cargo::new(&project.folder, environment))? {
            Ok(lockfile) => lockfile,
            // Without a network, the manifests still tell.
            Err(complaint) => match &project.named_tch {
                Some(tch) if !complaint.contains("failed to select a version for `") => {
                    return Ok(Some(Pin::direct(tch.clone())));
                }
                _ => {
                    // The rest is about the temporary package.
                    let cause = complaint.split(" ... ").next().unwrap_or_default();
                    bail!(
                        "Cargo cannot resolve the dependencies, which may pin a tch: {cause} Mend them until `cargo tree` passes, which tells more"
                    )
                }
            },
        },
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
    Ok(lockfile.torch_sys(&path, None).map(|torch_sys| Pin {
        tch: torch_sys.version,
        through: through.filter(is_wrapper).collect(),
    }))
}

impl Pin {
    fn direct(tch: Version) -> Self {
        Self {
            tch,
            through: Vec::new(),
        }
    }
}

/// The guard pins no tch, and its copy is absent from a new clone.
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

/// Whether it gives each member the dependencies that its manifest names, and no others.
fn is_current(lockfile: &Lockfile, workspace: &Metadata) -> bool {
    let is_meant = |used: &Dependency, locked: &Locked| {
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
            .all(|used| locked.clone().any(|own| is_meant(used, own)))
            && locked
                .clone()
                .all(|own| named.clone().any(|used| is_meant(used, own)))
    })
}

/// Even `cargo update --dry-run` writes a missing lock file. So Cargo resolves a package in a
/// temporary folder, which has all the workspace's dependencies. The inner error is its complaint.
fn resolve(workspace: &Metadata, cargo: &Cargo) -> anyhow::Result<Result<Lockfile, String>> {
    let (root, folder) = (workspace.workspace_root.as_std_path(), tempfile::tempdir()?);
    let mut manifest: DocumentMut = format!(
        "[workspace]\n[package]\nname = '{PROBE}'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n"
    )
    .parse()?;
    for (index, used) in outside_dependencies(workspace).enumerate() {
        let mut keys = dependency::source_keys(used);
        keys.insert("package", used.name.as_str().into());
        keys.insert("default-features", used.uses_default_features.into());
        keys.insert("features", Array::from_iter(&used.features).into());
        manifest["dependencies"][&format!("dependency{index}")] = value(keys);
    }
    manifest["patch"] = Item::Table(patches(root).unwrap_or_default());
    let at = |name: &str| folder.path().join(name);
    fs::write(at("Cargo.toml"), manifest.to_string())?;
    fs::write(at("lib.rs"), "")?;
    if Lockfile::read(&root.join("Cargo.lock")).is_some() {
        fs::write(at("Cargo.lock"), fs::read(root.join("Cargo.lock"))?)?;
    }
    Ok(match cargo.resolve(folder.path()) {
        Ok(()) => Ok(Lockfile::read(&at("Cargo.lock")).context("Cargo wrote no lock file")?),
        Err(complaint) => Err(complaint),
    })
}

/// With absolute paths.
fn patches(root: &Path) -> Option<Table> {
    let mut manifest: DocumentMut = files::read_text(&root.join("Cargo.toml"))?.parse().ok()?;
    let mut sources = manifest.remove("patch")?.into_table().ok()?;
    let tables = sources
        .iter_mut()
        .filter_map(|(_, own)| own.as_table_like_mut());
    for (_, patch) in tables.flat_map(|table| table.iter_mut()) {
        if let Some(path) = patch.get("path").and_then(Item::as_str) {
            patch["path"] = value(root.join(path).to_str()?);
        }
    }
    Some(sources)
}
