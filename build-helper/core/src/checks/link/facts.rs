//! What the command of a link reveals: the folders that only Cargo supplies, and torch-sys's own libtorch.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Os;

use crate::request::{LinkCommand, Linked};

/// What `cargo run` and `cargo test` put on the library path.
pub(crate) fn cargo_folders(linked: &Linked, command: &LinkCommand) -> Vec<PathBuf> {
    let is_cargos = |folder: &&PathBuf| {
        let is_rusts_own = folder.iter().any(|part| part == "rustlib");
        is_rusts_own
            || linked
                .profile_dir
                .as_ref()
                .is_some_and(|profile| folder.starts_with(profile))
    };
    let always = linked
        .profile_dir
        .iter()
        .flat_map(|profile| [profile.join("deps"), profile.clone()]);
    command
        .folders
        .iter()
        .filter(is_cargos)
        .cloned()
        .chain(always)
        .collect()
}

/// The folder of another libtorch that is in this link because torch-sys compiled against it.
pub(crate) fn of_torch_sys(linked: &Linked, command: &LinkCommand, os: Os) -> Option<PathBuf> {
    let name = os.system().library_name("torch_cpu");
    let holds_another = |folder: &&PathBuf| {
        let library = folder.join(&name);
        library.exists() && !files::same_content(&library, &linked.folder.join(&name))
    };
    let mut others = command.folders.iter().filter(holds_another);
    others
        .find(|folder| {
            linked
                .profile_dir
                .as_ref()
                .is_some_and(|profile| is_published(folder, profile))
        })
        .cloned()
}

/// A user's own `-L` may lead to any libtorch, and harms nothing.
fn is_published(folder: &Path, profile_dir: &Path) -> bool {
    let outputs = ["build/*/output", "build/*/*/run/stdout"]
        .map(|pattern| files::expand(profile_dir, pattern));
    outputs
        .iter()
        .flatten()
        .filter_map(|output| files::read_text(output))
        .any(|text| {
            let mut published = text
                .lines()
                .filter_map(|line| line.strip_prefix("cargo:libtorch_lib="));
            published.any(|lib_dir| Path::new(lib_dir) == folder)
        })
}
