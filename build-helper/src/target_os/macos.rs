//! Linking Mach-O files.

use super::system::{Library, TargetSystem};
use crate::family::Family;

pub struct Macos;

impl TargetSystem for Macos {
    /// This survives `-dead_strip_dylibs`.
    fn keep(&self, _library: &Library, named: String, family: Family) -> Vec<String> {
        family.pass(&["-needed_library", &named])
    }

    fn loaded_files_source(&self) -> &'static str {
        include_str!("../startup/macos.rs")
    }
}
