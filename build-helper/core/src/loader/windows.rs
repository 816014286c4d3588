//! The standard DLL search order of an unpackaged Windows program.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::walk::Program;
use super::{Context, FoundBy, Image, Model, Root, Step};
use crate::binary::Kind;
use crate::catalog::{self, MsvcRuntime};
use crate::environment::Environment;
use crate::files;
use crate::paths;
use crate::platform::Platform;

pub struct Windows {
    root: Root,
    order: Vec<(FoundBy, Vec<PathBuf>)>,
    sees_system: bool,
    has_host_program: bool,
    /// Each folder's names by their lower-case form: this machine may tell cases apart.
    listings: RefCell<HashMap<PathBuf, HashMap<OsString, OsString>>>,
}

impl Windows {
    pub(super) fn new(program: &Program, context: &Context) -> Self {
        let has_host_program = program.binary.kind == Kind::Library;
        let root = program.root.clone();
        let mut model = Self {
            root,
            order: Vec::new(),
            sees_system: false,
            has_host_program,
            listings: RefCell::default(),
        };
        let windows = match &context.sysroot {
            Some(sysroot) => model.file_in(sysroot, "Windows".as_ref()),
            // This machine's DLLs say nothing about a program for another CPU.
            None => Environment::of_process()
                .path("SystemRoot")
                .filter(|_| program.binary.platform == Platform::host()),
        };
        let system: Vec<PathBuf> = windows
            .iter()
            .flat_map(|windows| {
                [
                    model.file_in(windows, "System32".as_ref()),
                    model.file_in(windows, "System".as_ref()),
                ]
            })
            .chain([windows.clone()])
            .flatten()
            .collect();
        model.sees_system = !system.is_empty();
        let beside = match context.assumed_folders.as_slice() {
            [] => vec![paths::folder_of(&program.path).to_owned()],
            assumed => assumed.to_vec(),
        };
        let path = context
            .library_path
            .iter()
            .filter(|folder| !folder.is_empty())
            .map(|folder| program.root.chosen(folder));
        model.order = vec![
            (FoundBy::ProgramFolder, beside),
            (FoundBy::SystemFolder, system),
            (
                FoundBy::WorkingFolder,
                context.working_folder.iter().cloned().collect(),
            ),
            (FoundBy::LibraryPath, path.collect()),
        ];
        model
    }

    fn is_unseen_system_dll(&self, name: &OsStr) -> bool {
        !self.sees_system && catalog::is_system_dll(&catalog::stem(name))
    }
}

impl Model for Windows {
    fn steps<'a>(
        &'a self,
        _: &'a Image,
        _: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let count = if self.is_unseen_system_dll(name) {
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

    fn supplies(&self, name: &OsStr) -> bool {
        let stem = catalog::stem(name);
        catalog::is_api_set(&stem)
            || catalog::is_known_dll(&stem)
            || self.has_host_program && catalog::is_host_dll(&stem)
    }

    fn supplies_unseen(&self, name: &OsStr) -> bool {
        let redistributable =
            catalog::msvc_runtime(&catalog::stem(name)) == Some(MsvcRuntime::Release);
        self.is_unseen_system_dll(name) || !self.sees_system && redistributable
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
