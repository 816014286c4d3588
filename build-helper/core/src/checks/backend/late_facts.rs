//! Reads how a program opens its GPU backend late, if it does.

use std::path::PathBuf;

use torch_link_guard_loader::Loader;

use crate::facts::Facts;
use crate::install::LoadList;

/// A program's load list, and what is in the folder that the list names.
#[derive(Debug)]
pub struct LateLoad {
    pub list: LoadList,
    /// The folder that the backend is opened from.
    pub folder: PathBuf,
    /// Whether the program is in a bundle that was shipped without its GPU part.
    pub is_left_out: bool,
    /// The listed files that are missing or have another size. The late loader refuses the backend if there are any.
    pub changed_files: Vec<String>,
}

pub fn read(loader: &Loader, facts: &Facts) -> Option<LateLoad> {
    let list = match facts.install() {
        Some(install) => install.layout.load_list.clone()?,
        None => LoadList::read(loader.binary(0)?)?,
    };
    let folder = list.folder_in(loader.process())?;
    let is_left_out = list.is_left_out(&folder);
    let is_changed = |(name, size): &&(String, u64)| {
        !is_left_out
            && !folder
                .join(name)
                .metadata()
                .is_ok_and(|file| file.len() == *size)
    };
    let changed = list.files.iter().filter(is_changed);
    Some(LateLoad {
        changed_files: changed.map(|(name, _)| name.clone()).collect(),
        list,
        folder,
        is_left_out,
    })
}
