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

/// The names of tch and of the crates that always bring in torch-sys.
pub const TORCH_CRATES: [&str; 5] = ["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"];

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub folder: PathBuf,
    pub torch_sys: Option<TorchSys>,
    /// Whether the project uses tch, but neither a lock file nor a manifest shows which torch-sys that brings in.
    pub is_tch_unresolved: bool,
    /// Whether Cargo may pick other versions than those in the lock file, as `cargo install` does.
    pub is_lock_advisory: bool,
    /// The folders that hold the output of build scripts, such as `target/debug/build`.
    pub build_folders: Vec<PathBuf>,
    /// The workspace's members and their path dependencies. A build script does not list them.
    pub packages: Vec<Package>,
}

#[derive(Clone, Debug, Default)]
pub struct Package {
    pub folder: PathBuf,
    /// Whether Cargo selects this package when it is run in the project's folder.
    pub is_selected: bool,
    /// Whether the package links a file that is shipped. Only its own build script can give that file an rpath.
    pub is_final: bool,
    /// Whether the package is a procedural macro. What it links runs in the compiler, and reaches no dependent.
    pub is_proc_macro: bool,
    /// Whether the package depends directly on tch, or on a crate that is known to wrap it.
    pub names_tch: bool,
    pub calls_guard: bool,
    /// Whether the package's build script calls `link_for_dependents`, or cannot be read and so might call it.
    pub guards_dependents: bool,
    /// Whether the package's `build.rs` is under `src`, where Cargo does not look for it.
    pub is_script_misplaced: bool,
    /// The package's dependencies, as indices into [`Project::packages`].
    pub dependencies: Vec<usize>,
}

/// Returns the folders of the packages in the output of `cargo metadata`.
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

    /// Returns the release of libtorch that the project's tch is written for.
    pub fn libtorch(&self) -> Option<Version> {
        self.torch_sys.as_ref()?.libtorch()
    }

    /// Returns, for each package, whether it matches `is_start` or depends on a package that does.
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

    /// Returns, for each package, whether it matches `is_start` or is a dependency of a package that does.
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

    /// Returns the folders into which torch-sys's `download-libtorch` feature downloads.
    fn download_folders(&self) -> impl Iterator<Item = PathBuf> {
        // The patterns cover Cargo's old and new layouts of build folders.
        let patterns = ["torch-sys-*/out/libtorch", "torch-sys/*/out/libtorch"];
        let below = move |folder: &PathBuf| patterns.map(|pattern| files::expand(folder, pattern));
        self.build_folders.iter().flat_map(below).flatten()
    }

    /// Returns the download folders that hold no unpacked libtorch. torch-sys downloads only if the folder is absent,
    /// so it never finishes these.
    pub(crate) fn unfinished_downloads(&self) -> Vec<PathBuf> {
        let is_unpacked = |folder: &PathBuf| folder.join("libtorch/lib").exists();
        self.download_folders()
            .filter(|folder| !is_unpacked(folder))
            .collect()
    }

    /// Returns the installs that the `download-libtorch` feature has unpacked, newest first.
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
