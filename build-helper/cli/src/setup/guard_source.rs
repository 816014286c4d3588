//! Where a project gets the guard from.

use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;
use toml_edit::{DocumentMut, InlineTable};
use torch_link_guard_core::files;

use super::guard_copy;
use crate::cargo::{GUARD, dependency};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The keys of a new dependency on it, in which a path is absolute. `flag` is a folder or a Git URL.
pub fn keys(workspace: &Metadata, root_manifest: &DocumentMut, flag: Option<&str>) -> InlineTable {
    let in_table = |first: &str, second: &str| root_manifest.get(first)?.get(second)?.get(GUARD);
    let by_version = || InlineTable::from_iter([("version", VERSION)]);
    if in_table("workspace", "dependencies").is_some() {
        return InlineTable::from_iter([("workspace", true)]);
    }
    if let Some(named) = dependency::all(workspace).find(|used| used.name == GUARD) {
        return dependency::source_keys(named);
    }
    if in_table("patch", "crates-io").is_some() {
        return by_version();
    }
    let source = match flag {
        Some(url) if is_url(url) => Some(format!("git+{}", url.trim().trim_start_matches("git+"))),
        Some(_) => None,
        None => recorded_source().filter(|source| !source.starts_with("path+")),
    };
    match source {
        Some(source) => dependency::git_keys(&source).unwrap_or_else(by_version),
        None => {
            let copy = guard_copy::package_folder(workspace);
            InlineTable::from_iter([("path", copy.as_str()), ("version", VERSION)])
        }
    }
}

fn is_url(flag: &str) -> bool {
    flag.contains("://")
}

/// The folders in which a copy may find the guard's source.
pub fn folders(flag: Option<&str>) -> Vec<PathBuf> {
    match flag.filter(|flag| !is_url(flag)).map(Path::new) {
        Some(folder) => vec![folder.to_owned(), folder.join("build-helper")],
        None => {
            // In a clone this package lies in the guard's, and unpacked packages lie side by side.
            let own = Path::new(env!("CARGO_MANIFEST_DIR"));
            let beside = own.with_file_name(format!("{GUARD}-{VERSION}"));
            own.parent()
                .map(Path::to_owned)
                .into_iter()
                .chain([beside])
                .collect()
        }
    }
}

/// What `cargo install` noted beside its `bin` folder, such as `git+URL#COMMIT`.
fn recorded_source() -> Option<String> {
    let program = files::real(&std::env::current_exe().ok()?);
    let record = files::read_text(&program.ancestors().nth(2)?.join(".crates.toml"))?;
    let record: toml::Table = record.parse().ok()?;
    let start = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (");
    let mut packages = record.get("v1")?.as_table()?.keys();
    packages.find_map(|key| Some(key.strip_prefix(start)?.strip_suffix(')')?.to_owned()))
}
