//! The libraries that a program without an rpath must name by their paths.

use std::path::PathBuf;

use torch_link_guard_loader::os::Context;
use torch_link_guard_loader::process::{Object, Process, Timing};
use torch_link_guard_loader::{files, libraries};

use super::layout::Layout;
use crate::catalog;
use crate::catalog::ProcessExt;

/// A limit on the rounds of searching, well above the depth to which libraries depend on each other.
const MOST_ROUNDS: usize = 32;

/// Returns the libraries to name by path, so that a program without an rpath loads the same as `with_rpath` does. Every
/// part of libtorch that loads at startup is included, since the library path would override a `RUNPATH` between the
/// parts. A part that only a late backend needs is left to that backend: PyTorch 2.16's libtorch_nvshmem.so, for one,
/// cannot be opened alone.
pub fn libraries_by_path(layout: &Layout, with_rpath: &Process, context: &Context) -> Vec<PathBuf> {
    let mut by_path = [&layout.kept[..], &layout.core].concat();
    let add = |by_path: &mut Vec<PathBuf>, library: &Object| {
        if !by_path
            .iter()
            .any(|path| files::same_file(path, &library.path))
        {
            by_path.push(library.path.clone());
        }
    };
    for (_, part) in with_rpath
        .libtorch_parts()
        .filter(|(_, part)| part.timing == Timing::Start)
    {
        add(&mut by_path, part);
    }
    // conda's libtorch needs conda's C++ library, which is newer than the system's.
    let is_bundled_runtime = |library: &&Object| {
        libraries::is_language_runtime(&library.stem) && library.found_by.is_built_in()
    };
    for runtime in with_rpath.libraries().iter().filter(is_bundled_runtime) {
        add(&mut by_path, runtime);
    }
    for _ in 0..MOST_ROUNDS {
        let Ok(loader) = layout.simulate_load_by_path(&by_path, context) else {
            break;
        };
        let mut linked = by_path.clone();
        linked.retain(|path| !layout.stays_out_of_link(path));
        let only_linked =
            (linked != by_path).then(|| layout.simulate_load_by_path(&linked, context));
        let Ok(only_linked) = only_linked.transpose() else {
            break;
        };
        let at_start = only_linked.as_ref().unwrap_or(&loader);
        let is_loaded = |library: &Object| {
            // Outside libtorch and NVIDIA's libraries, the system's copy is good enough.
            let is_acceptable = |other: &Object| {
                other.file == library.file || !catalog::is_gpu_stack(&library.stem)
            };
            // A copy that another library finds later does not help the one that asked first.
            let mut loaded = loader.process().libraries().iter();
            loaded.any(|other| other.stem == library.stem && is_acceptable(other))
                && !at_start.process().fails_at_start(&library.stem)
        };
        let is_missing_with_loaded_parent = |library: &&Object| {
            let is_needed =
                library.timing != Timing::Optional && !catalog::is_driver(&library.stem);
            is_needed
                && !is_loaded(library)
                && library
                    .parent
                    .is_some_and(|parent| parent == 0 || is_loaded(&with_rpath.objects[parent]))
        };
        let count = by_path.len();
        with_rpath
            .libraries()
            .iter()
            .filter(is_missing_with_loaded_parent)
            .for_each(|library| add(&mut by_path, library));
        if by_path.len() == count {
            break;
        }
    }
    by_path
}
