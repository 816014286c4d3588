//! The breadth-first walk over a program's libraries, which all three loaders share.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::search::Found;
use super::{
    BlindSpot, Cause, Context, Failure, FoundBy, Image, Link, Model, Object, Resolution, Root,
    Step, Timing,
};
use super::{dyld::Dyld, glibc::Glibc, windows::Windows};
use crate::binary::{self, Binary, Budget, Kind, Linkage, MappedFile, NeedKind};
use crate::paths;
use crate::platform::{Cpu, Os};
use crate::{catalog, files};

/// A program on disk, read but not yet loaded.
pub(super) struct Program {
    pub path: PathBuf,
    pub binary: Binary,
    pub root: Root,
}

const IMAGINED: &str = "your program";

/// A stand-in file for a program that has not been linked yet: an ELF header and one segment.
fn empty_program() -> binary::Result<Binary> {
    let mut bytes = [0; 120];
    bytes[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    for (offset, byte) in [(16, 2), (20, 1), (32, 64), (54, 56), (56, 1), (64, 1)] {
        bytes[offset] = byte;
    }
    let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    let path = std::env::temp_dir().join(format!("torch-link-guard-{unique:x}"));
    std::io::Write::write_all(&mut std::fs::File::create_new(&path)?, &bytes)?;
    let binary = Binary::open(&path);
    let _ = std::fs::remove_file(&path);
    binary
}

impl Image {
    /// `context` is asked once the file's system is known.
    pub fn load(
        path: &Path,
        sysroot: Option<&Path>,
        context: impl FnOnce(Os) -> Context,
    ) -> binary::Result<Self> {
        let (root, budget) = (Root::new(sysroot, path), Budget::default());
        let inside = sysroot
            .and_then(|sysroot| path.strip_prefix(sysroot).ok())
            .filter(|_| !root.is_host());
        let path = match inside {
            Some(relative) => root.system(Path::new("/").join(relative)),
            None => files::real(paths::folder_of(path)).join(paths::name_of(path)),
        };
        let binary = Binary::read(
            MappedFile::open(&root.resolve(&path)?, &budget)?,
            Cpu::Aarch64,
        )?;
        let context = context(binary.platform.os);
        Self::start(Program { path, binary, root }, &context, budget)
    }

    /// Loads a program that has not been linked yet.
    pub fn imagine(
        platform: crate::platform::Platform,
        linkage: Linkage,
        context: &Context,
    ) -> binary::Result<Self> {
        let mut binary = empty_program()?;
        (binary.platform, binary.linkage) = (platform, linkage);
        let path = PathBuf::from(IMAGINED);
        let root = Root::new(context.sysroot.as_deref(), Path::new("/"));
        Self::start(Program { path, binary, root }, context, Budget::default())
    }

    fn start(mut program: Program, context: &Context, budget: Budget) -> binary::Result<Self> {
        let platform = program.binary.platform;
        let linkage = &mut program.binary.linkage;
        let search_path = linkage.runpath.as_mut().unwrap_or(&mut linkage.rpath);
        search_path.splice(..0, context.assumed_folders.iter().map(OsString::from));
        let (mut interpreter, mut blind_spot, mut preload) = (None, None, context.preload.clone());
        let model: Rc<dyn Model> = match platform.os {
            Os::Windows => Rc::new(Windows::new(&program, context)),
            Os::Macos => Rc::new(Dyld::new(&program, context)),
            Os::Linux => {
                let glibc = Glibc::new(&program, context);
                (interpreter, blind_spot) = (glibc.interpreter.clone(), glibc.blind_spot.clone());
                preload.extend(Glibc::system_preloads(&program.root));
                Rc::new(glibc)
            }
        };
        let Program { path, binary, root } = program;
        let is_static = binary.linkage.needs.is_empty() && binary.linkage.interpreter.is_none();
        let mut image = Self {
            objects: Vec::new(),
            failures: Vec::new(),
            platform,
            root,
            blind_spot,
            model,
            budget,
            by_name: HashMap::new(),
            by_identity: HashMap::new(),
            failed: HashMap::new(),
            real_folders: HashMap::new(),
        };
        let found = Found {
            step: Step::at(FoundBy::Path, &path),
            path: path.clone(),
            binary: Ok(binary),
        };
        image.admit(path.as_os_str(), found, None, Timing::Start);
        if is_static || matches!(image.blind_spot, Some(BlindSpot::UnknownLoader(_))) {
            return Ok(image);
        }
        if let Some(name) = interpreter {
            let step = Step::at(FoundBy::Interpreter, &image.root.recorded(&name));
            let found = image.search(std::iter::once(step));
            let resolution = image.settle(0, name.as_os_str(), found, Timing::Start, true);
            image.objects[0].links.push(Link {
                name: name.into(),
                need_kind: NeedKind::Required,
                opened: false,
                resolution,
            });
        }
        for name in &preload {
            let count = image.objects.len();
            image.request(0, name, NeedKind::Weak, Timing::Start);
            image.objects[count..]
                .iter_mut()
                .for_each(|object| object.found_by = FoundBy::Preload);
        }
        image.load_dependencies(0);
        image.budget.check().map(|()| image)
    }

    /// Does what `dlopen` would when `opener` tries each of `names` in turn. If none is found,
    /// `is_expected` decides whether that is a failure.
    pub fn open(
        &mut self,
        opener: usize,
        names: &[OsString],
        timing: Timing,
        is_expected: impl FnOnce(&Self) -> bool,
    ) {
        let Some(usual_name) = names.last() else {
            return;
        };
        let (count, timing) = (self.objects.len(), timing.max(self.objects[opener].timing));
        let mut attempts = names.iter().map(|name| (name, self.find(opener, name)));
        let found = attempts.find(|(name, found)| found.is_ok() || *name == usual_name);
        let Some((name, found)) = found else { return };
        if matches!(found, Err(Cause::Missing { .. })) && !is_expected(self) {
            return;
        }
        let resolution = self.settle(opener, name, found, timing, true);
        // What `dlopen` loads inherits the program's rpath, but not its opener's.
        self.objects[count..]
            .iter_mut()
            .for_each(|object| object.inherits = Some(0));
        self.objects[opener].links.push(Link {
            name: name.clone(),
            need_kind: NeedKind::Required,
            opened: true,
            resolution,
        });
        self.load_dependencies(count);
    }

    /// Loads what the objects from `first` on need, and what those need in turn.
    pub(super) fn load_dependencies(&mut self, first: usize) {
        let (mut next, mut delayed) = (first, Vec::new());
        loop {
            if self.is_cut_short() {
                return;
            } else if let Some(object) = self.objects.get(next) {
                let timing = object.timing;
                for need in object.binary.linkage.needs.clone() {
                    if need.kind == NeedKind::Delayed {
                        delayed.push((next, need.name, timing.max(Timing::OnDemand)));
                    } else {
                        self.request(next, &need.name, need.kind, timing);
                    }
                }
                next += 1;
            } else if let Some((requester, name, timing)) = delayed.pop() {
                self.request(requester, &name, NeedKind::Delayed, timing);
            } else {
                return;
            }
        }
    }

    pub(super) fn request(
        &mut self,
        requester: usize,
        name: &OsStr,
        need_kind: NeedKind,
        timing: Timing,
    ) -> Resolution {
        // Windows's own DLLs delay-load many that no edition of it has.
        let is_systems_affair = need_kind == NeedKind::Delayed
            && self.objects[requester].found_by == FoundBy::SystemFolder;
        let found = if is_systems_affair {
            Ok(None)
        } else {
            self.find(requester, name)
        };
        let resolution = self.settle(requester, name, found, timing, need_kind != NeedKind::Weak);
        self.objects[requester].links.push(Link {
            name: name.to_owned(),
            need_kind,
            opened: false,
            resolution,
        });
        resolution
    }

    fn settle(
        &mut self,
        requester: usize,
        name: &OsStr,
        found: Result<Option<Found>, Cause>,
        timing: Timing,
        required: bool,
    ) -> Resolution {
        match found {
            Ok(None) => Resolution::System,
            Ok(Some(found)) => Resolution::Loaded(self.admit(name, found, Some(requester), timing)),
            Err(cause) => {
                let key = self.key(name);
                if required
                    && self
                        .failed
                        .get(&key)
                        .is_none_or(|&earlier| timing < earlier)
                {
                    self.failed.insert(key, timing);
                    self.failures.push(Failure {
                        name: name.to_owned(),
                        stem: catalog::stem(name),
                        requester,
                        timing,
                        cause,
                    });
                }
                Resolution::Unresolved
            }
        }
    }

    fn admit(
        &mut self,
        name: &OsStr,
        found: Found,
        parent: Option<usize>,
        timing: Timing,
    ) -> usize {
        let index = found
            .binary
            .as_ref()
            .err()
            .copied()
            .unwrap_or(self.objects.len());
        // A name relative to the file that holds it means something else in each file.
        let text = name.to_string_lossy();
        if !text.contains("ORIGIN") && !text.starts_with("@loader_path") {
            self.by_name.entry(self.key(name)).or_insert(index);
        }
        let Ok(binary) = found.binary else {
            return index;
        };
        let own_name = match self.platform.os {
            Os::Windows => Some(paths::name_of(&found.path)),
            _ => binary.linkage.soname.as_deref(),
        };
        if let Some(own_name) = own_name {
            self.by_name.entry(self.key(own_name)).or_insert(index);
        }
        // The kernel maps the program, so glibc's loader does not know its file.
        let is_known = self.platform.os != Os::Linux || index > 0 || binary.kind == Kind::Library;
        self.by_identity.extend(
            Some(binary.identity())
                .filter(|_| is_known)
                .map(|identity| (identity.clone(), index)),
        );
        let (path, file) = match found.path.as_os_str() == IMAGINED {
            false => {
                let folder = paths::folder_of(&found.path);
                let real = self
                    .real_folders
                    .entry(folder.into())
                    .or_insert_with(|| self.root.real(folder));
                let path = real.join(paths::name_of(&found.path));
                let file = if path.is_symlink() {
                    self.root.real(&path)
                } else {
                    path.clone()
                };
                (path, file)
            }
            true => (found.path.clone(), found.path.clone()),
        };
        let inherits = parent.map(|parent| match &self.objects[parent] {
            object if object.binary.linkage.rpath.is_empty() => object.inherits.unwrap_or(0),
            _ => parent,
        });
        self.objects.push(Object {
            name: name.to_owned(),
            stem: catalog::stem(own_name.unwrap_or(found.path.as_os_str())),
            path,
            file,
            binary,
            parent,
            found_by: found.step.found_by,
            search_path_owner: found.step.owner,
            timing,
            links: Vec::new(),
            inherits,
        });
        index
    }
}
