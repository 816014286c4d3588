//! Works out which libraries of a planned program are there only for the GPU backend, and how to open them late.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::process::{Object, Process};
use torch_link_guard_loader::{files, paths};

use super::layout::Layout;
use super::load_list::LoadList;
use crate::catalog::{self, ProcessExt};

/// Returns the libraries that the program could start without, each after those that it needs. `linked` is the planned
/// program with the backend linked. The result is empty if one of the user's `kept` libraries needs the backend.
pub(super) fn libraries<'a>(
    layout: &Layout,
    linked: &'a Process,
    kept: &[PathBuf],
) -> Vec<&'a Object> {
    let roots = linked.program().dependencies().filter(|&index| {
        let library = &linked.objects[index];
        is_among(library, &layout.core) && library.stem != "torch" || is_among(library, kept)
    });
    let roots = Vec::from_iter(roots);
    let is_backend = |library: &Object| catalog::is_backend(&library.stem);
    // libtorch.so needs the backend too, but a bundle can remove that need from its copy.
    let is_reached = linked.reached_from(roots.clone(), |requester, library| {
        requester.stem != "torch" || !is_backend(library)
    });
    let mut reached = linked
        .indexed_libraries()
        .filter(|&(index, _)| is_reached[index]);
    if linked.backend().is_none() || reached.any(|(_, library)| is_backend(library)) {
        return Vec::new();
    }
    let is_needed_anyway = linked.reached_from(roots, |_, _| true);
    let order = linked.dependencies_first().into_iter();
    order
        .filter(|&index| {
            index > 0 && (!is_needed_anyway[index] || is_backend(&linked.objects[index]))
        })
        .map(|index| &linked.objects[index])
        .collect()
}

/// Returns the list that opens `gpu_part` as the system would have loaded it at start.
pub(super) fn load_list(
    layout: &Layout,
    linked: &Process,
    gpu_part: &[&Object],
) -> Option<LoadList> {
    let (backend, core) = (linked.backend()?, linked.libtorch()?);
    // What a shared library opens does not inherit its rpath, so whatever that rpath finds is opened by name.
    let is_listed = |library: &&&Object| {
        is_among(library, &layout.kept)
            || library.timing.is_before_main() && library.search_path_owner == Some(0)
    };
    let entry = |library: &&Object| match catalog::is_torch(&library.stem) {
        true => LoadList::in_folder(&library.path),
        false => library.file_name(),
    };
    let libraries = Vec::from_iter(gpu_part.iter().filter(is_listed).map(entry));
    let name = paths::name_of(Path::new(&core.name))
        .to_string_lossy()
        .into_owned();
    (!libraries.is_empty()).then(|| LoadList::new(backend, layout.target.os, name, libraries))
}

fn is_among(library: &Object, paths: &[PathBuf]) -> bool {
    paths
        .iter()
        .any(|path| files::same_file(path, &library.file))
}
