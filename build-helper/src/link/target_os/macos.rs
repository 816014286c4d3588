//! Linking Mach-O files.

use std::io;
use std::path::Path;

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Cpu;

use super::system::{Library, TargetSystem};
use crate::hook::linker_family::Family;

pub struct Macos;

impl TargetSystem for Macos {
    /// Uses `-needed_library`, which survives `-dead_strip_dylibs`.
    fn keep(&self, _library: &Library, named: String, family: Family) -> Vec<String> {
        family.pass(&["-needed_library", &named])
    }

    /// Returns a text stub (`.tbd`). dyld then resolves each `@rpath` name to the loaded library with that install
    /// name.
    fn stub(
        &self,
        library: &Binary,
        path: &str,
        functions: &[String],
    ) -> Option<(&'static str, Vec<u8>)> {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let cpu = if library.platform.cpu == Cpu::Aarch64 {
            "arm64"
        } else {
            "x86_64"
        };
        let symbols: Vec<String> = functions.iter().map(|name| quoted(name)).collect();
        let (path, symbols) = (quoted(path), symbols.join(", "));
        let text = format!(
            "--- !tapi-tbd\ntbd-version: 4\ntargets: [ {cpu}-macos ]\ninstall-name: {path}\n\
             current-version: 0\ncompatibility-version: 0\n\
             exports:\n  - targets: [ {cpu}-macos ]\n    symbols: [ {symbols} ]\n...\n"
        );
        Some((".tbd", text.into_bytes()))
    }

    fn replace_stub(&self, library: &Path, place: &Path) -> io::Result<()> {
        let place = place.with_extension("dylib");
        let _ = std::fs::remove_file(&place);
        #[cfg(unix)]
        return std::os::unix::fs::symlink(library, place);
        #[cfg(not(unix))]
        return std::fs::copy(library, place).map(drop);
    }

    fn cargo_library_path(&self) -> &'static str {
        "DYLD_FALLBACK_LIBRARY_PATH"
    }

    fn loaded_files_source(&self) -> &'static str {
        include_str!("../../startup/macos.rs")
    }
}
