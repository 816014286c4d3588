//! The files whose change must run the guard again.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use torch_link_guard_core::catalog;
use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_loader::{files, paths};

use super::build::Build;
use super::directive::{Directive, text};

/// The deepest folder that is examined. Cargo follows symlinks into folders, and a symlink may form a loop.
const MAX_DEPTH: u32 = 4;

pub fn install_paths(facts: &Facts, install: &Install) -> Vec<PathBuf> {
    let libtorch = &install.libtorch;
    let mut paths = [&install.layout.kept[..], &install.layout.core].concat();
    paths.extend(facts.libraries().iter().map(|library| library.path.clone()));
    paths.extend(
        ["build-version", "version.py", "share/cmake/Torch"].map(|file| libtorch.root.join(file)),
    );
    if let Some(torch_sys) = &facts.project.torch_sys {
        paths.push(torch_sys.named_in.clone());
        let script = torch_sys.script.as_ref().filter(|_| torch_sys.is_local);
        paths.extend(script.map(|script| script.path.clone()));
    }
    let link = install.variables.link_of_setup.as_deref();
    paths.extend(link.map(setup_folder::stamp));
    // Cargo notices only newer modification times. A folder's time also changes when files are added or moved in with
    // their old dates, and a symlink's time changes when it is pointed elsewhere. But Cargo walks the whole folder,
    // which is too slow for a shared one.
    if libtorch.libraries.is_dedicated {
        paths.push(libtorch.libraries.path.clone());
        paths.extend(
            Some(libtorch.root.components().collect::<PathBuf>()).filter(|root| root.is_symlink()),
        );
    }
    let nvidia_libraries = facts
        .libraries()
        .iter()
        .filter(|library| catalog::nvidia_component(&library.stem).is_some());
    let folders: HashSet<&Path> = nvidia_libraries.map(|library| library.folder()).collect();
    let dedicated = folders
        .into_iter()
        .filter(|folder| files::is_dedicated(folder, &files::names_in(folder)));
    paths.extend(dedicated.map(Path::to_owned));
    paths
}

/// Returns the paths to watch for a model. Cargo notices only newer times, and a model is often replaced by an older
/// file or through a symlink. The folder's time shows that, so the folder is watched too, unless it may hold
/// something that a build or a run changes.
pub fn model_paths(model: &Path) -> Vec<PathBuf> {
    const STATIC_EXTENSIONS: [&str; 6] = ["json", "md", "pt", "pt2", "py", "txt"];
    let folder = paths::folder_of(model);
    let is_static = |name: &OsString| {
        let (path, is_git_file) = (
            folder.join(name),
            name.as_encoded_bytes().starts_with(b".git"),
        );
        let is_known = |extension: &OsStr| {
            Some(extension) == model.extension()
                || STATIC_EXTENSIONS.iter().any(|known| extension == *known)
        };
        !path.is_dir() && (is_git_file || path.extension().is_some_and(is_known))
    };
    let mut watched = vec![model.to_owned()];
    watched.extend(
        files::names_in(folder)
            .iter()
            .all(is_static)
            .then(|| folder.to_owned()),
    );
    watched
}

/// Returns a program and each symlink on the way to it, since any of them can be pointed at another compiler.
pub fn program_paths(program: &Path) -> impl Iterator<Item = PathBuf> {
    let target = |link: &PathBuf| Some(paths::folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(program.to_owned()), target).take(8)
}

pub fn directives(build: &Build, paths: Vec<PathBuf>) -> Vec<Directive> {
    let started = build.started();
    let paths: BTreeSet<PathBuf> = paths.into_iter().chain(build.watched()).collect();
    // A file that is missing, that this script has made or that is dated in the future would count
    // as changed every time.
    let watchable = paths
        .iter()
        .filter(|path| !build.out_dir.starts_with(path) && is_older(path, started, 0));
    let texts = watchable.filter_map(|path| text(path).ok());
    texts
        .map(|path| Directive::RerunIfChanged(path.to_owned()))
        .collect()
}

fn is_older(path: &Path, limit: SystemTime, depth: u32) -> bool {
    let times = [path.symlink_metadata(), path.metadata()]
        .map(|metadata| metadata.and_then(|metadata| metadata.modified()));
    // Within a folder, Cargo skips a dangling symlink.
    let is_old =
        |time: &std::io::Result<SystemTime>| time.as_ref().map_or(depth > 0, |time| *time <= limit);
    let is_old_within = |name| is_older(&path.join(name), limit, depth + 1);
    times.iter().all(is_old)
        && (!path.is_dir()
            || depth < MAX_DEPTH && files::names_in(path).into_iter().all(is_old_within))
}
