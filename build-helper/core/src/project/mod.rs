//! The Rust project that is being built or examined, as Cargo's files describe it.

pub mod lockfile;
pub mod manifest;

use std::path::PathBuf;

use crate::version::Version;
use crate::{catalog, files};
use lockfile::TorchSys;

#[derive(Clone, Debug, Default)]
pub struct Project {
    pub folder: PathBuf,
    pub torch_sys: Option<TorchSys>,
    /// The newest known tch that the manifests accept, for where no lock file has one.
    pub named_tch: Option<Version>,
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
    pub fn tch(&self) -> Option<&Version> {
        let locked = self.torch_sys.as_ref().map(|torch_sys| &torch_sys.version);
        locked.or(self.named_tch.as_ref())
    }

    /// The release that its tch is written for.
    pub fn libtorch(&self) -> Option<Version> {
        catalog::libtorch_for_torch_sys(self.tch()?)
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
    pub fn used_by(&self, is_start: fn(&Package) -> bool) -> Vec<bool> {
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
