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

/// Returns the source of the late loader, if the program is to have one. `is_by_path` says that the program has no
/// rpath, and names its libraries by their paths.
pub fn source(
    build: &Build,
    install: &Install,
    settings: &Settings,
    is_by_path: bool,
) -> Result<Option<String>, Failure> {
    let Some(mut list) = install.layout.load_list.clone() else {
        return Ok(None);
    };
    if is_by_path {
        list.libraries = libraries_by_path(install, settings)?;
    }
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
    Ok(Some(format!(
        "{common}\n{system}\nconst SWITCH: &[u8] = b{switch:?};\nconst CAUSE: &[u8] = b{cause:?};\n\
         #[unsafe(link_section = {section:?})] static LOAD_LIST: [u8; {size}] = *b\"{bytes}\";"
    )))
}

/// Returns the entries that open by path whatever the program would otherwise link by path.
fn libraries_by_path(install: &Install, settings: &Settings) -> Result<Vec<String>, Failure> {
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
    Ok(entries)
}
