//! What linking needs to know about a target system. The defaults are those of Unix.

use std::io;
use std::path::{Path, PathBuf};

use torch_link_guard_core::settings::messages::UnfitForCargo;
use torch_link_guard_loader::binary::Binary;

use crate::cargo::directive::text;
use crate::hook::linker_family::Family;

pub struct Library {
    /// What the linker reads: the library itself, or its import library.
    pub file: PathBuf,
    pub has_soname: bool,
    pub anchor: Option<String>,
    /// To be loaded at start, even if nothing uses it.
    pub is_kept: bool,
}

pub trait TargetSystem {
    /// The arguments that keep a library, which the linker knows as `named`.
    fn keep(&self, library: &Library, named: String, family: Family) -> Vec<String>;

    /// The source of `loaded_files`, for the start-up check.
    fn loaded_files_source(&self) -> &'static str;

    /// These come last in the link, so they also serve C++ that the build script compiles later, and
    /// binaries that never name their own package's library.
    fn mention(&self, library: &Library, family: Family) -> Result<Vec<String>, UnfitForCargo> {
        let named = self.name_for_linker(library)?;
        Ok(if library.is_kept {
            self.keep(library, named, family)
        } else {
            vec![named]
        })
    }

    fn name_for_linker(&self, library: &Library) -> Result<String, UnfitForCargo> {
        text(&library.file).map(str::to_owned)
    }

    /// The file that the linker reads in order to link a shared library.
    fn linker_input(&self, library: &Path) -> Option<PathBuf> {
        Some(library.to_owned())
    }

    /// What follows the `-rpath` arguments. `folders` hold the libraries now.
    fn loader_arguments(
        &self,
        _family: Family,
        _has_rpath: bool,
        _folders: &[PathBuf],
    ) -> Result<Vec<String>, UnfitForCargo> {
        Ok(Vec::new())
    }

    /// Whether such a linker may write a weaker kind of rpath than it was asked for.
    fn may_weaken_rpath(&self, _family: Family) -> bool {
        false
    }

    /// Rust source that makes the linker want these symbols.
    fn anchor_source(&self, symbols: &[String]) -> String {
        let pointers: String = (0..symbols.len())
            .map(|index| format!("symbol_{index},"))
            .collect();
        let (declarations, count) = (declarations(symbols), symbols.len());
        format!(
            "{declarations}#[used] static ANCHORS: [unsafe extern \"C\" fn(); {count}] = [{pointers}];"
        )
    }

    /// The suffix and contents of a stub that makes the linker record `path` for a library.
    fn stub(
        &self,
        _library: &Binary,
        _path: &str,
        _functions: &[String],
    ) -> Option<(&'static str, Vec<u8>)> {
        None
    }

    /// The name and text of a file that leads other crates' requests for a library to its stub.
    fn divert_to_stub(&self, _library: &Path, _stub: &str) -> Option<(PathBuf, String)> {
        None
    }

    /// Writes what the linker takes in place of a stub. `place` lacks the suffix.
    fn replace_stub(&self, _library: &Path, _place: &Path) -> io::Result<()> {
        Ok(())
    }

    /// A static library with nothing in it, where linkers accept one.
    fn empty_archive(&self) -> Option<&'static [u8]> {
        None
    }

    /// On a host of this system, the variable through which Cargo supplies its libraries.
    fn cargo_library_path(&self) -> &'static str;

    fn probe_name(&self) -> &'static str {
        "probe"
    }

    /// Where the target leaves no choice.
    fn only_family(&self) -> Option<Family> {
        None
    }

    /// The C++ library, where a linker may insist on seeing it beside libtorch.
    fn cxx_library(&self) -> Option<&'static str> {
        None
    }

    /// The file by which a cross compiler gives its sysroot away.
    fn c_library(&self) -> Option<&'static str> {
        None
    }

    /// Whether the hook needs the `msvc_hook` setting.
    fn hook_is_optional(&self) -> bool {
        false
    }
}

/// Rust source that declares `symbol_0`, `symbol_1` and so on, under exactly these linker names.
pub fn declarations(symbols: &[String]) -> String {
    let declare = |(index, symbol): (usize, &String)| {
        format!(
            "#[link_name = {:?}] fn symbol_{index}();\n",
            format!("\u{1}{symbol}")
        )
    };
    let items: String = symbols.iter().enumerate().map(declare).collect();
    format!("unsafe extern \"C\" {{\n{items}}}\n")
}
