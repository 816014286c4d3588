//! The folder that `setup` keeps in a project for what differs between machines. Git ignores it.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;

pub const NAME: &str = ".torch-link-guard";
/// The link that `LIBTORCH` names, from the workspace's root.
pub const LINK: &str = ".torch-link-guard/libtorch";
const LOCAL_CHOICE: &str = "local.toml";

pub(crate) fn is_link(path: impl AsRef<Path>) -> bool {
    path.as_ref().ends_with(LINK)
}

/// The file of a workspace's local choice.
pub fn local_choice(workspace_root: &Path) -> PathBuf {
    workspace_root.join(NAME).join(LOCAL_CHOICE)
}

/// The file of the local choice that a build follows. `LIBTORCH` leads to it even from a dependency outside the workspace.
pub fn local_choice_of_build(workspace_root: &Path, environment: &Environment) -> PathBuf {
    match environment
        .get_untracked("LIBTORCH")
        .filter(|path| is_link(path))
    {
        Some(link) => Path::new(link).with_file_name(LOCAL_CHOICE),
        None => local_choice(workspace_root),
    }
}

/// Written whenever the link or the local choice changes. To watch the link itself, Cargo would walk all of libtorch.
pub fn stamp(link: &Path) -> PathBuf {
    link.with_extension("stamp")
}

/// The file that marks a folder in `setup`'s cache as a whole install.
pub fn done_mark(cache_entry: &Path) -> PathBuf {
    paths::with_suffix(cache_entry, ".done")
}
