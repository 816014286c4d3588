//! The files whose change must run the guard again.

use std::collections::BTreeSet;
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

/// Cargo follows links into folders, and a link may lead back up.
const DEEPEST_FOLDER: u32 = 4;

pub fn of_install(facts: &Facts, install: &Install) -> Vec<PathBuf> {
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
    // Cargo notices only newer times. A folder's own time also shows files that were added, or
    // moved in with their old dates, and a link's shows that it was pointed elsewhere. But Cargo
    // walks the whole folder, which is too much for a shared one.
    if libtorch.libraries.is_dedicated {
        paths.push(libtorch.libraries.path.clone());
        paths.extend(
            Some(libtorch.root.components().collect::<PathBuf>()).filter(|root| root.is_symlink()),
        );
    }
    let of_nvidia = facts
        .libraries()
        .iter()
        .filter(|library| catalog::nvidia_component(&library.stem).is_some());
    let folders: BTreeSet<&Path> = of_nvidia.map(|library| library.folder()).collect();
    let dedicated = folders
        .into_iter()
        .filter(|folder| files::is_dedicated(folder, &files::names_in(folder)));
    paths.extend(dedicated.map(Path::to_owned));
    paths
}

/// Cargo notices only newer times, and a model is often replaced by an older file, or through a
/// link. Its folder's time shows that, where the folder holds nothing that builds or runs change.
pub fn of_model(model: &Path) -> Vec<PathBuf> {
    const AT_REST: [&str; 6] = ["json", "md", "pt", "pt2", "py", "txt"];
    let folder = paths::folder_of(model);
    let is_at_rest = |name: &OsString| {
        let (path, is_gits) = (
            folder.join(name),
            name.as_encoded_bytes().starts_with(b".git"),
        );
        let is_known = |end: &OsStr| {
            Some(end) == model.extension() || AT_REST.iter().any(|known| end == *known)
        };
        !path.is_dir() && (is_gits || path.extension().is_some_and(is_known))
    };
    let mut watched = vec![model.to_owned()];
    watched.extend(
        files::names_in(folder)
            .iter()
            .all(is_at_rest)
            .then(|| folder.to_owned()),
    );
    watched
}

/// A program and each link on the way to it: any of them can be pointed at another compiler.
pub fn of_program(program: &Path) -> impl Iterator<Item = PathBuf> {
    let target = |link: &PathBuf| Some(paths::folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(program.to_owned()), target).take(8)
}

pub fn directives(build: &Build, paths: Vec<PathBuf>) -> Vec<Directive> {
    let started = build.started();
    let paths: BTreeSet<PathBuf> = paths.into_iter().chain(build.watched()).collect();
    // A file that is missing, that this script has made or that is dated in the future would count
    // as changed every time.
    let settled = paths
        .iter()
        .filter(|path| !build.out_dir.starts_with(path) && is_older(path, started, 0));
    let texts = settled.filter_map(|path| text(path).ok());
    texts
        .map(|path| Directive::RerunIfChanged(path.to_owned()))
        .collect()
}

fn is_older(path: &Path, limit: SystemTime, depth: u32) -> bool {
    let times = [path.symlink_metadata(), path.metadata()]
        .map(|metadata| metadata.and_then(|metadata| metadata.modified()));
    // Within a folder, Cargo passes over a link that leads nowhere.
    let is_old =
        |time: &std::io::Result<SystemTime>| time.as_ref().map_or(depth > 0, |time| *time <= limit);
    let is_old_within = |name| is_older(&path.join(name), limit, depth + 1);
    times.iter().all(is_old)
        && (!path.is_dir()
            || depth < DEEPEST_FOLDER && files::names_in(path).into_iter().all(is_old_within))
}
