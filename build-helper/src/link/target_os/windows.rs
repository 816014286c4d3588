//! Linking PE files with Microsoft's linker or lld-link.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::paths;

use super::system::{Library, TargetSystem};
use crate::hook::linker_family::Family;

pub struct Windows;

impl TargetSystem for Windows {
    fn keep(&self, library: &Library, named: String, _family: Family) -> Vec<String> {
        library
            .anchor
            .iter()
            .map(|symbol| format!("/INCLUDE:{symbol}"))
            .chain([named])
            .collect()
    }

    fn loaded_files_source(&self) -> &'static str {
        include_str!("../../startup/windows.rs")
    }

    fn late_loader_source(&self) -> &'static str {
        include_str!("../late_loader/windows.rs")
    }

    /// Finds the import library, which is beside the DLL or in the `lib` folder beside its `bin`.
    fn linker_input(&self, dll: &Path) -> Option<PathBuf> {
        let beside = dll.with_extension("lib");
        let in_lib = paths::folder_of(dll)
            .with_file_name("lib")
            .join(paths::name_of(&beside));
        [beside, in_lib].into_iter().find(|path| path.exists())
    }

    /// Puts `/INCLUDE` options in a `.drectve` section, through assembly. A `static` would not do: the linker drops
    /// this section, and then cannot find the static's symbol.
    fn anchor_source(&self, symbols: &[String]) -> String {
        let options: String = symbols
            .iter()
            .map(|symbol| format!(" /INCLUDE:{symbol}"))
            .collect();
        let assembly = format!(".section .drectve,\"yn\"\n.ascii {options:?}\n.text");
        format!("core::arch::global_asm!({assembly:?}, options(raw));")
    }

    fn cargo_library_path(&self) -> &'static str {
        "PATH"
    }

    fn probe_name(&self) -> &'static str {
        "probe.exe"
    }

    fn only_family(&self) -> Option<Family> {
        Some(Family::Msvc)
    }

    fn hook_is_optional(&self) -> bool {
        true
    }
}
