//! macOS, and how dyld turns an install name into a file.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::root::Root;
use super::search_order::{Context, Program, SearchOrder};
use super::system::{Conventions, Lookup, RpathStyle, System};
use crate::binary::Binary;
use crate::environment::Environment;
use crate::platform::Cpu;
use crate::process::{FoundBy, Object, Step, rpath_owners};
use crate::rejection::{RejectReason, Rejection};
use crate::version::Version;
use crate::{libraries, paths};

pub(super) struct Macos;

impl System for Macos {
    fn conventions(&self) -> &'static Conventions {
        &Conventions {
            library_prefix: "lib",
            library_suffix: ".dylib",
            archive_suffix: ".a",
            version_marker: ".",
            name_endings: &[".so"],
            has_release_names: false,
            library_path: ("DYLD_LIBRARY_PATH", b":"),
            preload: Some(("DYLD_INSERT_LIBRARIES", b":")),
            rpath: Some(RpathStyle {
                title: "LC_RPATH",
                origin_token: "@loader_path",
                flag: "-Wl,-rpath",
                beats_library_path: false,
            }),
            lookup: Lookup::NamedLibrary,
            has_delay_loading: true,
            loader_ignores_case: false,
            file_system_ignores_case: true,
            has_symbolic_links: true,
            has_debug_runtime: false,
            package_prefix: None,
            runtime_folder: None,
            baseline: "macOS",
        }
    }

    fn search_order(&self, program: &Program, context: &Context) -> Box<dyn SearchOrder> {
        let is_in_cache =
            |folder: &OsString| libraries::is_in_dyld_cache(&format!("{}/", folder.display()));
        let library_path = context.shell.library_path.iter();
        Box::new(Dyld {
            root: program.root.clone(),
            library_path: library_path
                .map(|folder| program.root.chosen(folder))
                .collect(),
            searches_cache: program.linkage.rpath.iter().any(is_in_cache),
        })
    }

    fn belongs_to_machine(&self, name: &OsStr, _library: &Object) -> bool {
        libraries::is_in_dyld_cache(&name.to_string_lossy())
    }

    fn baseline(&self, _cpu: Cpu, root: &Root, environment: &Environment) -> Option<Version> {
        let tool = environment.program("sw_vers").filter(|_| root.is_host())?;
        Version::leading(&environment.ask(&tool, &["-productVersion"]).ok()?)
    }

    fn keep_arguments(&self, library: &Path, _anchor: Option<&str>) -> String {
        format!("-Wl,-needed_library,{}", library.display())
    }
}

struct Dyld {
    root: Root,
    library_path: Vec<PathBuf>,
    /// Whether the program's rpath, which every search ends with, has a folder of dyld's shared cache.
    searches_cache: bool,
}

impl Dyld {
    /// Expands `@loader_path` and `@executable_path` in a path that belongs to the object at index `holder`.
    fn expand(&self, objects: &[Object], holder: usize, path: &OsStr) -> PathBuf {
        let folder = |index: usize| paths::folder_of(&objects[index].file);
        expand_token(path, "@loader_path", folder(holder))
            .or_else(|| expand_token(path, "@executable_path", folder(0)))
            .unwrap_or_else(|| self.root.chosen(path))
    }
}

/// Replaces `token` at the start of `text` by `folder`.
fn expand_token(text: &OsStr, token: &str, folder: &Path) -> Option<PathBuf> {
    let rest = text.as_encoded_bytes().strip_prefix(token.as_bytes())?;
    let rest = if rest.is_empty() {
        rest
    } else {
        rest.strip_prefix(b"/")?
    };
    Some(folder.join(paths::name_from_bytes(rest)))
}

impl SearchOrder for Dyld {
    fn steps<'a>(
        &'a self,
        objects: &'a [Object],
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let leaf = paths::name_of(name.as_ref());
        let overriding = std::iter::once(Step::new(
            FoundBy::LibraryPath,
            self.library_path.as_slice(),
            leaf,
        ));
        let Some(relative) = expand_token(name, "@rpath", Path::new("")) else {
            let path = self.expand(objects, requester, name);
            return Box::new(overriding.chain([Step::at(FoundBy::Path, &path)]));
        };
        Box::new(
            overriding.chain(rpath_owners(objects, requester).map(move |owner| {
                let rpath = objects[owner].linkage.rpath.iter();
                let folders: Vec<PathBuf> = rpath
                    .map(|folder| self.expand(objects, owner, folder))
                    .collect();
                Step {
                    owner: Some(owner),
                    ..Step::new(FoundBy::Rpath, folders, relative.as_os_str())
                }
            })),
        )
    }

    fn is_assumed_present(&self, name: &OsStr) -> bool {
        let text = name.to_string_lossy();
        libraries::is_in_dyld_cache(&text)
            || self.searches_cache
                && text.starts_with("@rpath/")
                && libraries::is_apple_runtime(&libraries::stem(name))
    }

    fn skips_invalid_files(&self) -> bool {
        true
    }

    fn rejections(&self, _objects: &[Object], binaries: &[Option<Binary>]) -> Vec<Rejection> {
        let rejection = |(index, binary): (usize, &Option<Binary>)| {
            // This reads the file's rpath, since the object's may include `Context::assumed_folders`.
            let linkage = &binary.as_ref()?.linkage;
            let is_strict =
                || binary.as_ref().and_then(|binary| binary.demands().sdk) >= Some(STRICT_SDK);
            if let Some(folder) = first_repeated(linkage.rpath.iter()) {
                return Some(Rejection::new(
                    index,
                    RejectReason::RepeatedRpath(folder),
                    is_strict(),
                ));
            }
            let name = first_repeated(linkage.needs.iter().map(|need| &need.name))
                .filter(|_| is_strict())?;
            Some(Rejection::new(
                index,
                RejectReason::RepeatedNeed(name),
                true,
            ))
        };
        binaries.iter().enumerate().filter_map(rejection).collect()
    }
}

/// From macOS 15.4, dyld refuses repeated entries in files that were built with this SDK or a later
/// one. Some releases of dyld do so for older files too.
const STRICT_SDK: u32 = 15;

fn first_repeated<'a>(mut entries: impl Iterator<Item = &'a OsString>) -> Option<OsString> {
    let mut seen = HashSet::new();
    entries.find(|&entry| !seen.insert(entry)).cloned()
}
