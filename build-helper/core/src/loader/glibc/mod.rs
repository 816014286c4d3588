//! The search rules of glibc's `ld.so`.

pub mod cache;
mod hwcaps;
mod interpreter;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::walk::Program;
use super::{BlindSpot, Context, FoundBy, Image, Model, Root, Step};
use crate::binary::Kind;
use crate::paths;
use crate::platform::Platform;
use crate::{catalog, files};
use cache::Cache;
use hwcaps::Hwcaps;
use interpreter::Interpreter;

/// By the rule's word and the object that holds its list.
type FoldersByRule = HashMap<(&'static str, usize), Rc<[PathBuf]>>;

pub(super) struct Glibc {
    /// The loader, where it is to be loaded like any library.
    pub interpreter: Option<PathBuf>,
    pub blind_spot: Option<BlindSpot>,
    facts: Interpreter,
    root: Root,
    hwcaps: Hwcaps,
    lacks_system_libraries: bool,
    library_path: Vec<OsString>,
    cache: OnceCell<Cache>,
    expanded: RefCell<FoldersByRule>,
    subfolders: RefCell<HashMap<OsString, Vec<PathBuf>>>,
}

impl Glibc {
    pub fn new(program: &Program, context: &Context) -> Self {
        let (root, platform, linkage) = (
            &program.root,
            program.binary.platform,
            &program.binary.linkage,
        );
        let named = linkage.interpreter.as_ref().map(PathBuf::from);
        let path = named
            .clone()
            .or_else(|| interpreter::usual_path(platform.cpu).map(PathBuf::from));
        let contents = path
            .as_ref()
            .and_then(|path| files::read_small(&root.resolve(&root.recorded(path)).ok()?));
        let facts = contents.as_deref().and_then(Interpreter::identify);
        let mut wishes = linkage
            .interpreter
            .iter()
            .chain(linkage.needs.iter().map(|need| &need.name));
        let musl =
            wishes.find(|name| name.to_string_lossy().contains("musl-") || *name == "libc.so");
        let foreign = root.is_host() && platform != Platform::host();
        let blind_spot = match (musl, &named, &contents) {
            (Some(name), ..) => Some(BlindSpot::UnknownLoader(name.into())),
            // A damaged loader gets the same report as any damaged library.
            (_, Some(named), Some(bytes)) if facts.is_none() && bytes.starts_with(b"\x7fELF") => {
                Some(BlindSpot::UnknownLoader(named.clone()))
            }
            (_, _, None) if foreign && !linkage.needs.is_empty() => {
                Some(BlindSpot::NoSystemLibraries)
            }
            _ => None,
        };
        let facts = facts.unwrap_or_else(|| Interpreter::typical(platform.cpu));
        Self {
            interpreter: path
                .filter(|_| blind_spot.is_none() && (named.is_some() || contents.is_some())),
            lacks_system_libraries: blind_spot.is_some() || context.partial_sysroot,
            blind_spot,
            hwcaps: Hwcaps::new(platform.cpu, facts.release),
            facts,
            root: root.clone(),
            library_path: context
                .library_path
                .iter()
                .flat_map(|entry| paths::split(entry, b";"))
                .collect(),
            cache: OnceCell::new(),
            expanded: RefCell::default(),
            subfolders: RefCell::default(),
        }
    }

    pub fn system_preloads(root: &Root) -> Vec<OsString> {
        let text = root
            .read_system_file("/etc/ld.so.preload")
            .unwrap_or_default();
        let lines = text
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.split(|&byte| byte == b'#').next());
        let names = lines.flat_map(|line| paths::split(&paths::name_from_bytes(line), b": \t"));
        names.filter(|name| !name.is_empty()).collect()
    }

    /// Expands `$ORIGIN`, `$LIB` and `$PLATFORM` in a path that `holder` carries.
    fn expand(&self, image: &Image, holder: usize, text: &OsStr, is_users: bool) -> PathBuf {
        let object = &image.objects[holder];
        let origin = paths::folder_of(if holder == 0 && object.binary.kind == Kind::Executable {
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
                (self.facts.lib_token().as_ref(), rest)
            } else if let Some(rest) = after_token(piece, "PLATFORM") {
                (self.hwcaps.platform().as_ref(), rest)
            } else {
                ("$".as_ref(), piece)
            };
            path.push(value);
            path.push(paths::name_from_bytes(rest));
            // Longer than any path that the kernel accepts.
            if path.len() > 4096 {
                break;
            }
        }
        match text.as_encoded_bytes().first() {
            None => ".".into(),
            Some(b'/') if is_users => self.root.chosen(path),
            Some(b'/') => self.root.recorded(path),
            Some(_) => path.into(),
        }
    }

    /// One rule's folders, each after those of its hardware-specific subfolders that exist.
    fn step(&self, image: &Image, found_by: FoundBy, holder: usize, name: &OsStr) -> Step {
        let linkage = &image.objects[holder].binary.linkage;
        let mut expanded = self.expanded.borrow_mut();
        let folders = expanded
            .entry((found_by.word(), holder))
            .or_insert_with(|| {
                let entries: &[OsString] = match found_by {
                    FoundBy::Rpath => &linkage.rpath,
                    FoundBy::Runpath => linkage.runpath.as_deref().unwrap_or_default(),
                    FoundBy::LibraryPath => &self.library_path,
                    _ => {
                        return self
                            .facts
                            .folders
                            .iter()
                            .flat_map(|folder| self.variants(self.root.system(folder)))
                            .collect();
                    }
                };
                let affordable = entries
                    .iter()
                    .take_while(|entry| image.budget.spend(8192 + entry.len()).is_ok());
                let is_users = found_by == FoundBy::LibraryPath;
                affordable
                    .flat_map(|entry| self.variants(self.expand(image, holder, entry, is_users)))
                    .collect()
            });
        let owner = Some(holder).filter(|_| found_by.is_built_in());
        Step {
            owner,
            ..Step::new(found_by, Rc::clone(folders), name)
        }
    }

    fn variants(&self, folder: PathBuf) -> Vec<PathBuf> {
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

    fn cached(&self, image: &Image, name: &OsStr, skip_default_folders: bool) -> Step {
        let cache = self.cache.get_or_init(|| {
            Cache::new(
                self.root
                    .read_system_file("/etc/ld.so.cache")
                    .unwrap_or_default(),
            )
        });
        if image.budget.spend(cache.cost_of_a_search()).is_err() {
            return Step::new(FoundBy::Cache, [], name);
        }
        let entries = cache
            .entries(name.as_encoded_bytes(), image.platform.cpu)
            .into_iter();
        let ranked = entries.filter_map(|entry| {
            let rank = if entry.is_hardware_specific {
                self.hwcaps.rank(paths::folder_of(&entry.path))?
            } else {
                usize::MAX
            };
            Some((rank, entry.path))
        });
        let is_default = |path: &Path| {
            self.facts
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

impl Model for Glibc {
    fn steps<'a>(
        &'a self,
        image: &'a Image,
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let expanded = self.expand(image, requester, name, false).into_os_string();
        let bytes = expanded.as_encoded_bytes();
        if let Some(slash) = bytes.iter().rposition(|&byte| byte == b'/') {
            // Split by hand, since `Path` would overlook a closing slash.
            let [folder, file] =
                [&bytes[..slash.max(1)], &bytes[slash + 1..]].map(paths::name_from_bytes);
            return Box::new(std::iter::once(Step::new(
                FoundBy::Path,
                [folder.into()],
                &file,
            )));
        }
        let linkage = &image.objects[requester].binary.linkage;
        let inherited = image
            .rpath_chain(requester)
            .take_while(|_| linkage.runpath.is_none());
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
            FoundBy::Cache => self.cached(image, &expanded, linkage.no_default_folders),
            _ => self.step(image, found_by, holder, &expanded),
        }))
    }

    fn supplies(&self, name: &OsStr) -> bool {
        name == "linux-vdso.so.1" || name == "linux-gate.so.1"
    }

    fn supplies_unseen(&self, name: &OsStr) -> bool {
        self.lacks_system_libraries && catalog::distribution_package(&catalog::stem(name)).is_some()
    }

    fn gives_up_at(&self, folder: &Path) -> bool {
        // The loader goes by its last error, that of the plain folder, and assumes that a relative one exists.
        (folder.is_relative() || self.root.is_folder(folder)) && self.hwcaps.rank(folder).is_none()
    }

    fn demands_version_tables(&self) -> bool {
        // Checked by running 2.36. Later releases may be more lenient, so they get the benefit of the doubt.
        self.facts.release <= (2, 36)
    }
}
