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
    /// In every loaded object.
    Everywhere,
    /// In the library that the import names.
    NamedLibrary,
}

pub struct RpathStyle {
    pub title: &'static str,
    /// Stands for the folder of the file that holds the rpath.
    pub origin_token: &'static str,
    /// The compiler flag that sets one, up to the folder.
    pub flag: &'static str,
    pub beats_library_path: bool,
}

/// The answers that are plain data.
pub struct Conventions {
    pub library_prefix: &'static str,
    pub library_suffix: &'static str,
    pub archive_suffix: &'static str,
    /// What stands between a library's stem and its version.
    pub version_marker: &'static str,
    /// What follows the stem where a library's file name is spelled out in code.
    pub name_endings: &'static [&'static str],
    /// Whether a library can be asked for by its whole version, as in `.so.9.26.0`.
    pub has_release_names: bool,
    /// The variable with its separators.
    pub library_path: (&'static str, &'static [u8]),
    pub preload: Option<(&'static str, &'static [u8])>,
    /// None where libraries are put beside the program instead.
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
    /// The prefix of the system's own packages, where it has any.
    pub package_prefix: Option<&'static str>,
    /// The folder of a prefix that holds the shared libraries, where that may be other than `lib`.
    pub runtime_folder: Option<&'static str>,
    /// The part of the system whose release decides which binaries run, such as glibc.
    pub baseline: &'static str,
}

pub trait System {
    fn conventions(&self) -> &'static Conventions;

    /// The loader's rules for one program.
    fn search_order(&self, program: &Program, context: &Context) -> Box<dyn SearchOrder>;

    /// Whether every machine has its own `library`, which was asked for as `name`.
    fn belongs_to_machine(&self, name: &OsStr, library: &Object) -> bool;

    /// The link arguments that keep an unused library, as a user would type them.
    fn keep_arguments(&self, library: &Path, anchor: Option<&str>) -> String;

    /// The release of [`Conventions::baseline`] below `root`.
    fn baseline(&self, _cpu: Cpu, _root: &Root, _environment: &Environment) -> Option<Version> {
        None
    }

    /// `name` is in lower case.
    fn is_library_name(&self, name: &str) -> bool {
        name.ends_with(self.conventions().library_suffix)
    }

    /// The file name of the shared library that the linker knows as `stem`.
    fn library_name(&self, stem: &str) -> String {
        let conventions = self.conventions();
        format!(
            "{}{stem}{}",
            conventions.library_prefix, conventions.library_suffix
        )
    }

    /// The setting or place behind a search rule, as this system calls it.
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

    /// What a program would inherit from these variables.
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
