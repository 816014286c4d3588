//! Windows, and the standard DLL search order of an unpackaged program.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::root::Root;
use super::search_order::{Context, Program, SearchOrder};
use super::system::{Conventions, Lookup, System};
use crate::binary::{Binary, Kind, Linkage};
use crate::environment::Environment;
use crate::libraries::MsvcRuntime;
use crate::platform::Platform;
use crate::process::{FoundBy, Object, Step};
use crate::{files, libraries, paths};

pub(super) struct Windows;

impl System for Windows {
    fn conventions(&self) -> &'static Conventions {
        &Conventions {
            library_prefix: "",
            library_suffix: ".dll",
            archive_suffix: ".lib",
            version_marker: "64_",
            name_endings: &["64_", ".dll"],
            has_release_names: false,
            library_path: ("PATH", b";"),
            preload: None,
            rpath: None,
            lookup: Lookup::NamedLibrary,
            has_delay_loading: true,
            loader_ignores_case: true,
            file_system_ignores_case: true,
            has_symbolic_links: false,
            has_debug_runtime: true,
            package_prefix: None,
            runtime_folder: Some("bin"),
            baseline: "Windows",
        }
    }

    fn search_order(&self, program: &Program, context: &Context) -> Box<dyn SearchOrder> {
        Box::new(DllSearch::new(program, context))
    }

    fn belongs_to_machine(&self, _name: &OsStr, library: &Object) -> bool {
        library.found_by == FoundBy::SystemFolder
    }

    fn keep_arguments(&self, _library: &Path, anchor: Option<&str>) -> String {
        format!(
            "/INCLUDE:{} and its import library",
            anchor.unwrap_or("ANY_EXPORT")
        )
    }
}

struct DllSearch {
    root: Root,
    order: Vec<(FoundBy, Vec<PathBuf>)>,
    /// Whether there is a Windows folder to look in.
    has_system_folders: bool,
    /// Whether the inspected file is a DLL, which some other program will load.
    has_host_program: bool,
    /// The file names in each folder, keyed by their lower-case form, since this machine may be case-sensitive.
    listings: RefCell<HashMap<PathBuf, HashMap<OsString, OsString>>>,
}

impl DllSearch {
    fn new(program: &Program, context: &Context) -> Self {
        let has_host_program = program.kind == Kind::Library;
        let root = program.root.clone();
        let mut search = Self {
            root,
            order: Vec::new(),
            has_system_folders: false,
            has_host_program,
            listings: RefCell::default(),
        };
        let windows = match &context.sysroot {
            Some(sysroot) => search.file_in(sysroot, "Windows".as_ref()),
            // This machine's DLLs say nothing about a program for another CPU.
            None => Environment::of_process()
                .path("SystemRoot")
                .filter(|_| program.platform == Platform::host()),
        };
        let system: Vec<PathBuf> = windows
            .iter()
            .flat_map(|windows| {
                [
                    search.file_in(windows, "System32".as_ref()),
                    search.file_in(windows, "System".as_ref()),
                ]
            })
            .chain([windows.clone()])
            .flatten()
            .collect();
        search.has_system_folders = !system.is_empty();
        let beside = match context.assumed_folders.as_slice() {
            [] => vec![paths::folder_of(&program.path).to_owned()],
            assumed => assumed.to_vec(),
        };
        let path = context
            .shell
            .library_path
            .iter()
            .filter(|folder| !folder.is_empty())
            .map(|folder| program.root.chosen(folder));
        search.order = vec![
            (FoundBy::ProgramFolder, beside),
            (FoundBy::SystemFolder, system),
            (
                FoundBy::WorkingFolder,
                context
                    .shell
                    .working_folder
                    .iter()
                    .map(PathBuf::from)
                    .collect(),
            ),
            (FoundBy::LibraryPath, path.collect()),
        ];
        search
    }

    fn is_assumed_system_dll(&self, name: &OsStr) -> bool {
        !self.has_system_folders && libraries::is_system_dll(&libraries::stem(name))
    }
}

impl SearchOrder for DllSearch {
    fn steps<'a>(
        &'a self,
        _: &'a [Object],
        _: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let count = if self.is_assumed_system_dll(name) {
            1
        } else {
            self.order.len()
        };
        Box::new(
            self.order[..count]
                .iter()
                .map(move |(found_by, folders)| Step::new(*found_by, folders.as_slice(), name)),
        )
    }

    /// The folder comes right after the program's own, and the working folder is no longer searched.
    fn set_library_folder(&mut self, folder: &Path) {
        let is_replaced = |rule: FoundBy| matches!(rule, FoundBy::WorkingFolder | FoundBy::Path);
        self.order.retain(|(rule, _)| !is_replaced(*rule));
        self.order
            .insert(1, (FoundBy::Path, vec![folder.to_owned()]));
    }

    fn supplies(&self, name: &OsStr) -> bool {
        let stem = libraries::stem(name);
        libraries::is_api_set(&stem)
            || libraries::is_known_dll(&stem)
            || self.has_host_program && libraries::is_host_dll(&stem)
    }

    fn is_assumed_present(&self, name: &OsStr) -> bool {
        let redistributable =
            libraries::msvc_runtime(&libraries::stem(name)) == Some(MsvcRuntime::Release);
        self.is_assumed_system_dll(name) || !self.has_system_folders && redistributable
    }

    fn loads_executable(&self, _executable: &Binary) -> bool {
        true
    }

    fn own_name<'a>(&self, path: &'a Path, _linkage: &'a Linkage) -> Option<&'a OsStr> {
        Some(paths::name_of(path))
    }

    fn file_in(&self, folder: &Path, name: &OsStr) -> Option<PathBuf> {
        let mut listings = self.listings.borrow_mut();
        let listing = listings.entry(folder.to_owned()).or_insert_with(|| {
            files::names_in(&self.root.real(folder))
                .into_iter()
                .map(|name| (name.to_ascii_lowercase(), name))
                .collect()
        });
        listing
            .get(&name.to_ascii_lowercase())
            .map(|name| folder.join(name))
    }
}
