//! Reads two facts from a link command: the folders that only Cargo supplies, and the libtorch that torch-sys used.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Os;

use crate::request::{LinkCommand, Linked};

/// Returns the folders that `cargo run` and `cargo test` put on the library path.
pub(crate) fn cargo_folders(linked: &Linked, command: &LinkCommand) -> Vec<PathBuf> {
    let is_cargo_folder = |folder: &&PathBuf| {
        let is_rust_folder = folder.iter().any(|part| part == "rustlib");
        is_rust_folder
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
        .filter(is_cargo_folder)
        .cloned()
        .chain(always)
        .collect()
}

/// Returns the folder of the libtorch that torch-sys compiled against, if it differs from the linked one.
pub(crate) fn torch_sys_libtorch(
    linked: &Linked,
    command: &LinkCommand,
    os: Os,
) -> Option<PathBuf> {
    let name = os.system().library_name("torch_cpu");
    let has_other_libtorch = |folder: &&PathBuf| {
        let library = folder.join(&name);
        library.exists() && !files::same_content(&library, &linked.folder.join(&name))
    };
    let mut others = command.folders.iter().filter(has_other_libtorch);
    others
        .find(|folder| {
            linked
                .profile_dir
                .as_ref()
                .is_some_and(|profile| is_printed_by_build_script(folder, profile))
        })
        .cloned()
}

/// Whether a build script printed `folder` as `cargo:libtorch_lib`, as torch-sys does. A user's own `-L` may point to
/// any libtorch without harm.
fn is_printed_by_build_script(folder: &Path, profile_dir: &Path) -> bool {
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
