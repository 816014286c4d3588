//! Asks Cargo which torch-sys a set of dependencies resolves to.
//!
//! Even `cargo update --dry-run` writes a missing lock file, so Cargo resolves a package in a temporary folder.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::Context;
use cargo_metadata::{Dependency, Metadata};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};
use torch_link_guard_core::catalog;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_loader::files;

use super::dependency;
use super::metadata::Cargo;

const MANIFEST: &str = "[workspace]\n[package]\nname = 'torch-link-guard-probe'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n";

pub struct Resolved {
    pub lockfile: Lockfile,
    pub torch_sys: Option<TorchSys>,
}

/// Returns whether torch-sys's source is needed to learn which libtorch it wants, and has not been downloaded.
pub fn needs_fetching(torch_sys: &TorchSys) -> bool {
    let is_listed = catalog::releases().any(|(listed, _)| listed == torch_sys.version);
    torch_sys.script.is_none() && (torch_sys.from_git || !is_listed)
}

/// Converts a member's dependency to the keys that [`resolve`] takes. As in a lock file, this includes every feature
/// that the member's own features can turn on.
pub fn keys_of(used: &Dependency, workspace: &Metadata) -> InlineTable {
    let name = used.rename.as_ref().unwrap_or(&used.name);
    let users = workspace
        .packages
        .iter()
        .filter(|own| own.dependencies.contains(used));
    let entries = users.flat_map(|member| member.features.values().flatten());
    let optional = entries.filter_map(|entry| {
        let (dependency, feature) = entry.split_once('/')?;
        (dependency.trim_end_matches('?') == name).then_some(feature)
    });
    let features = used.features.iter().map(String::as_str).chain(optional);
    let mut keys = dependency::source_keys(used);
    keys.insert("package", used.name.as_str().into());
    keys.insert("default-features", used.uses_default_features.into());
    keys.insert("features", Array::from_iter(features).into());
    keys
}

/// Resolves dependencies as `project` would: with its configuration, its patches and its locked versions. `settings`
/// are further values for Cargo's `--config`. The inner error is Cargo's message.
pub fn resolve(
    dependencies: Vec<InlineTable>,
    project: &CargoFiles,
    settings: &[&str],
) -> anyhow::Result<Result<Resolved, String>> {
    let folder = tempfile::tempdir()?;
    let [manifest_path, lock_path] =
        ["Cargo.toml", "Cargo.lock"].map(|own| folder.path().join(own));
    let mut manifest: DocumentMut = MANIFEST.parse()?;
    for (index, keys) in dependencies.into_iter().enumerate() {
        manifest["dependencies"][&format!("dependency{index}")] = value(keys);
    }
    manifest["patch"] = Item::Table(patches(project.workspace_root).unwrap_or_default());
    fs::write(&manifest_path, manifest.to_string())?;
    fs::write(folder.path().join("lib.rs"), "")?;
    if let Some(own) = Lockfile::read(&project.lockfile_path()) {
        fs::write(&lock_path, fs::read(own.path)?)?;
    }

    // Otherwise the project's `resolver.lockfile-path` would have Cargo overwrite the user's lock file.
    let own_lock = format!(
        "resolver.lockfile-path={}",
        value(&*lock_path.to_string_lossy())
    );
    let settings = settings.iter().copied().chain([own_lock.as_str()]);
    let options: Vec<String> = settings.map(|own| format!("--config={own}")).collect();
    let cargo = Cargo::new(project.working_folder, project.environment);
    let run = |arguments: &[&str]| {
        let arguments = arguments
            .iter()
            .copied()
            .chain(options.iter().map(String::as_str));
        let manifest = ["--manifest-path".as_ref(), manifest_path.as_os_str()];
        cargo.run(arguments.map(OsStr::new).chain(manifest))
    };
    if let Err(stderr) = run(&["update", "--workspace"]) {
        return Ok(Err(stderr));
    }
    let lockfile = Lockfile::read(&lock_path).context("Cargo wrote no lock file")?;
    let files = CargoFiles {
        workspace_root: folder.path(),
        options: &options,
        ..*project
    };
    let mut torch_sys = files.torch_sys(&lockfile, None);
    if torch_sys.as_ref().is_some_and(needs_fetching) {
        // If this fails, the built-in table may still know the release. Otherwise the result is `version-unverified`.
        let _ = run(&["fetch"]);
        torch_sys = files.torch_sys(&lockfile, None);
    }
    let torch_sys = torch_sys.map(|own| TorchSys {
        named_in: project.workspace_root.join("Cargo.toml"),
        ..own
    });
    Ok(Ok(Resolved {
        lockfile,
        torch_sys,
    }))
}

/// Returns the `[patch]` tables of a workspace, with absolute paths.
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
