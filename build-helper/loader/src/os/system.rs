//! The questions that have a different answer on each system.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::root::Root;
use super::search_order::{Context, Program, SearchOrder, Shell};
use crate::environment::Environment;
use crate::paths;
use crate::platform::Cpu;
use crate::process::{FoundBy, Object};
use crate::version::Version;

/// Where the loader looks for an imported symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The loader looks in every loaded object.
    Everywhere,
    /// The loader looks only in the library that the import names.
    NamedLibrary,
}

pub struct RpathStyle {
    /// The system's name for an rpath, for messages.
    pub title: &'static str,
    /// The token that stands for the folder of the file that has the rpath.
    pub origin_token: &'static str,
    /// The compiler flag that sets an rpath, without the folder.
    pub flag: &'static str,
    /// Whether the rpath is searched before the library path variable.
    pub beats_library_path: bool,
}

/// The differences between systems that are plain data.
pub struct Conventions {
    pub library_prefix: &'static str,
    pub library_suffix: &'static str,
    pub archive_suffix: &'static str,
    /// The text between a library's stem and its version.
    pub version_marker: &'static str,
    /// The texts that can follow the stem when a program spells out a library's file name.
    pub name_endings: &'static [&'static str],
    /// Whether a library can be asked for by its full version, as in `.so.9.26.0`.
    pub has_release_names: bool,
    /// The variable that lists the folders to search for libraries, and its separators.
    pub library_path: (&'static str, &'static [u8]),
    /// The variable that lists the libraries to preload, and its separators.
    pub preload: Option<(&'static str, &'static [u8])>,
    /// How rpaths work. It is `None` on a system where libraries are put beside the program instead.
    pub rpath: Option<RpathStyle>,
    pub lookup: Lookup,
    /// Whether a file can name libraries that are loaded only at the first call into them.
    pub has_delay_loading: bool,
    pub loader_ignores_case: bool,
    pub file_system_ignores_case: bool,
    /// Whether symbolic links survive shipping.
    pub has_symbolic_links: bool,
    /// Whether the debug and release C runtimes are incompatible.
    pub has_debug_runtime: bool,
    /// The prefix into which the system's package manager installs, if the system has one.
    pub package_prefix: Option<&'static str>,
    /// The folder below a prefix in which shared libraries may be, if that is not just `lib`.
    pub runtime_folder: Option<&'static str>,
    /// The part of the system whose release decides which binaries run, such as glibc.
    pub baseline: &'static str,
}

pub trait System {
    fn conventions(&self) -> &'static Conventions;

    /// Returns the loader's rules for one program.
    fn search_order(&self, program: &Program, context: &Context) -> Box<dyn SearchOrder>;

    /// Whether every machine has its own copy of `library`, which was asked for as `name`.
    fn belongs_to_machine(&self, name: &OsStr, library: &Object) -> bool;

    /// Returns the link arguments that keep an unused library linked, as a user would type them.
    fn keep_arguments(&self, library: &Path, anchor: Option<&str>) -> String;

    /// Returns the release of [`Conventions::baseline`] that is installed in `root`.
    fn baseline(&self, _cpu: Cpu, _root: &Root, _environment: &Environment) -> Option<Version> {
        None
    }

    /// Whether `name`, which must be in lower case, is the file name of a shared library.
    fn is_library_name(&self, name: &str) -> bool {
        name.ends_with(self.conventions().library_suffix)
    }

    /// Returns the file name of the shared library that the linker knows as `stem`.
    fn library_name(&self, stem: &str) -> String {
        let conventions = self.conventions();
        format!(
            "{}{stem}{}",
            conventions.library_prefix, conventions.library_suffix
        )
    }

    /// Returns this system's name for the setting or place behind a search rule.
    fn rule_name(&self, rule: FoundBy) -> &'static str {
        let conventions = self.conventions();
        match rule {
            FoundBy::Path => "its path",
            FoundBy::Interpreter => "PT_INTERP",
            FoundBy::Preload => conventions
                .preload
                .map_or("the preload list", |(variable, _)| variable),
            FoundBy::Rpath => conventions
                .rpath
                .as_ref()
                .map_or("the rpath", |rpath| rpath.title),
            FoundBy::LibraryPath => conventions.library_path.0,
            FoundBy::Runpath => "RUNPATH",
            FoundBy::Cache => "ld.so.cache",
            FoundBy::SystemFolder => "system folders",
            FoundBy::ProgramFolder => "the program's folder",
            FoundBy::WorkingFolder => "the current folder",
        }
    }

    /// Returns what a program would inherit from a shell with these variables.
    fn shell(&self, environment: &Environment) -> Shell {
        let list = |(name, separators): (&str, &[u8])| -> Vec<OsString> {
            let value = environment
                .get_untracked(name)
                .filter(|value| !value.is_empty());
            value
                .map(|value| paths::split(value, separators))
                .unwrap_or_default()
        };
        let conventions = self.conventions();
        let preload = conventions.preload.into_iter().flat_map(list);
        Shell {
            library_path: list(conventions.library_path),
            preload: preload.filter(|name| !name.is_empty()).collect(),
            working_folder: std::env::current_dir().ok().map(OsString::from),
        }
    }
}
