//! Loads each kind of subject, and binds as much of it as is needed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Linkage;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::os::{Context, Shell};
use torch_link_guard_loader::platform::{Cpu, Os, Platform};
use torch_link_guard_loader::process::{Failure, Object};
use torch_link_guard_loader::{Loader, binary, files, paths};

use crate::catalog;
use crate::install::{Layout, Libtorch, LoadList, companions, recognition};
use crate::request::{Linked, Request, Stage, Subject};
use crate::settings::choices::{Rpath, Verify};

pub fn is_verified(stage: &Stage, verify: Verify) -> bool {
    matches!(stage, Stage::Inspection) || verify != Verify::Off
}

/// Describes how the program would start with an empty environment.
pub(crate) fn clean_context(request: &Request) -> Context {
    let (named, surroundings) = (&request.settings.sysroot, &request.surroundings);
    Context {
        shell: Shell::default(),
        sysroot: named
            .clone()
            .or_else(|| surroundings.toolchain_sysroot.clone()),
        is_partial_sysroot: named.is_none() && surroundings.toolchain_sysroot.is_some(),
        assumed_folders: surroundings.assumed_folders.clone(),
        is_misnamed: Some(recognition::is_misnamed),
    }
}

/// Describes how a program for `os` would start in the current shell.
pub(crate) fn shell_context(request: &Request, os: Os) -> Context {
    let (mut context, surroundings) = (clean_context(request), &request.surroundings);
    if os == Os::HOST && context.sysroot.is_none() {
        context.shell = surroundings.shell.clone();
    }
    if !surroundings.library_path.is_empty() {
        context
            .shell
            .library_path
            .clone_from(&surroundings.library_path);
    }
    context
}

/// Returns the extra folders that the program searches. The shell's library path counts only for a
/// file that a command examines.
pub fn library_path(request: &Request, os: Os) -> Vec<PathBuf> {
    let context = match request.subject {
        Subject::File { .. } => shell_context(request, os),
        _ => clean_context(request),
    };
    let of_shell = context.shell.library_path.into_iter().map(PathBuf::from);
    context
        .assumed_folders
        .into_iter()
        .chain(of_shell)
        .collect()
}

/// Loads a program with everything that it needs at start or on demand.
pub(crate) fn with_companions(
    path: &Path,
    sysroot: Option<PathBuf>,
    slice: Option<Cpu>,
    context: impl FnOnce(Os, &Linkage) -> Context,
) -> binary::Result<Loader> {
    let mut loader = Loader::load_file(path, sysroot.as_deref(), slice, context)?;
    if let Some(list) = loader.binary(0).and_then(LoadList::read) {
        list.open_all(&mut loader);
    }
    companions::open_all(&mut loader);
    Ok(loader)
}

pub(crate) fn planned_program(
    request: &Request,
    libtorch: &Libtorch,
    target: Platform,
    environment: &Environment,
) -> (Layout, binary::Result<Loader>) {
    let (layout, mut loaded) = Layout::resolve(
        environment,
        &request.settings,
        libtorch,
        target,
        &clean_context(request),
    );
    if let Ok(loader) = &mut loaded {
        loader.bind(|_| is_verified(&request.stage, request.settings.verify));
    }
    (layout, loaded)
}

pub fn file(request: &Request, path: &Path) -> binary::Result<Loader> {
    let sysroot = clean_context(request).sysroot;
    let slice = request.surroundings.target.map(|target| target.cpu);
    let mut loader = with_companions(path, sysroot, slice, |os, _| shell_context(request, os))?;
    loader.bind(|_| true);
    Ok(loader)
}

/// Loads a file that was just linked. It skips the imports that the build script has already bound.
pub(crate) fn linked_file(
    request: &Request,
    path: &Path,
    linked: &Linked,
    cargo_folders: &[PathBuf],
) -> binary::Result<Loader> {
    let load = |library_path: &[PathBuf]| {
        let mut context = clean_context(request);
        context
            .shell
            .library_path
            .extend(library_path.iter().map(OsString::from));
        with_companions(path, context.sysroot.clone(), None, |os, linkage| {
            // With `verify()`, an `origin:` rpath is the user's to set.
            let is_promised = matches!(request.settings.rpath, Rpath::Origin(_)) && os.has_rpath();
            if is_promised && !linkage.search_path().iter().any(is_relative) {
                context.assumed_folders.clear();
            }
            context
        })
    };
    let mut loader = load(&[])?;
    let is_cargos = |failure: &Failure| {
        let name = paths::name_of(failure.name.as_ref());
        !catalog::is_gpu_stack(&failure.stem)
            && cargo_folders
                .iter()
                .any(|folder| folder.join(name).exists())
    };
    if loader.process().failures.iter().any(is_cargos) {
        loader = load(cargo_folders)?;
    }
    let trusted_stamp = |object: &Object| {
        linked
            .trusted
            .iter()
            .find(|(path, _)| *path == object.path)
            .map(|(_, stamp)| stamp)
    };
    let is_replaced = |object: &Object| {
        let has_trusted_name = linked
            .trusted
            .iter()
            .any(|(path, _)| path.file_name() == object.path.file_name());
        has_trusted_name
            && trusted_stamp(object)
                .is_none_or(|stamp| Some(stamp) != files::stamp(&object.file).as_ref())
    };
    // One library replaced by another of its name can break any of the rest.
    let trusts_none = loader.process().libraries().iter().any(is_replaced);
    loader.bind(|object| trusts_none || trusted_stamp(object).is_none());
    Ok(loader)
}

/// Whether an entry of a search path starts at the file that holds it.
pub fn is_relative(entry: &OsString) -> bool {
    entry.to_string_lossy().starts_with(['$', '@'])
}
