//! Finds a libtorch or an operator library that is loaded twice.

use std::collections::HashMap;

use torch_link_guard_loader::Loader;
use torch_link_guard_loader::binary::Section;

use crate::catalog;

const COMPARED_CODE: u64 = 1 << 20;

/// Finds two copies of one operator library. Each copy registers its operators, and libtorch refuses the second.
pub fn read(loader: &Loader) -> Option<(usize, usize)> {
    let process = loader.process();
    // The copy in a repaired wheel has another SONAME, but the same code.
    let code = |index: usize| {
        let binary = loader.binary(index)?;
        let range = binary.section(Section::Code)?;
        binary
            .file()
            .bytes(range.start, (range.end - range.start).min(COMPARED_CODE))
            .ok()
    };
    let mut by_stem = HashMap::new();
    process.indexed_libraries().find_map(|(index, library)| {
        let mut dependencies = library.dependencies();
        let extends_libtorch = !catalog::is_torch(&library.stem)
            && dependencies.any(|other| catalog::is_torch(&process.objects[other].stem));
        let first = extends_libtorch.then(|| by_stem.insert(&library.stem, index))??;
        (code(first)? == code(index)?).then_some((first, index))
    })
}

/// Finds two libraries that each contain libtorch's operators, whatever their names and releases.
pub fn two_libtorchs(loader: &Loader) -> Option<(usize, usize)> {
    let libraries = loader.process().indexed_libraries();
    let mut by_exports = HashMap::new();
    libraries
        .filter(|(_, library)| catalog::nvidia_component(&library.stem).is_none())
        .find_map(|(index, _)| {
            let binary = loader.binary(index)?;
            let [first, second] =
                catalog::CORE_EXPORTS.map(|names| names.iter().any(|name| binary.exports(name)));
            // Two libtorchs export the same of these functions. A library that only wraps `get_num_threads` lacks
            // `getCUDAHooks`, so it is not taken for a second libtorch.
            Some((first.then(|| by_exports.insert(second, index))??, index))
        })
}
