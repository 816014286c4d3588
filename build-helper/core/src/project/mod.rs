//! The Rust project that is being built or examined, as Cargo's files describe it.

pub mod cargo_files;
pub mod config;
pub mod lockfile;
pub mod manifest;
pub mod setup_folder;
pub mod torch_sys;

use std::path::PathBuf;

use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, paths};
use torch_sys::TorchSys;

/// tch, and the crates that always bring it.
pub const TORCH_CRATES: [&str; 5] = ["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"];

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub folder: PathBuf,
    pub torch_sys: Option<TorchSys>,
    /// The project uses tch, and neither a lock file nor a manifest tells which torch-sys that brings.
    pub is_tch_unresolved: bool,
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

/// The folders of the packages in the answer of `cargo metadata`.
pub fn member_folders(metadata: &str) -> Vec<PathBuf> {
    let metadata: serde_json::Value = serde_json::from_str(metadata).unwrap_or_default();
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let manifests = packages.filter_map(|package| package["manifest_path"].as_str());
    manifests
        .map(|path| paths::folder_of(path.as_ref()).to_owned())
        .collect()
}

impl Project {
    pub fn tch(&self) -> Option<&Version> {
        self.torch_sys.as_ref().map(|torch_sys| &torch_sys.version)
    }

    /// The release that its tch is written for.
    pub fn libtorch(&self) -> Option<Version> {
        self.torch_sys.as_ref()?.libtorch()
    }

    /// For each package, whether it is one that `is_start` or depends on such a one.
    pub fn depending_on(&self, is_start: fn(&Package) -> bool) -> Vec<bool> {
        let mut dependents = vec![Vec::new(); self.packages.len()];
        for (index, package) in self.packages.iter().enumerate() {
            package
                .dependencies
                .iter()
                .filter(|&&used| !self.packages[used].is_proc_macro)
                .for_each(|&used| dependents[used].push(index));
        }
        self.reached(is_start, |index| &dependents[index])
    }

    /// For each package, whether it is one that `is_start` or such a one depends on it.
    pub(crate) fn used_by(&self, is_start: fn(&Package) -> bool) -> Vec<bool> {
        self.reached(is_start, |index| &self.packages[index].dependencies)
    }

    fn reached<'a>(
        &self,
        is_start: fn(&Package) -> bool,
        next: impl Fn(usize) -> &'a [usize],
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.packages.len()];
        let mut pending: Vec<usize> = (0..self.packages.len())
            .filter(|&index| is_start(&self.packages[index]))
            .collect();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_reached[index], true) {
                pending.extend(next(index));
            }
        }
        is_reached
    }

    /// The folders into which torch-sys's `download-libtorch` feature downloads.
    fn download_folders(&self) -> impl Iterator<Item = PathBuf> {
        // Cargo's old layout of build folders, and its new one.
        let patterns = ["torch-sys-*/out/libtorch", "torch-sys/*/out/libtorch"];
        let below = move |folder: &PathBuf| patterns.map(|own| files::expand(folder, own));
        self.build_folders.iter().flat_map(below).flatten()
    }

    /// torch-sys downloads only where its folder is absent, so it never finishes one of these.
    pub(crate) fn unfinished_downloads(&self) -> Vec<PathBuf> {
        let is_unpacked = |folder: &PathBuf| folder.join("libtorch/lib").exists();
        self.download_folders()
            .filter(|own| !is_unpacked(own))
            .collect()
    }

    /// What that feature has unpacked, newest first.
    pub fn downloads(&self) -> Vec<PathBuf> {
        let roots = self
            .download_folders()
            .map(|folder| folder.join("libtorch"));
        let mut roots: Vec<PathBuf> = roots.filter(|root| root.exists()).collect();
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
