//! Reads the model files that the settings name.

use std::path::{Path, PathBuf};

use torch_link_guard_model::{Depth, Model, read};

use crate::settings::messages::NoModelFile;

/// Reads each file once. The error names the first file that cannot be opened.
pub fn read_all(
    paths: &[PathBuf],
    mut depth: impl FnMut(&Path) -> Depth,
) -> Result<Vec<Model>, NoModelFile> {
    let first = paths
        .iter()
        .enumerate()
        .filter(|&(index, path)| !paths[..index].contains(path));
    first
        .map(|(_, path)| {
            read(path, depth(path)).map_err(|cause| NoModelFile {
                path: path.clone(),
                cause,
            })
        })
        .collect()
}
