//! The breadth-first walk over a program's libraries, which all three systems share.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::search::Outcome;
use super::state::Loader;
use crate::binary::{Binary, Budget, Kind, Linkage, MappedFile, NeedKind};
use crate::os::{Context, Program, Root};
use crate::platform::{Cpu, Os, Platform};
use crate::process::{
    BlindSpot, Cause, Failure, FoundBy, Link, Object, Process, Resolution, Step, Timing,
};
use crate::{binary, files, libraries, paths};

impl Loader {
    /// Loads the program or library at `path`. `context` is called once the file's system and linkage are known.
    pub fn load_file(
        path: &Path,
        sysroot: Option<&Path>,
        slice: Option<Cpu>,
        context: impl FnOnce(Os, &Linkage) -> Context,
    ) -> binary::Result<Self> {
        let (root, budget) = (Root::new(sysroot, path), Budget::default());
        let inside = sysroot.and_then(|sysroot| path.strip_prefix(sysroot).ok());
        let path = match inside.filter(|_| !root.is_host()) {
            Some(relative) => root.system(Path::new("/").join(relative)),
            None => files::real(paths::folder_of(path)).join(paths::name_of(path)),
        };
        let binary = Binary::read(
            MappedFile::open(&root.resolve(&path)?, &budget)?,
            slice.unwrap_or_else(Cpu::usual_slice),
        )?;
        let context = context(binary.platform.os, &binary.linkage);
        let program = Program {
            path,
            platform: binary.platform,
            kind: binary.kind,
            linkage: binary.linkage.clone(),
            root,
            budget,
        };
        Self::start(program, Some(binary), &context)
    }

    /// Loads a program that has not been linked yet.
    pub fn load_planned(
        platform: Platform,
        linkage: Linkage,
        context: &Context,
    ) -> binary::Result<Self> {
        let program = Program {
            path: PathBuf::from("your program"),
            platform,
            kind: Kind::Executable,
            linkage,
            root: Root::from_outside(context.sysroot.as_deref()),
            budget: Budget::default(),
        };
        Self::start(program, None, context)
    }

    fn start(
        mut program: Program,
        binary: Option<Binary>,
        context: &Context,
    ) -> binary::Result<Self> {
        let linkage = &mut program.linkage;
        let is_static = linkage.needs.is_empty() && linkage.interpreter.is_none();
        let search_path = linkage.runpath.as_mut().unwrap_or(&mut linkage.rpath);
        search_path.splice(..0, context.assumed_folders.iter().map(OsString::from));
        let order = program.platform.os.system().search_order(&program, context);
        let mut loader = Self {
            process: Process {
                blind_spot: order.blind_spot(),
                ..Process::empty(program.platform)
            },
            binaries: Vec::new(),
            root: program.root,
            order,
            is_misnamed: context.is_misnamed,
            budget: program.budget,
            by_name: HashMap::new(),
            by_identity: HashMap::new(),
            failed: HashMap::new(),
            real_folders: HashMap::new(),
        };
        let object = loader.new_object(
            program.path.as_os_str(),
            &program.path,
            program.kind,
            program.linkage,
        );
        loader.add_object(object, binary);
        if is_static || matches!(loader.process.blind_spot, Some(BlindSpot::UnknownLoader(_))) {
            return Ok(loader);
        }
        if let Some(name) = loader.order.interpreter() {
            let step = Step::at(FoundBy::Interpreter, &loader.root.recorded(&name));
            let outcome = loader.search(std::iter::once(step));
            loader.record(
                0,
                name.as_os_str(),
                NeedKind::Required,
                Timing::Start,
                outcome,
            );
        }
        for name in context.shell.preload.iter().chain(&loader.order.preloads()) {
            let count = loader.process.objects.len();
            loader.request(0, name, NeedKind::Weak, Timing::Start);
            for object in &mut loader.process.objects[count..] {
                object.found_by = FoundBy::Preload;
            }
        }
        loader.load_dependencies(0);
        loader.budget.check().map(|()| loader)
    }

    /// Simulates the object `opener` calling `dlopen` on each of `names` until one loads. If none is
    /// found, `is_expected` decides whether that is a failure.
    pub fn open(
        &mut self,
        opener: usize,
        names: &[OsString],
        timing: Timing,
        is_expected: impl FnOnce(&Self) -> bool,
    ) {
        let mut attempts = names.iter().map(|name| (name, self.resolve(opener, name)));
        let is_last = |name: &OsString| Some(name) == names.last();
        let Some((name, outcome)) = attempts
            .find(|(name, outcome)| !matches!(outcome, Outcome::Failed(_)) || is_last(name))
        else {
            return;
        };
        if matches!(outcome, Outcome::Failed(Cause::Missing { .. })) && !is_expected(self) {
            return;
        }
        self.finish_opening(opener, name, timing, outcome);
    }

    /// Simulates a constructor of the program opening the file `name` in `folder`, unless a library of that name is
    /// loaded already. On Windows, the constructor also passes the folder to `SetDllDirectory`.
    pub fn open_from_folder(&mut self, folder: &Path, name: &OsStr) {
        self.order.set_library_folder(folder);
        let outcome = match self.by_name.get(&self.key(name)) {
            Some(&index) => Outcome::AlreadyLoaded(index),
            None => self.search(std::iter::once(Step::at(FoundBy::Path, &folder.join(name)))),
        };
        self.finish_opening(0, name, Timing::Constructor, outcome);
    }

    fn finish_opening(&mut self, opener: usize, name: &OsStr, timing: Timing, outcome: Outcome) {
        let count = self.process.objects.len();
        let timing = timing.max(self.process.objects[opener].timing);
        self.record(opener, name, NeedKind::Required, timing, outcome)
            .opened = true;
        // A library that `dlopen` loads inherits the program's rpath, but not its opener's.
        for object in &mut self.process.objects[count..] {
            object.inherits = Some(0);
        }
        self.load_dependencies(count);
    }

    /// Simulates `dlopen` of a library that is embedded in the file at `path`. Returns the library's index.
    pub fn open_embedded(&mut self, path: &Path, binary: Binary) -> usize {
        let index = self.process.objects.len();
        let outcome = Outcome::File {
            path: path.to_owned(),
            step: Step::at(FoundBy::Path, path),
            binary: Box::new(binary),
        };
        // Forget earlier failures, so that a missing library is reported for this one too.
        self.failed.clear();
        self.record(
            0,
            path.as_os_str(),
            NeedKind::Required,
            Timing::OnDemand,
            outcome,
        )
        .opened = true;
        self.load_dependencies(index);
        index
    }

    /// Loads the dependencies of the objects from index `first` on, recursively.
    pub(super) fn load_dependencies(&mut self, first: usize) {
        let (mut next, mut delayed) = (first, Vec::new());
        while !self.is_over_budget() {
            if let Some(object) = self.process.objects.get(next) {
                let timing = object.timing;
                for need in object.linkage.needs.clone() {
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
        kind: NeedKind,
        timing: Timing,
    ) -> Resolution {
        // Windows's own DLLs delay-load many DLLs that no edition of Windows has.
        let is_within_system = kind == NeedKind::Delayed
            && self.process.objects[requester].found_by == FoundBy::SystemFolder;
        let outcome = if is_within_system {
            Outcome::System
        } else {
            self.resolve(requester, name)
        };
        self.record(requester, name, kind, timing, outcome)
            .resolution
    }

    /// Adds the outcome of a search to the process, and returns the requester's new link.
    fn record(
        &mut self,
        requester: usize,
        name: &OsStr,
        kind: NeedKind,
        timing: Timing,
        outcome: Outcome,
    ) -> &mut Link {
        let resolution = match outcome {
            Outcome::System => Resolution::System,
            Outcome::AlreadyLoaded(index) => {
                self.remember_name(name, index);
                Resolution::Loaded(index)
            }
            Outcome::File { path, step, binary } => {
                let parent = &self.process.objects[requester];
                let has_rpath = !parent.linkage.rpath.is_empty();
                let object = Object {
                    parent: Some(requester),
                    found_by: step.found_by,
                    search_path_owner: step.owner,
                    timing,
                    inherits: Some(if has_rpath {
                        requester
                    } else {
                        parent.inherits.unwrap_or(0)
                    }),
                    ..self.new_object(name, &path, binary.kind, binary.linkage.clone())
                };
                Resolution::Loaded(self.add_object(object, Some(*binary)))
            }
            Outcome::Failed(cause) => {
                let key = self.key(name);
                if kind != NeedKind::Weak
                    && self
                        .failed
                        .get(&key)
                        .is_none_or(|&earlier| timing < earlier)
                {
                    self.failed.insert(key, timing);
                    self.process.failures.push(Failure {
                        name: name.to_owned(),
                        stem: libraries::stem(name),
                        requester,
                        timing,
                        cause,
                    });
                }
                Resolution::Unresolved
            }
        };
        let links = &mut self.process.objects[requester].links;
        links.push(Link {
            name: name.to_owned(),
            kind,
            opened: false,
            resolution,
        });
        let last = links.len() - 1;
        &mut links[last]
    }

    /// Builds the [`Object`] for a file, with the defaults of a process's first object.
    fn new_object(&self, name: &OsStr, path: &Path, kind: Kind, linkage: Linkage) -> Object {
        Object {
            name: name.to_owned(),
            path: path.to_owned(),
            file: path.to_owned(),
            stem: libraries::stem(
                self.order
                    .own_name(path, &linkage)
                    .unwrap_or(path.as_os_str()),
            ),
            kind,
            linkage,
            parent: None,
            found_by: FoundBy::Path,
            search_path_owner: None,
            timing: Timing::Start,
            links: Vec::new(),
            inherits: None,
        }
    }

    fn add_object(&mut self, mut object: Object, binary: Option<Binary>) -> usize {
        let index = self.process.objects.len();
        self.remember_name(&object.name, index);
        if let Some(own_name) = self.order.own_name(&object.path, &object.linkage) {
            self.by_name.entry(self.key(own_name)).or_insert(index);
        }
        if let Some(binary) = &binary {
            if index > 0 || self.order.knows_program_file(binary.kind) {
                self.by_identity.insert(binary.identity().clone(), index);
            }
            if self
                .is_misnamed
                .is_some_and(|test| test(&object.stem, binary))
            {
                object.stem = object.file_name();
            }
            let folder = object.folder();
            let real_folder = self
                .real_folders
                .entry(folder.into())
                .or_insert_with(|| self.root.real(folder));
            object.path = real_folder.join(paths::name_of(&object.path));
            object.file = if object.path.is_symlink() {
                self.root.real(&object.path)
            } else {
                object.path.clone()
            };
        }
        self.process.objects.push(object);
        self.binaries.push(binary);
        index
    }

    fn remember_name(&mut self, name: &OsStr, index: usize) {
        // A name that is relative to the requesting file means something different in each file.
        let text = name.to_string_lossy();
        if !text.contains("ORIGIN") && !text.starts_with("@loader_path") {
            self.by_name.entry(self.key(name)).or_insert(index);
        }
    }
}
