//! Gathers hints for repairing a process: other copies of its libraries, and the packages that own them.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::{
    BindError, Cause, Failure, FoundBy, Object, Process, Timing,
};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{Loader, files, libraries, paths};

use crate::catalog;
use crate::catalog::ProcessExt;
use crate::facts::Facts;
use crate::install::search::gpu_folders;
use crate::install::{Libtorch, Owner, nvidia};

/// Facts that help to word a fix. They are gathered only if something is wrong with the process.
#[derive(Debug, Default)]
pub struct RepairHints {
    /// A copy of each missing library, by the library's name.
    pub missing: HashMap<OsString, FoundCopy>,
    /// For each library that lacks a symbol or a version, by its index, a copy that has them.
    pub outdated: HashMap<usize, FoundCopy>,
    /// The conda package that should have put a file of this name beside libtorch.
    pub conda_packages: HashMap<OsString, Owner>,
    /// The release and package of a library that lacks something, as far as they are known.
    pub origins: HashMap<usize, String>,
    pub libtorch_has_new_abi: Option<bool>,
    /// The first absolute folder on the program's search path, if it is gone.
    pub vanished_folder: Option<PathBuf>,
    /// A library needs Python only through others, and nothing shows that Python will load it.
    pub drags_in_python: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FoundCopy {
    /// The copy is in a folder that the loader searches, but has another name.
    Misnamed(PathBuf),
    /// The copy is in a folder that the loader does not search, or searches too late.
    Elsewhere(PathBuf),
}

/// The most libraries to gather hints for, which is as many as a report names.
const MOST_LIBRARIES: usize = 40;
const MOST_FOLDERS: usize = 32;

pub fn read(loader: &Loader, facts: &Facts, environment: &Environment) -> RepairHints {
    let (process, mut hints) = (loader.process(), RepairHints::default());
    let matters = |failure: &&Failure| {
        !catalog::is_driver(&failure.stem)
            && (failure.timing != Timing::Optional
                || catalog::alternatives_to_last_resort(&failure.stem).is_some())
    };
    let failures: Vec<&Failure> = process
        .failures
        .iter()
        .filter(matters)
        .take(MOST_LIBRARIES)
        .collect();
    hints.vanished_folder = vanished_folder(process, facts);
    hints.missing = found_copies(loader, &failures, facts, environment);

    let mut blamed = HashSet::new();
    for unbound in process.unbound.iter().take(MOST_LIBRARIES) {
        let library = match unbound.error {
            BindError::Versions { provider, .. } => Some(provider),
            BindError::Symbols { provider, .. } => provider.or(unbound.suspect),
            BindError::Unreadable(_) => Some(unbound.object),
        };
        if let Some(index) = library.filter(|&index| blamed.insert(index)) {
            hints
                .origins
                .extend(origin(loader, index).map(|origin| (index, origin)));
            hints.outdated.extend(
                better_copy(loader, index, unbound.object, &unbound.error)
                    .map(|copy| (index, copy)),
            );
        }
    }
    if let Some(c10) = process
        .index_of("c10")
        .filter(|_| !process.unbound.is_empty())
    {
        hints.libtorch_has_new_abi = loader.binary(c10).and_then(Libtorch::has_new_abi);
    }
    hints.drags_in_python = drags_in_python(loader);

    let names = failures
        .iter()
        .map(|failure| &failure.name)
        .chain(blamed.iter().map(|&index| &process.objects[index].name));
    hints.conda_packages = conda_packages(process, names);
    hints
}

/// Returns the first absolute folder on the program's search path, if it no longer exists.
fn vanished_folder(process: &Process, facts: &Facts) -> Option<PathBuf> {
    let is_for_here = facts.settings.sysroot.is_none() && process.platform == Platform::host();
    let entries = process.program().linkage.search_path();
    entries
        .iter()
        .map(PathBuf::from)
        .find(|folder| folder.is_absolute())
        .filter(|folder| is_for_here && !folder.exists())
}

/// Looks for each missing library under another name, or in a folder that the loader does not search.
fn found_copies(
    loader: &Loader,
    failures: &[&Failure],
    facts: &Facts,
    environment: &Environment,
) -> HashMap<OsString, FoundCopy> {
    if failures.is_empty() {
        return HashMap::new();
    }
    let platform = loader.process().platform;
    let further = further_folders(loader.process(), facts, environment);
    let find_copy = |failure: &Failure| {
        let name = paths::name_of(failure.name.as_ref());
        let searched = loader.search_folders(failure.requester, &failure.name);
        let elsewhere = || {
            further
                .iter()
                .map(|folder| folder.join(name))
                .find(|path| open(path, platform).is_some())
        };
        misnamed(&searched, name, platform)
            .map(FoundCopy::Misnamed)
            .or_else(|| elsewhere().map(FoundCopy::Elsewhere))
    };
    failures
        .iter()
        .filter(|failure| matches!(failure.cause, Cause::Missing { .. }))
        .filter_map(|failure| Some((failure.name.clone(), find_copy(failure)?)))
        .collect()
}

fn conda_packages<'a>(
    process: &Process,
    names: impl Iterator<Item = &'a OsString>,
) -> HashMap<OsString, Owner> {
    let Some(folder) = process
        .main_part()
        .map(Object::folder)
        .filter(|folder| folder.with_file_name("conda-meta").is_dir())
    else {
        return HashMap::new();
    };
    let owner = |name: &OsString| Owner::of(&folder.join(paths::name_of(name.as_ref())));
    names
        .filter_map(|name| Some((name.clone(), owner(name)?)))
        .collect()
}

/// Whether only the file's dependencies need Python's symbols, and nothing shows that Python will load the file. This
/// happens to a plug-in that was linked with every library in a wheel, including libtorch_python.
fn drags_in_python(loader: &Loader) -> bool {
    let (process, plug_in) = (loader.process(), loader.process().program());
    let lacks_python_symbol = |error: &BindError| match error {
        BindError::Symbols { names, .. } => {
            names.iter().any(|name| libraries::is_python_symbol(name))
        }
        _ => false,
    };
    let users: Vec<usize> = process
        .unbound
        .iter()
        .filter(|unbound| lacks_python_symbol(&unbound.error))
        .map(|unbound| unbound.object)
        .collect();
    let is_module = || {
        let file = plug_in.file_name();
        let entry = format!("PyInit_{}", file.split('.').next().unwrap_or_default());
        // Mach-O puts an underscore before every C name.
        loader
            .binary(0)
            .is_some_and(|binary| binary.exports(&entry) || binary.exports(&format!("_{entry}")))
    };
    let is_from_wheel = || Owner::of(&plug_in.path).is_some_and(|owner| owner.url.is_none());
    !(users.is_empty() || users.contains(&0) || is_module() || is_from_wheel())
}

fn open(path: &Path, platform: Platform) -> Option<Binary> {
    Binary::open_for(path, platform.cpu)
        .ok()
        .filter(|binary| binary.platform.may_be(platform) && binary.serves_as_library)
}

/// Returns the folders that a build would search, or has linked from.
fn further_folders(process: &Process, facts: &Facts, environment: &Environment) -> Vec<PathBuf> {
    if let Some(linked) = facts.linked() {
        let link_folders = facts
            .link_command()
            .into_iter()
            .flat_map(|command| command.folders.iter());
        let folders = [&linked.folder]
            .into_iter()
            .chain(
                linked
                    .also_searched
                    .iter()
                    .map(|candidate| &candidate.folder),
            )
            .chain(link_folders);
        return folders
            .filter(|folder| !folder.ends_with("stubs"))
            .cloned()
            .collect();
    }
    let platform = process.platform;
    let libtorch = match process.libtorch().map(Object::folder) {
        Some(folder) => Libtorch::loaded_from(folder, platform),
        None => environment
            .get_untracked("LIBTORCH")
            .and_then(|root| Libtorch::at(&files::real(root.as_ref()), platform, false)),
    };
    let Some(libtorch) = libtorch.filter(|_| facts.settings.sysroot.is_none()) else {
        return Vec::new();
    };
    let candidates = gpu_folders::candidates(environment, &facts.settings, &libtorch, platform);
    [libtorch.libraries.path]
        .into_iter()
        .chain(candidates.into_iter().map(|candidate| candidate.folder))
        .collect()
}

/// Finds the library `name` under another file name: a file with that SONAME, or whose name only adds a wheel's hash.
fn misnamed(folders: &[(FoundBy, PathBuf)], name: &OsStr, platform: Platform) -> Option<PathBuf> {
    let stem = libraries::stem(name);
    let ending = |name: &OsStr| Some(name.to_str()?.split_once('.')?.1.to_owned());
    let is_same_library = |path: &PathBuf| {
        let own = paths::name_of(path);
        let has_same_stem = own != name && libraries::stem(own) == stem;
        let is_hashed =
            || own.len() == name.len() + "-0123abcd".len() && ending(own) == ending(name);
        has_same_stem
            && open(path, platform)
                .is_some_and(|binary| binary.linkage.soname.as_deref() == Some(name) || is_hashed())
    };
    // The system's folders are left to ldconfig.
    let private = folders
        .iter()
        .filter(|(rule, _)| rule.is_built_in() || *rule == FoundBy::LibraryPath)
        .take(MOST_FOLDERS);
    private
        // The suggested link must not replace a file that the loader has skipped.
        .filter(|(_, folder)| !folder.join(name).exists())
        .flat_map(|(_, folder)| {
            files::names_in(folder)
                .into_iter()
                .map(|name| folder.join(name))
        })
        .find(is_same_library)
}

/// Finds another copy of the library `index` that has the symbols or versions which the object `user` needs.
fn better_copy(loader: &Loader, index: usize, user: usize, error: &BindError) -> Option<FoundCopy> {
    let (process, library) = (loader.process(), &loader.process().objects[index]);
    let has_all = |path: &PathBuf| {
        open(path, process.platform).is_some_and(|binary| match error {
            BindError::Symbols { names, .. } => names.iter().all(|name| binary.exports(name)),
            BindError::Versions { names, .. } => binary.symbols().is_ok_and(|symbols| {
                names
                    .iter()
                    .all(|name| symbols.versions().contains(&name.as_bytes().to_vec()))
            }),
            BindError::Unreadable(_) => false,
        })
    };
    let mut earlier = loader.search_folders(library.parent?, &library.name);
    earlier.truncate(
        earlier
            .iter()
            .position(|(_, folder)| folder == library.folder())
            .unwrap_or(0),
    );
    let misnamed = misnamed(
        &earlier,
        paths::name_of(library.name.as_ref()),
        process.platform,
    )
    .filter(has_all);
    // A copy under another file name also satisfies requests for its SONAME, and hides the copy that `user` needs.
    let name = library.linkage.soname.as_ref().unwrap_or(&library.name);
    let user_candidates = loader
        .search_folders(user, name)
        .into_iter()
        .take(MOST_FOLDERS)
        .map(|(_, folder)| folder.join(name));
    let mut others = loader
        .alternatives(index)
        .into_iter()
        .map(|(_, path)| path)
        .chain(user_candidates);
    misnamed
        .map(FoundCopy::Misnamed)
        .or_else(|| others.find(has_all).map(FoundCopy::Elsewhere))
}

/// Describes a library's release and package, such as `2.27.7, from the package nvidia-nccl-cu13`.
fn origin(loader: &Loader, index: usize) -> Option<String> {
    let library = &loader.process().objects[index];
    if let Some(owner) = Owner::of(&library.path) {
        return Some(format!(
            "{}, from the package {}",
            owner.version, owner.name
        ));
    }
    let libtorch_version = || {
        Libtorch::version_at(paths::prefix_of(library.folder()))
            .filter(|_| catalog::is_torch(&library.stem))
    };
    let nccl_version = || {
        const LABEL: &str = "NCCL version ";
        let binary = loader.binary(index).filter(|_| library.stem == "nccl")?;
        Version::after(
            str::from_utf8(binary.file().c_string(binary.find_constant(LABEL)?).ok()?).ok()?,
            LABEL,
        )
    };
    let version = libtorch_version()
        .or_else(|| nvidia::version_in_name(&library.file))
        .or_else(nccl_version)?;
    Some(version.to_string())
}
