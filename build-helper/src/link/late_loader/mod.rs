//! Generates the late loader: the constructor that opens the GPU backend in a program built with `Load::IfGpu`.
//!
//! The `.rs` files beside this one are its source. `common.rs` is compiled together with one system's file.

use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::install::LoadList;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::{catalog, hook};
use torch_link_guard_loader::{files, libraries};

use super::rpath;
use crate::cargo::build::Build;
use crate::error::Failure;

/// Returns the source of a late loader that follows `list`.
pub fn source(build: &Build, list: &LoadList) -> Result<String, Failure> {
    let bytes = list.encode().ok_or(hook::messages::LoadListTooLong)?;
    let (section, size, switch, cause) = (
        LoadList::SECTION,
        LoadList::SIZE,
        LoadList::SWITCH,
        LoadList::CAUSE,
    );
    let (common, system, bytes) = (
        include_str!("common.rs"),
        build.system().late_loader_source(),
        bytes.escape_ascii(),
    );
    Ok(format!(
        "{common}\n{system}\nconst SWITCH: &[u8] = b{switch:?};\nconst CAUSE: &[u8] = b{cause:?};\n\
         #[unsafe(link_section = {section:?})] static LOAD_LIST: [u8; {size}] = *b\"{bytes}\";"
    ))
}

/// Returns the list for a program without an rpath, which must open by path what it would otherwise link by path.
pub fn list_by_path(
    list: &LoadList,
    install: &Install,
    settings: &Settings,
) -> Result<LoadList, Failure> {
    let mut entries = Vec::new();
    for library in &install.layout.gpu_part {
        if install
            .libraries_by_path
            .iter()
            .any(|path| files::same_file(path, library))
        {
            entries.push(
                match catalog::is_torch(&libraries::stem(library.as_os_str())) {
                    true => LoadList::in_folder(library),
                    false => rpath::on_target(library, settings)?,
                },
            );
        }
    }
    Ok(LoadList {
        libraries: entries,
        ..list.clone()
    })
}
