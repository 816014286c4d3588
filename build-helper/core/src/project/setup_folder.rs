//! The folder that `setup` keeps in a project for what differs between machines. Git ignores it.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;

pub const NAME: &str = ".torch-link-guard";
/// The link that `LIBTORCH` names, relative to the workspace's root.
pub const LINK: &str = ".torch-link-guard/libtorch";
const LOCAL_CHOICE: &str = "local.toml";

pub(crate) fn is_link(path: impl AsRef<Path>) -> bool {
    path.as_ref().ends_with(LINK)
}

/// Returns the path of the file that holds this machine's choice of backend for a workspace.
pub fn local_choice(workspace_root: &Path) -> PathBuf {
    workspace_root.join(NAME).join(LOCAL_CHOICE)
}

/// Returns the path of the [`local_choice`] file that a build follows. `LIBTORCH` locates it even from a dependency
/// outside the workspace.
pub fn local_choice_of_build(workspace_root: &Path, environment: &Environment) -> PathBuf {
    match environment
        .get_untracked("LIBTORCH")
        .filter(|path| is_link(path))
    {
        Some(link) => Path::new(link).with_file_name(LOCAL_CHOICE),
        None => local_choice(workspace_root),
    }
}

/// Returns the path of the file that is written whenever the link or the local choice changes. Cargo watches this file,
/// because watching the link itself would make it walk all of libtorch.
pub fn stamp(link: &Path) -> PathBuf {
    link.with_extension("stamp")
}

/// Returns the path of the file that marks a folder in `setup`'s cache as a complete install.
pub fn done_marker(cache_entry: &Path) -> PathBuf {
    paths::with_suffix(cache_entry, ".done")
}
