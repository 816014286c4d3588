//! The search rules of glibc's `ld.so`.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::cache::Cache;
use super::hwcaps::Hwcaps;
use super::interpreter::Interpreter;
use super::{interpreter, mounts, rejections};
use crate::binary::{Binary, Budget, Kind, MappedFile, elf};
use crate::os::root::Root;
use crate::os::search_order::{Context, Program, SearchOrder};
use crate::platform::{Cpu, Platform};
use crate::process::{BlindSpot, FoundBy, Object, Step, rpath_owners};
use crate::rejection::Rejection;
use crate::{files, libraries, paths};

/// The expanded folders of each search rule, keyed by the rule and by the index of the object that has the list.
type FoldersByRule = HashMap<(FoundBy, usize), Rc<[PathBuf]>>;

pub(super) struct Glibc {
    interpreter_path: Option<PathBuf>,
    blind_spot: Option<BlindSpot>,
    loader: Interpreter,
    root: Root,
    budget: Budget,
    cpu: Cpu,
    hwcaps: Hwcaps,
    lacks_system_libraries: bool,
    library_path: Vec<OsString>,
    cache: OnceCell<Cache>,
    expanded: RefCell<FoldersByRule>,
    subfolders: RefCell<HashMap<OsString, Vec<PathBuf>>>,
}

impl Glibc {
    pub fn new(program: &Program, context: &Context) -> Self {
        let (root, platform, linkage) = (&program.root, program.platform, &program.linkage);
        let named = linkage.interpreter.as_ref().map(PathBuf::from);
        let path = named
            .clone()
            .or_else(|| interpreter::usual_path(platform.cpu).map(PathBuf::from));
        let contents = path
            .as_ref()
            .and_then(|path| files::read_small(&root.resolve(&root.recorded(path)).ok()?));
        let loader = contents.as_deref().and_then(Interpreter::identify);
        let mut names = linkage
            .interpreter
            .iter()
            .chain(linkage.needs.iter().map(|need| &need.name));
        let musl =
            names.find(|name| name.to_string_lossy().contains("musl-") || *name == "libc.so");
        let foreign = root.is_host() && platform != Platform::host();
        let blind_spot = match (musl, &named, &contents) {
            (Some(name), ..) => Some(BlindSpot::UnknownLoader(name.into())),
            // A damaged loader gets the same report as any damaged library.
            (_, Some(named), Some(bytes)) if loader.is_none() && bytes.starts_with(b"\x7fELF") => {
                Some(BlindSpot::UnknownLoader(named.clone()))
            }
            (_, _, None) if foreign && !linkage.needs.is_empty() => {
                Some(BlindSpot::NoSystemLibraries)
            }
            _ => None,
        };
        let loader = loader.unwrap_or_else(|| Interpreter::typical(platform.cpu));
        Self {
            interpreter_path: path
                .filter(|_| blind_spot.is_none() && (named.is_some() || contents.is_some())),
            lacks_system_libraries: blind_spot.is_some() || context.is_partial_sysroot,
            blind_spot,
            hwcaps: Hwcaps::new(platform.cpu, &loader),
            loader,
            root: root.clone(),
            budget: program.budget.clone(),
            cpu: platform.cpu,
            library_path: context
                .shell
                .library_path
                .iter()
                .flat_map(|entry| paths::split(entry, b";"))
                .collect(),
            cache: OnceCell::new(),
            expanded: RefCell::default(),
            subfolders: RefCell::default(),
        }
    }

    /// Expands `$ORIGIN`, `$LIB` and `$PLATFORM` in a path that belongs to the object at index `holder`.
    fn expand(
        &self,
        objects: &[Object],
        holder: usize,
        text: &OsStr,
        is_from_environment: bool,
    ) -> PathBuf {
        let object = &objects[holder];
        let origin = paths::folder_of(if holder == 0 && object.kind == Kind::Executable {
            &object.file
        } else {
            &object.path
        });
        let mut pieces = text.as_encoded_bytes().split(|&byte| byte == b'$');
        let mut path = paths::name_from_bytes(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (value, rest): (&OsStr, _) = if let Some(rest) = after_token(piece, "ORIGIN") {
                (origin.as_ref(), rest)
            } else if let Some(rest) = after_token(piece, "LIB") {
                (self.loader.lib_token().as_ref(), rest)
            } else if let Some(rest) = after_token(piece, "PLATFORM") {
                (self.hwcaps.platform().as_ref(), rest)
            } else {
                ("$".as_ref(), piece)
            };
            path.push(value);
            path.push(paths::name_from_bytes(rest));
            // The kernel accepts no longer path.
            if path.len() > 4096 {
                break;
            }
        }
        match text.as_encoded_bytes().first() {
            None => ".".into(),
            Some(b'/') if is_from_environment => self.root.chosen(path),
            Some(b'/') => self.root.recorded(path),
            Some(_) => path.into(),
        }
    }

    /// Returns the search step for one rule. Each folder is preceded by its existing hardware-specific subfolders.
    fn step(&self, objects: &[Object], found_by: FoundBy, holder: usize, name: &OsStr) -> Step {
        let linkage = &objects[holder].linkage;
        let mut expanded = self.expanded.borrow_mut();
        let folders = expanded.entry((found_by, holder)).or_insert_with(|| {
            let entries: &[OsString] = match found_by {
                FoundBy::Rpath => &linkage.rpath,
                FoundBy::Runpath => linkage.runpath.as_deref().unwrap_or_default(),
                FoundBy::LibraryPath => &self.library_path,
                _ => {
                    return self
                        .loader
                        .folders
                        .iter()
                        .flat_map(|folder| self.with_subfolders(self.root.system(folder)))
                        .collect();
                }
            };
            let affordable = entries
                .iter()
                .take_while(|entry| self.budget.spend(8192 + entry.len()).is_ok());
            let is_from_environment = found_by == FoundBy::LibraryPath;
            affordable
                .flat_map(|entry| {
                    self.with_subfolders(self.expand(objects, holder, entry, is_from_environment))
                })
                .collect()
        });
        let owner = Some(holder).filter(|_| found_by.is_built_in());
        Step {
            owner,
            ..Step::new(found_by, Rc::clone(folders), name)
        }
    }

    fn with_subfolders(&self, folder: PathBuf) -> Vec<PathBuf> {
        let mut known = self.subfolders.borrow_mut();
        let look = || {
            self.hwcaps
                .subfolders(&folder, |path| self.root.is_folder(path))
        };
        let mut folders = known
            .entry(folder.clone().into())
            .or_insert_with(look)
            .clone();
        folders.push(folder);
        folders
    }

    /// Returns the search step for the file that `ld.so.cache` lists for `name`.
    fn cache_step(&self, name: &OsStr, skip_default_folders: bool) -> Step {
        let cache = self.cache.get_or_init(|| {
            Cache::new(
                self.root
                    .read_system_file(&self.loader.cache)
                    .unwrap_or_default(),
            )
        });
        if self.budget.spend(cache.cost_of_a_search()).is_err() {
            return Step::new(FoundBy::Cache, [], name);
        }
        let entries = cache.entries(name.as_encoded_bytes(), self.cpu).into_iter();
        let ranked = entries.filter_map(|entry| {
            let rank = if entry.is_hardware_specific {
                self.hwcaps.rank(paths::folder_of(&entry.path))?
            } else {
                usize::MAX
            };
            Some((rank, entry.path))
        });
        let is_default = |path: &Path| {
            self.loader
                .folders
                .iter()
                .any(|folder| path.starts_with(folder))
        };
        match ranked
            .min_by_key(|(rank, _)| *rank)
            .filter(|(_, path)| !(skip_default_folders && is_default(path)))
        {
            Some((_, path)) => Step::at(FoundBy::Cache, &self.root.system(path)),
            None => Step::new(FoundBy::Cache, [], name),
        }
    }
}

fn after_token<'a>(piece: &'a [u8], token: &str) -> Option<&'a [u8]> {
    if let Some(braced) = piece.strip_prefix(b"{") {
        return braced.strip_prefix(token.as_bytes())?.strip_prefix(b"}");
    }
    let continues = |rest: &[u8]| {
        rest.first()
            .is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    piece
        .strip_prefix(token.as_bytes())
        .filter(|rest| !continues(rest))
}

impl SearchOrder for Glibc {
    fn steps<'a>(
        &'a self,
        objects: &'a [Object],
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let expanded = self
            .expand(objects, requester, name, false)
            .into_os_string();
        let bytes = expanded.as_encoded_bytes();
        if let Some(slash) = bytes.iter().rposition(|&byte| byte == b'/') {
            // The path is split by hand, since `Path` would ignore a trailing slash.
            let [folder, file] =
                [&bytes[..slash.max(1)], &bytes[slash + 1..]].map(paths::name_from_bytes);
            return Box::new(std::iter::once(Step::new(
                FoundBy::Path,
                [folder.into()],
                &file,
            )));
        }
        let linkage = &objects[requester].linkage;
        let inherited = rpath_owners(objects, requester).take_while(|_| linkage.runpath.is_none());
        let later = [
            (FoundBy::LibraryPath, 0),
            (FoundBy::Runpath, requester),
            (FoundBy::Cache, 0),
        ];
        let last = Some((FoundBy::SystemFolder, 0)).filter(|_| !linkage.no_default_folders);
        let rules = inherited
            .map(|owner| (FoundBy::Rpath, owner))
            .chain(later)
            .chain(last);
        Box::new(rules.map(move |(found_by, holder)| match found_by {
            FoundBy::Cache => self.cache_step(&expanded, linkage.no_default_folders),
            _ => self.step(objects, found_by, holder, &expanded),
        }))
    }

    fn blind_spot(&self) -> Option<BlindSpot> {
        self.blind_spot.clone()
    }

    fn interpreter(&self) -> Option<PathBuf> {
        self.interpreter_path.clone()
    }

    fn preloads(&self) -> Vec<OsString> {
        let text = self
            .root
            .read_system_file(&self.loader.preload_list)
            .unwrap_or_default();
        let lines = text
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.split(|&byte| byte == b'#').next());
        let names = lines.flat_map(|line| paths::split(&paths::name_from_bytes(line), b": \t"));
        names.filter(|name| !name.is_empty()).collect()
    }

    fn claimed_cpu(&self, file: &MappedFile) -> Option<Cpu> {
        elf::cpu_of(file)
    }

    /// The kernel maps an executable, so the loader never sees its file.
    fn knows_program_file(&self, kind: Kind) -> bool {
        kind == Kind::Library
    }

    fn supplies(&self, name: &OsStr) -> bool {
        name == "linux-vdso.so.1" || name == "linux-gate.so.1"
    }

    fn is_assumed_present(&self, name: &OsStr) -> bool {
        self.lacks_system_libraries
            && libraries::distribution_package(&libraries::stem(name)).is_some()
    }

    fn gives_up_at(&self, folder: &Path) -> bool {
        // The loader acts on its last error, which comes from the folder itself and not from a
        // hardware-specific subfolder. It assumes that a relative folder exists.
        (folder.is_relative() || self.root.is_folder(folder)) && self.hwcaps.rank(folder).is_none()
    }

    fn rejections(&self, objects: &[Object], binaries: &[Option<Binary>]) -> Vec<Rejection> {
        let mut rejections = rejections::rejections(objects, binaries, &self.loader, &self.hwcaps);
        if self.root.is_host() && self.cpu == Cpu::host() {
            rejections.extend(mounts::noexec_rejection(objects));
        }
        rejections
    }

    fn demands_version_tables(&self) -> bool {
        self.loader.demands_version_tables
    }

    fn stops_at_named_library(&self) -> bool {
        self.loader.stops_at_named_library
    }

    fn loads_executable(&self, executable: &Binary) -> bool {
        self.loader.loads_pie && !executable.demands().has_fixed_address
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_ends_at_a_brace_or_at_the_end_of_a_word() {
        let rest = |piece: &'static str| super::after_token(piece.as_bytes(), "LIB");
        assert_eq!(rest("LIB/x"), Some(&b"/x"[..]));
        assert_eq!(rest("{LIB}x"), Some(&b"x"[..]));
        assert_eq!([rest("LIBX"), rest("LIB_"), rest("{LIB")], [None; 3]);
    }
}
