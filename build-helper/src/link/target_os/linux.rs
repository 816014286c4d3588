//! Linking ELF files.

use std::io;
use std::path::{Path, PathBuf};

use torch_link_guard_core::settings::messages::InvalidDirectivePath;
use torch_link_guard_loader::binary::{Binary, elf};
use torch_link_guard_loader::paths;

use super::system::{Library, TargetSystem};
use crate::cargo::directive::text;
use crate::hook::linker_family::Family;

const EMPTY_ARCHIVE: &[u8] = b"!<arch>\n";

pub struct Linux;

impl TargetSystem for Linux {
    fn keep(&self, library: &Library, named: String, family: Family) -> Vec<String> {
        // zig knows neither `-u SYMBOL` nor `--push-state`.
        if family == Family::Zig {
            return [
                family.pass(&["--no-as-needed"]),
                vec![named],
                family.pass(&["--as-needed"]),
            ]
            .concat();
        }
        let undefined = library
            .anchor
            .iter()
            .flat_map(|symbol| ["-u".to_owned(), symbol.clone()]);
        let (open, close) = (
            family.pass(&["--push-state", "--no-as-needed"]),
            family.pass(&["--pop-state"]),
        );
        [undefined.collect(), open, vec![named], close].concat()
    }

    fn loaded_files_source(&self) -> &'static str {
        include_str!("../../startup/linux.rs")
    }

    fn late_loader_source(&self) -> &'static str {
        include_str!("../late_loader/linux.rs")
    }

    /// Before 2.34, glibc keeps `dlopen` in a library of its own.
    fn late_loader_library(&self) -> Option<&'static str> {
        Some("dl")
    }

    /// Names a library without a SONAME by its file name. Given its path, the linker would record that path in the
    /// program.
    fn name_for_linker(&self, library: &Library) -> Result<String, InvalidDirectivePath> {
        if library.has_soname {
            return text(&library.file).map(str::to_owned);
        }
        Ok(format!(
            "-l:{}",
            text(paths::name_of(&library.file).as_ref())?
        ))
    }

    fn loader_arguments(
        &self,
        family: Family,
        has_rpath: bool,
        folders: &[PathBuf],
    ) -> Result<Vec<String>, InvalidDirectivePath> {
        let mut arguments = Vec::new();
        if has_rpath {
            // DT_RPATH takes precedence over LD_LIBRARY_PATH and applies to indirect dependencies. DT_RUNPATH does
            // neither.
            arguments.extend(family.pass(&["--disable-new-dtags"]));
        }
        if family != Family::Zig {
            // Linkers reject some working installs, such as 2.5.1, whose libtorch.so relies on other libraries to
            // load libstdc++. The guard checks these symbols itself, as the loader will bind them.
            arguments.extend(family.pass(&["--allow-shlib-undefined"]));
            // GNU ld reads the libraries' own dependencies, and must be told where they are now.
            for folder in folders {
                arguments.extend(family.pass(&["-rpath-link", text(folder)?]));
            }
        }
        Ok(arguments)
    }

    /// zig accepts `--disable-new-dtags` and then ignores it.
    fn may_weaken_rpath(&self, family: Family) -> bool {
        family == Family::Zig
    }

    fn stub(
        &self,
        library: &Binary,
        path: &str,
        functions: &[String],
    ) -> Option<(&'static str, Vec<u8>)> {
        Some((
            ".so",
            elf::stub_library(library.file(), path, functions).ok()?,
        ))
    }

    /// Redirects `-lstdc++` with a linker script. Another crate's `-lstdc++` may come first in the link, and the
    /// whole process uses the first copy that is loaded.
    fn divert_to_stub(&self, library: &Path, stub: &str) -> Option<(PathBuf, String)> {
        let real = self.cxx_library().filter(|real| library.ends_with(real))?;
        Some((
            Path::new(real).with_extension(""),
            format!("INPUT(-l{stub} -l:{real})\n"),
        ))
    }

    /// Writes an empty archive. A symlink would not do, since a library without a SONAME would be recorded under the
    /// symlink's name.
    fn replace_stub(&self, _library: &Path, place: &Path) -> io::Result<()> {
        std::fs::write(place.with_extension("a"), EMPTY_ARCHIVE)
    }

    fn empty_archive(&self) -> Option<&'static [u8]> {
        Some(EMPTY_ARCHIVE)
    }

    fn cargo_library_path(&self) -> &'static str {
        "LD_LIBRARY_PATH"
    }

    fn cxx_library(&self) -> Option<&'static str> {
        Some("libstdc++.so.6")
    }

    fn c_library(&self) -> Option<&'static str> {
        Some("libc.so.6")
    }
}
