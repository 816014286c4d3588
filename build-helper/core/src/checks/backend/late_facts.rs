//! Reads how a program opens its GPU backend late, if it does.

use std::path::PathBuf;

use torch_link_guard_loader::Loader;
use torch_link_guard_loader::environment::Environment;

use crate::facts::Facts;
use crate::install::LoadList;
use crate::settings::choices;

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
    /// Whether this shell's run-time switch would stop a program whose backend does not load.
    pub is_forced_on: bool,
}

pub fn read(loader: &Loader, facts: &Facts, environment: &Environment) -> Option<LateLoad> {
    let list = match facts.install() {
        Some(install) => install.layout.load_list.clone()?,
        None => LoadList::read(loader.binary(0)?)?,
    };
    let folder = list.folder_in(loader.process())?;
    let switch = environment
        .get_untracked(LoadList::SWITCH)
        .unwrap_or_default();
    let switch = choices::switch(choices::unquoted(&switch.to_string_lossy()));
    Some(LateLoad {
        is_left_out: list.is_left_out(&folder),
        changed_files: list.changed_files(&folder),
        is_forced_on: switch == Ok(true),
        list,
        folder,
    })
}
