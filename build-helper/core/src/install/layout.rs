//! Works out which libraries and folders a program needs in order to use a libtorch.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Linkage, Need, NeedKind};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::os::Context;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::{Cause, Process, Timing};
use torch_link_guard_loader::{Loader, binary, files, libraries, paths};

use super::libtorch::Libtorch;
use super::load_list::LoadList;
use super::search::gpu_folders;
use super::search::gpu_folders::Candidate;
use super::{companions, gpu_part};
use crate::catalog;
use crate::settings::Settings;
use crate::settings::choices::Load;

/// A limit on the rounds of searching, well above the depth to which libraries depend on each other.
const MOST_ROUNDS: usize = 32;

/// The libraries that a program links, and the folders where the loader must find them.
#[derive(Clone, Debug)]
pub struct Layout {
    pub target: Platform,
    /// The libraries to load before `main`, although the program uses none of their symbols.
    pub kept: Vec<PathBuf>,
    /// libtorch's core libraries, which are linked if the program uses them.
    pub core: Vec<PathBuf>,
    /// The libraries that are loaded only for the backend, each after those that it needs.
    pub gpu_part: Vec<PathBuf>,
    /// How the program opens its GPU part, if it does not link it.
    pub load_list: Option<LoadList>,
    /// Whether libtorch has a GPU backend that the settings turn down.
    declines_backend: bool,
    /// Whether the program must bring libtorch.so for one of the user's libraries or models.
    pub(crate) needs_top_library: bool,
    /// The folders that the loader must search.
    pub folders: Vec<PathBuf>,
    /// The folders that may hold GPU libraries. This is empty unless a library had to be searched for.
    pub candidates: Vec<Candidate>,
}

impl Layout {
    pub fn empty(target: Platform) -> Self {
        Self {
            target,
            kept: Vec::new(),
            core: Vec::new(),
            gpu_part: Vec::new(),
            load_list: None,
            declines_backend: false,
            needs_top_library: false,
            folders: Vec::new(),
            candidates: Vec::new(),
        }
    }

    /// Works out the layout by simulating a program's load and adding folders until no more libraries can be found. It
    /// also returns the last simulated load.
    pub fn resolve(
        environment: &Environment,
        settings: &Settings,
        libtorch: &Libtorch,
        target: Platform,
        context: &Context,
    ) -> (Self, binary::Result<Loader>) {
        let mut layout = Self::empty(target);
        if !libtorch.is_static {
            if let Some(backend) = libtorch
                .backend
                .filter(|&backend| settings.backend.accepts(backend))
            {
                layout.kept.extend(
                    libtorch
                        .libraries
                        .backend_libraries(backend)
                        .into_iter()
                        .map(Path::to_owned),
                );
            }
            layout.declines_backend = libtorch.backend.is_some() && layout.kept.is_empty();
            layout
                .core
                .extend(libtorch.libraries.core_libraries().map(Path::to_owned));
            layout.add_folder(&libtorch.libraries.path);
        }
        for library in &settings.keep {
            layout.keep(library);
        }
        let mut loaded = layout.simulate_load(context);
        for _ in 0..MOST_ROUNDS {
            let Ok(loader) = &loaded else { break };
            let wanted = wanted_libraries(loader.process());
            if !wanted.is_empty() && layout.candidates.is_empty() {
                layout.candidates =
                    gpu_folders::candidates(environment, settings, libtorch, target);
            }
            let before = layout.folders.len() + layout.kept.len();
            wanted
                .iter()
                .for_each(|library| layout.make_findable(library, libtorch));
            if layout.folders.len() + layout.kept.len() == before {
                break;
            }
            loaded = layout.simulate_load(context);
        }
        // A program that links one of NVIDIA's libraries itself asks for it before libtorch does, so it needs the
        // folder too.
        let libraries = loaded
            .iter()
            .flat_map(|loader| loader.process().libraries());
        for library in libraries
            .filter(|library| library.found_by.is_built_in() && library.timing == Timing::Start)
        {
            if catalog::nvidia_component(&library.stem).is_some() {
                layout.add_folder(library.folder());
            }
        }
        if let Ok(loader) = &loaded {
            layout.needs_top_library = loader.process().with_stem("torch").is_some();
            let gpu_part = gpu_part::libraries(&layout, loader.process(), &settings.keep);
            layout.gpu_part = Vec::from_iter(gpu_part.iter().map(|library| library.path.clone()));
            if settings.load == Load::IfGpu {
                layout.load_list = gpu_part::load_list(&layout, loader.process(), &gpu_part);
            }
        }
        if layout.load_list.is_some() {
            loaded = layout.simulate_load(context);
        }
        (layout, loaded)
    }

    /// Whether linking a library serves only the backend.
    pub fn is_for_backend(&self, library: &Path) -> bool {
        let is_same = |own: &PathBuf| files::same_file(own, library);
        !self.gpu_part.is_empty() && self.is_unused_top_library(library)
            || self.gpu_part.iter().any(is_same)
    }

    /// Whether a library stays out of the link, because the program opens its backend late or does without it.
    pub fn stays_out_of_link(&self, library: &Path) -> bool {
        self.load_list.is_some() && self.is_for_backend(library)
            || self.declines_backend && self.is_unused_top_library(library)
    }

    /// The only job of libtorch.so is to load the other parts, among them the backend.
    fn is_unused_top_library(&self, library: &Path) -> bool {
        libraries::stem(library.as_os_str()) == "torch"
            && !self.needs_top_library
            && !self.kept.iter().any(|kept| kept == library)
    }

    /// Simulates loading a program that is linked with this layout, including the libraries that are opened later.
    pub(crate) fn simulate_load(&self, context: &Context) -> binary::Result<Loader> {
        let name = |path: &PathBuf| {
            let soname = Binary::open_for(path, self.target.cpu)
                .ok()
                .and_then(|binary| binary.linkage.soname);
            soname.unwrap_or_else(|| paths::name_of(path).to_owned())
        };
        // The `torch` library only pulls in the other parts, and linkers drop it as unused.
        let is_used =
            |path: &&PathBuf| self.core.len() == 1 || libraries::stem(path.as_os_str()) != "torch";
        let names = self
            .kept
            .iter()
            .chain(self.core.iter().filter(is_used))
            .filter(|path| !self.stays_out_of_link(path))
            .map(name);
        let context = Context {
            assumed_folders: [&context.assumed_folders[..], &self.folders].concat(),
            ..context.clone()
        };
        self.load_needing(names, self.load_list.as_ref(), &context)
    }

    /// Simulates loading a program that has no rpath, and that names these libraries by their paths.
    pub(crate) fn simulate_load_by_path(
        &self,
        libraries: &[PathBuf],
        context: &Context,
    ) -> binary::Result<Loader> {
        self.load_needing(libraries.iter().map(OsString::from), None, context)
    }

    fn load_needing(
        &self,
        names: impl Iterator<Item = OsString>,
        load_list: Option<&LoadList>,
        context: &Context,
    ) -> binary::Result<Loader> {
        let linkage = Linkage {
            needs: names
                .map(|name| Need {
                    name,
                    kind: NeedKind::Required,
                })
                .collect(),
            interpreter: self.musl_loader(),
            ..Linkage::default()
        };
        let mut loader = Loader::load_planned(self.target, linkage, context)?;
        load_list.inspect(|list| list.open_all(&mut loader));
        companions::open_all(&mut loader);
        Ok(loader)
    }

    /// Returns the path of musl's loader if libtorch needs musl, since glibc's search rules do not apply then.
    fn musl_loader(&self) -> Option<OsString> {
        let needs = Binary::open(self.core.first()?).ok()?.linkage.needs;
        let uses_musl = needs
            .iter()
            .any(|need| libraries::is_musl(&need.name.to_string_lossy()));
        uses_musl.then(|| format!("/lib/ld-musl-{}.so.1", self.target.cpu).into())
    }

    fn add_folder(&mut self, folder: &Path) {
        if !self.folders.iter().any(|known| known == folder) {
            self.folders.push(folder.to_owned());
        }
    }

    fn keep(&mut self, library: &Path) {
        if !self.kept.iter().any(|known| known == library) {
            self.kept.push(library.to_owned());
        }
        // In the rpath, the system's own folder would come before the install's NVIDIA libraries.
        if !(libraries::stem(library.as_os_str()) == "python3"
            && (library.starts_with("/usr/lib") || library.starts_with("/usr/lib64")))
        {
            self.add_folder(paths::folder_of(library));
        }
    }

    /// Looks for a library beside libtorch and in the candidate folders, and changes the layout so that it is found.
    fn make_findable(&mut self, wanted: &WantedLibrary, libtorch: &Libtorch) {
        let file_in = |folder: &Path| {
            let name = match self.target.os.conventions().loader_ignores_case {
                true => files::names_in(folder)
                    .into_iter()
                    .find(|name| name.eq_ignore_ascii_case(&wanted.name))?,
                false => wanted.name.clone(),
            };
            let path = folder.join(name);
            let binary = Binary::open_for(&path, self.target.cpu).ok()?;
            binary.platform.may_be(self.target).then_some(path)
        };
        let is_torch = catalog::is_torch(&libraries::stem(&wanted.name));
        let elsewhere = self
            .candidates
            .iter()
            .filter(|candidate| !is_torch && (wanted.is_missing || candidate.is_users_choice()));
        let beside = Some(libtorch.libraries.path.as_path()).filter(|_| wanted.is_missing);
        let mut folders = beside
            .into_iter()
            .chain(elsewhere.map(|candidate| candidate.folder.as_path()));
        match folders.find_map(file_in) {
            Some(library) if wanted.ignores_rpath => self.keep(&library),
            Some(library) => self.add_folder(paths::folder_of(&library)),
            None => {}
        }
    }
}

/// A library to search for. Either it is missing, or the system supplies it and a variable may name another copy.
struct WantedLibrary {
    name: OsString,
    is_missing: bool,
    /// Whether the library is needed at startup by one with a RUNPATH, which turns off the program's rpath. The program
    /// can load it first instead, which costs nothing since it is loaded at startup anyway.
    ignores_rpath: bool,
}

fn wanted_libraries(process: &Process) -> Vec<WantedLibrary> {
    let wanted =
        |name: &OsString, requester: usize, timing: Timing, is_missing: bool| WantedLibrary {
            name: paths::name_of(name.as_ref()).to_owned(),
            is_missing,
            ignores_rpath: timing == Timing::Start
                && process.objects[requester].linkage.runpath.is_some(),
        };
    let missing = process.failures.iter().filter(|failure| {
        matches!(failure.cause, Cause::Missing { .. })
            && failure.timing != Timing::Optional
            && !catalog::is_driver(&failure.stem)
    });
    let from_system = process.objects.iter().filter(|object| {
        !object.found_by.is_built_in() && catalog::nvidia_component(&object.stem).is_some()
    });
    missing
        .map(|failure| wanted(&failure.name, failure.requester, failure.timing, true))
        .chain(
            from_system.filter_map(|object| {
                Some(wanted(&object.name, object.parent?, object.timing, false))
            }),
        )
        .collect()
}
