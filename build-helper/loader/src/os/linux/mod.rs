//! Linux with glibc.

pub mod cache;
mod glibc;
mod hwcaps;
mod interpreter;
mod mounts;
mod rejections;

use std::ffi::OsStr;
use std::path::Path;

use super::root::Root;
use super::search_order::{Context, Program, SearchOrder};
use super::system::{Conventions, Lookup, RpathStyle, System};
use crate::binary::Binary;
use crate::environment::Environment;
use crate::platform::Cpu;
use crate::process::Object;
use crate::version::Version;
use crate::{libraries, paths};

pub(super) struct Linux;

impl System for Linux {
    fn conventions(&self) -> &'static Conventions {
        &Conventions {
            library_prefix: "lib",
            library_suffix: ".so",
            archive_suffix: ".a",
            version_marker: ".so.",
            name_endings: &[".so"],
            has_release_names: true,
            library_path: ("LD_LIBRARY_PATH", b":;"),
            preload: Some(("LD_PRELOAD", b": ")),
            rpath: Some(RpathStyle {
                title: "RPATH",
                origin_token: "$ORIGIN",
                // A DT_RUNPATH would rank below the library path, and would not apply to the libraries'
                // own dependencies.
                flag: "-Wl,--disable-new-dtags,-rpath",
                beats_library_path: true,
            }),
            lookup: Lookup::Everywhere,
            has_delay_loading: false,
            loader_ignores_case: false,
            file_system_ignores_case: false,
            has_symbolic_links: true,
            has_debug_runtime: false,
            package_prefix: Some("/usr"),
            runtime_folder: None,
            baseline: "glibc",
        }
    }

    fn search_order(&self, program: &Program, context: &Context) -> Box<dyn SearchOrder> {
        Box::new(glibc::Glibc::new(program, context))
    }

    fn belongs_to_machine(&self, _name: &OsStr, library: &Object) -> bool {
        libraries::is_glibc(&library.stem)
    }

    fn keep_arguments(&self, library: &Path, anchor: Option<&str>) -> String {
        let name = paths::name_of(library).display();
        match anchor {
            Some(symbol) => format!("-Wl,-u,{symbol},--no-as-needed,-l:{name}"),
            None => format!("-Wl,--no-as-needed,-l:{name}, before any other mention of it"),
        }
    }

    fn baseline(&self, cpu: Cpu, root: &Root, _environment: &Environment) -> Option<Version> {
        let folders = interpreter::Interpreter::typical(cpu).folders;
        let libc = folders.iter().find_map(|folder| {
            let path = root.resolve(&root.system(folder).join("libc.so.6")).ok()?;
            Binary::open(&path)
                .ok()
                .filter(|libc| libc.platform.cpu == cpu)
        })?;
        let names = libc.symbols().ok()?.versions().iter();
        names
            .filter_map(|name| Version::after(&String::from_utf8_lossy(name), "GLIBC_"))
            .max_by_key(Version::numbers)
    }

    fn is_library_name(&self, name: &str) -> bool {
        let version = name.split_once(".so.").map(|(_, rest)| rest);
        name.ends_with(".so")
            || version.is_some_and(|version| version.starts_with(char::is_numeric))
    }
}
