//! Where a project gets the guard from.

use std::path::{Path, PathBuf};

use anyhow::Context;
use cargo_metadata::{Dependency, Metadata};
use toml_edit::{DocumentMut, InlineTable};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_loader::files;

use crate::cargo::{GUARD, dependency};
use crate::output;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the folder into which earlier releases copied the guard.
pub fn old_copy(workspace: &Metadata) -> PathBuf {
    let root = workspace.workspace_root.as_std_path();
    root.join(setup_folder::NAME).join("guard")
}

pub fn names_old_copy(used: &Dependency, workspace: &Metadata) -> bool {
    let path = used.path.as_ref().filter(|_| used.name == GUARD);
    path.is_some_and(|path| path.starts_with(old_copy(workspace)))
}

/// Returns the keys of a new dependency on the guard, with any path absolute. `flag` is the value of `--guard`, which
/// is a folder or a Git URL.
pub fn keys(
    workspace: &Metadata,
    root_manifest: &DocumentMut,
    flag: Option<&str>,
) -> anyhow::Result<InlineTable> {
    let in_table = |first: &str, second: &str| root_manifest.get(first)?.get(second)?.get(GUARD);
    let by_version = || InlineTable::from_iter([("version", VERSION)]);
    if in_table("workspace", "dependencies").is_some() {
        return Ok(InlineTable::from_iter([("workspace", true)]));
    }
    let mut named = dependency::all(workspace).filter(|used| !names_old_copy(used, workspace));
    if let Some(named) = named.find(|used| used.name == GUARD) {
        return Ok(without_secrets(dependency::source_keys(named)));
    }
    if in_table("patch", "crates-io").is_some() {
        return Ok(by_version());
    }
    let source = match flag.map(str::trim) {
        Some(url) if url.contains("://") => Some(format!(
            "git+{}",
            without_credentials(url.trim_start_matches("git+"))
        )),
        Some(_) => None,
        None => recorded_source().filter(|source| !source.starts_with("path+")),
    };
    Ok(match source {
        Some(source) => dependency::git_keys(&source).map_or_else(by_version, without_secrets),
        None => {
            let folder = clone_folder(flag)?;
            let path = folder
                .to_str()
                .context("the path of the guard's clone is not UTF-8")?;
            InlineTable::from_iter([("path", path), ("version", VERSION)])
        }
    })
}

/// Removes credentials and unknown keys, because a URL may have a token as its user, its password or a parameter.
fn without_secrets(mut keys: InlineTable) -> InlineTable {
    const KNOWN: [&str; 7] = [
        "git",
        "branch",
        "tag",
        "rev",
        "path",
        "registry-index",
        "version",
    ];
    keys.retain(|key, _| KNOWN.contains(&key));
    for (_, value) in keys.iter_mut() {
        if let Some(url) = value.as_str().map(without_credentials) {
            *value = url.into();
        }
    }
    keys
}

/// Removes the user and the password from a URL. The user of an SSH URL is not a secret, and is kept.
fn without_credentials(url: &str) -> String {
    let Some((scheme, credentials, rest)) = output::split_credentials(url) else {
        return url.to_owned();
    };
    match credentials
        .split(':')
        .next()
        .filter(|_| scheme.ends_with("ssh"))
    {
        Some(user) => format!("{scheme}://{user}@{rest}"),
        None => format!("{scheme}://{rest}"),
    }
}

/// Returns the guard's folder in the clone that `--guard` names, or else in the one that this command was built in.
fn clone_folder(flag: Option<&str>) -> anyhow::Result<PathBuf> {
    let own = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = match flag.map(Path::new) {
        Some(folder) => [folder.to_owned(), folder.join("build-helper")],
        // In a clone, this package is inside the guard's folder. Unpacked packages are side by side.
        None => [
            own.join(".."),
            own.with_file_name(format!("{GUARD}-{VERSION}")),
        ],
    };
    let is_guard =
        |folder: &&PathBuf| Manifest::read(folder).is_some_and(|own| own.describes(GUARD, VERSION));
    let found = folders.iter().find(is_guard).with_context(|| {
        let place = flag.map_or(
            "the folder that this command was built in".to_owned(),
            |flag| {
                // An address such as `user:password@host:path` ends up here, as it is neither a URL nor a folder.
                output::without_password(&format!("://{flag}")).replacen("://", "", 1)
            },
        );
        format!(
            "the guard's source is not in {place}: name a clone of it, or its Git URL (https://… or ssh://…), with --guard"
        )
    })?;
    Ok(files::real(found))
}

/// Returns the source that `cargo install` recorded for this command, such as `git+URL#COMMIT`.
fn recorded_source() -> Option<String> {
    let program = files::real(&std::env::current_exe().ok()?);
    let record = files::read_text(&program.ancestors().nth(2)?.join(".crates.toml"))?;
    let record: toml::Table = record.parse().ok()?;
    let start = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
    let mut packages = record.get("v1")?.as_table()?.keys();
    packages.find_map(|key| Some(key.strip_prefix(start)?.strip_suffix(')')?.to_owned()))
}
