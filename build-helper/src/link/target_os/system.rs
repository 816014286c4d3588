//! What linking needs to know about a target system. The defaults are those of Unix.

use std::io;
use std::path::{Path, PathBuf};

use torch_link_guard_core::settings::messages::InvalidDirectivePath;
use torch_link_guard_loader::binary::Binary;

use crate::cargo::directive::text;
use crate::hook::linker_family::Family;

pub struct Library {
    /// The file that the linker reads: the library itself, or its import library.
    pub file: PathBuf,
    pub has_soname: bool,
    /// A symbol that the library exports. A reference to it keeps the library linked.
    pub anchor: Option<String>,
    /// Whether the program must load the library at start, even if nothing uses it.
    pub is_kept: bool,
    /// Whether the library is linked only for the GPU backend.
    pub is_for_backend: bool,
}

pub trait TargetSystem {
    /// Returns the arguments that keep a library linked. `named` is the argument that names the library.
    fn keep(&self, library: &Library, named: String, family: Family) -> Vec<String>;

    /// Returns the source of `loaded_files`, for the start-up check.
    fn loaded_files_source(&self) -> &'static str;

    /// Returns this system's half of the late loader's source. macOS has no separate backend to load.
    fn late_loader_source(&self) -> &'static str {
        ""
    }

    /// Returns the system library that the late loader calls, unless every program links it last.
    fn late_loader_library(&self) -> Option<&'static str> {
        None
    }

    /// Returns the arguments that link a library. They come last in the link, so they also serve C++ that the build
    /// script compiles later, and binaries that never use their own package's library.
    fn link_arguments(
        &self,
        library: &Library,
        family: Family,
    ) -> Result<Vec<String>, InvalidDirectivePath> {
        let named = self.name_for_linker(library)?;
        Ok(if library.is_kept {
            self.keep(library, named, family)
        } else {
            vec![named]
        })
    }

    fn name_for_linker(&self, library: &Library) -> Result<String, InvalidDirectivePath> {
        text(&library.file).map(str::to_owned)
    }

    /// Returns the file that the linker reads in order to link a shared library.
    fn linker_input(&self, library: &Path) -> Option<PathBuf> {
        Some(library.to_owned())
    }

    /// Returns the arguments that follow the `-rpath` arguments. `folders` are where the libraries are at link time.
    fn loader_arguments(
        &self,
        _family: Family,
        _has_rpath: bool,
        _folders: &[PathBuf],
    ) -> Result<Vec<String>, InvalidDirectivePath> {
        Ok(Vec::new())
    }

    /// Returns true if a linker of this family may write a RUNPATH when asked for an RPATH.
    fn may_weaken_rpath(&self, _family: Family) -> bool {
        false
    }

    /// Returns Rust source that makes the linker require these symbols.
    fn anchor_source(&self, symbols: &[String]) -> String {
        let pointers: String = (0..symbols.len())
            .map(|index| format!("symbol_{index},"))
            .collect();
        let (declarations, count) = (declarations(symbols), symbols.len());
        format!(
            "{declarations}#[used] static ANCHORS: [unsafe extern \"C\" fn(); {count}] = [{pointers}];"
        )
    }

    /// Returns the suffix and contents of a stub that makes the linker record `path` for a library.
    fn stub(
        &self,
        _library: &Binary,
        _path: &str,
        _functions: &[String],
    ) -> Option<(&'static str, Vec<u8>)> {
        None
    }

    /// Returns the name and text of a file that redirects other crates' requests for a library to its stub.
    fn divert_to_stub(&self, _library: &Path, _stub: &str) -> Option<(PathBuf, String)> {
        None
    }

    /// Writes a file that the linker takes in place of a stub. `place` is its path without the suffix.
    fn replace_stub(&self, _library: &Path, _place: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Returns an empty static library, if the linkers of this system accept one.
    fn empty_archive(&self) -> Option<&'static [u8]> {
        None
    }

    /// Returns the variable in which Cargo passes its library folders on a host of this system.
    fn cargo_library_path(&self) -> &'static str;

    fn probe_name(&self) -> &'static str {
        "probe"
    }

    /// Returns the linker family, if the target allows only one.
    fn only_family(&self) -> Option<Family> {
        None
    }

    /// Returns the name of the C++ library, if a linker may require it beside libtorch.
    fn cxx_library(&self) -> Option<&'static str> {
        None
    }

    /// Returns the name of the C library, whose location reveals a cross compiler's sysroot.
    fn c_library(&self) -> Option<&'static str> {
        None
    }

    /// Returns true if the hook needs the `msvc_hook` setting.
    fn hook_is_optional(&self) -> bool {
        false
    }
}

/// Returns Rust source that declares `symbol_0`, `symbol_1` and so on, under exactly these linker names.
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
