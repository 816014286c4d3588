//! The Rust project that is being built or examined, as Cargo's files describe it.

pub mod lockfile;
pub mod manifest;

use std::path::PathBuf;

use crate::files;
use lockfile::TorchSys;

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub folder: PathBuf,
    pub torch_sys: Option<TorchSys>,
    /// `cargo install` may pick other versions than the lock file holds.
    pub is_lock_advisory: bool,
    /// Folders that hold the output of build scripts, such as `target/debug/build`.
    pub build_folders: Vec<PathBuf>,
    /// The workspace's members and their path dependencies. A build does not list them.
    pub packages: Vec<Package>,
}

#[derive(Clone, Debug, Default)]
pub struct Package {
    pub folder: PathBuf,
    /// Whether a build in the project's folder is about this package.
    pub is_selected: bool,
    /// Whether it links a file that is shipped, which only its own build script can give an rpath.
    pub is_final: bool,
    /// What it links runs in the compiler, and reaches no dependent.
    pub is_proc_macro: bool,
    /// Whether it names tch, or a crate that is known to wrap it.
    pub names_tch: bool,
    pub calls_guard: bool,
    /// Its build script calls `link_for_dependents`, or may do so and cannot be read.
    pub guards_dependents: bool,
    /// Its `build.rs` lies under `src`.
    pub is_script_misplaced: bool,
    /// Indices into [`Project::packages`].
    pub dependencies: Vec<usize>,
}

impl Project {
    /// What torch-sys's `download-libtorch` feature has unpacked, newest first.
    pub(crate) fn downloads(&self) -> Vec<PathBuf> {
        // Cargo's old layout of build folders, and its new one.
        let patterns = [
            "torch-sys-*/out/libtorch/libtorch",
            "torch-sys/*/out/libtorch/libtorch",
        ];
        let unpacked = |folder: &PathBuf| {
            patterns
                .map(|pattern| files::expand(folder, pattern))
                .concat()
        };
        let mut roots: Vec<PathBuf> = self.build_folders.iter().flat_map(unpacked).collect();
        roots.sort_by_key(|root| {
            std::cmp::Reverse(
                root.metadata()
                    .and_then(|metadata| metadata.modified())
                    .ok(),
            )
        });
        roots
    }
}
