//! Works out which libraries and folders a program needs in order to use a libtorch.

use std::path::{Path, PathBuf};

use super::search::{self, Candidate};
use super::{Libtorch, companions};
use crate::binary::{self, Binary, Linkage, Need, NeedKind};
use crate::environment::Environment;
use crate::loader::{Cause, Context, Image, Timing};
use crate::paths;
use crate::platform::{Os, Platform};
use crate::settings::Settings;
use crate::{catalog, files};

/// More rounds than libraries can be nested.
const MOST_ROUNDS: usize = 32;

pub struct Layout {
    pub target: Platform,
    /// To be loaded at start, although no symbol refers to them.
    pub kept: Vec<PathBuf>,
    /// To be linked if used.
    pub core: Vec<PathBuf>,
    /// Where the loader must look.
    pub folders: Vec<PathBuf>,
    /// Empty unless something had to be looked for.
    pub candidates: Vec<Candidate>,
}

impl Layout {
    pub fn new(
        environment: &Environment,
        settings: &Settings,
        libtorch: &Libtorch,
        target: Platform,
        context: &Context,
    ) -> Self {
        let mut layout = Self {
            target,
            kept: Vec::new(),
            core: Vec::new(),
            folders: Vec::new(),
            candidates: Vec::new(),
        };
        if !libtorch.is_static {
            let backend = libtorch
                .backend
                .filter(|&backend| settings.backend.accepts(backend));
            layout.kept.extend(
                backend
                    .iter()
                    .flat_map(|&backend| libtorch.libraries.backend_libraries(backend))
                    .map(Path::to_owned),
            );
            layout
                .core
                .extend(libtorch.libraries.core_libraries().map(Path::to_owned));
            layout.add_folder(&libtorch.libraries.path);
        }
        for library in &settings.keep {
            layout.keep(library);
        }
        for _ in 0..MOST_ROUNDS {
            let Ok(image) = layout.imagine(context) else {
                break;
            };
            let wishes = wishes(&image);
            if !wishes.is_empty() && layout.candidates.is_empty() {
                layout.candidates = search::candidates(environment, settings, libtorch, target);
            }
            let before = layout.folders.len() + layout.kept.len();
            wishes.iter().for_each(|wish| layout.grant(wish, libtorch));
            if layout.folders.len() + layout.kept.len() == before {
                break;
            }
        }
        layout
    }

    /// A program linked with this layout, loaded with all that it opens later.
    pub fn imagine(&self, context: &Context) -> binary::Result<Image> {
        let need = |path: &PathBuf| {
            let soname = Binary::open(path)
                .ok()
                .and_then(|binary| binary.linkage.soname);
            Need {
                name: soname.unwrap_or_else(|| paths::name_of(path).to_owned()),
                kind: NeedKind::Required,
            }
        };
        // The top library only brings in the others, and linkers drop it as unused.
        let used_core = self
            .core
            .iter()
            .filter(|path| self.core.len() == 1 || catalog::stem(path.as_os_str()) != "torch");
        let needs = self.kept.iter().chain(used_core).map(need).collect();
        let linkage = Linkage {
            needs,
            interpreter: self.musl_loader(),
            ..Linkage::default()
        };
        let context = Context {
            assumed_folders: [&context.assumed_folders[..], &self.folders].concat(),
            ..context.clone()
        };
        let mut image = Image::imagine(self.target, linkage, &context)?;
        companions::open_all(&mut image);
        Ok(image)
    }

    /// A libtorch that needs musl cannot be judged by glibc's rules.
    fn musl_loader(&self) -> Option<std::ffi::OsString> {
        let needs = Binary::open(self.core.first()?).ok()?.linkage.needs;
        let uses_musl = needs
            .iter()
            .any(|need| catalog::is_musl(&need.name.to_string_lossy()));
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
        self.add_folder(paths::folder_of(library));
    }

    fn grant(&mut self, wish: &Wish, libtorch: &Libtorch) {
        let holds_it = |folder: &Path| {
            let names = || {
                files::names_in(folder)
                    .into_iter()
                    .find(|name| name.eq_ignore_ascii_case(&wish.name))
            };
            let path = folder.join(if self.target.os == Os::Windows {
                names()?
            } else {
                wish.name.clone()
            });
            Binary::open_for(&path, self.target.cpu)
                .is_ok_and(|binary| binary.platform.may_be(self.target))
                .then_some(path)
        };
        let elsewhere = self.candidates.iter().filter(|candidate| {
            !catalog::is_torch(&catalog::stem(&wish.name))
                && (wish.is_missing || candidate.is_users_choice())
        });
        let beside = Some(libtorch.libraries.path.as_path()).filter(|_| wish.is_missing);
        match beside
            .into_iter()
            .chain(elsewhere.map(|candidate| candidate.folder.as_path()))
            .find_map(holds_it)
        {
            Some(library) if wish.ignores_rpath => self.keep(&library),
            Some(library) => self.add_folder(paths::folder_of(&library)),
            None => {}
        }
    }
}

/// A library that is missing, or that the system supplies while a variable may name another.
struct Wish {
    name: std::ffi::OsString,
    is_missing: bool,
    /// Its requester has a RUNPATH, which turns the program's rpath off. The program can still
    /// load the library first, at no cost, since it is needed at start anyway.
    ignores_rpath: bool,
}

fn wishes(image: &Image) -> Vec<Wish> {
    let wish =
        |name: &std::ffi::OsString, requester: usize, timing: Timing, is_missing: bool| Wish {
            name: paths::name_of(name.as_ref()).to_owned(),
            is_missing,
            ignores_rpath: timing == Timing::Start
                && image.objects[requester].binary.linkage.runpath.is_some(),
        };
    let missing = image.failures.iter().filter(|failure| {
        matches!(failure.cause, Cause::Missing { .. })
            && failure.timing != Timing::Optional
            && !catalog::is_driver(&failure.stem)
    });
    let from_system = image.objects.iter().filter(|object| {
        !object.found_by.is_built_in() && catalog::nvidia_component(&object.stem).is_some()
    });
    missing
        .map(|failure| wish(&failure.name, failure.requester, failure.timing, true))
        .chain(
            from_system.filter_map(|object| {
                Some(wish(&object.name, object.parent?, object.timing, false))
            }),
        )
        .collect()
}
