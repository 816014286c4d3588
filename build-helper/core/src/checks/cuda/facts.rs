//! Reads the releases of the NVIDIA libraries in a process, and looks for other releases of the missing ones.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::{Cause, Failure};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{Loader, files, libraries, paths};

use crate::catalog::ProcessExt;
use crate::facts::Facts;
use crate::install::nvidia::Loaded;
use crate::install::search::gpu_folders;
use crate::install::{BuiltAgainst, nvidia};

#[derive(Debug, Default)]
pub struct Nvidia {
    pub built_against: BuiltAgainst,
    pub cuda: Option<Loaded>,
    pub cudnn: Option<Loaded>,
    /// The series of CUDA that NVRTC is from. A bundle has no headers that would show it.
    pub nvrtc: Option<Version>,
    pub cudnn_parts: Vec<(usize, Version)>,
    pub stub_driver: Option<usize>,
    pub driver_library: Option<(usize, Version)>,
    /// For each missing library, by its stem, a file of another major version.
    pub other_releases: HashMap<String, PathBuf>,
}

const MOST_FOLDERS: usize = 256;

pub fn read(loader: &Loader, facts: &Facts) -> Nvidia {
    let process = loader.process();
    let (cuda, cudnn) = (nvidia::cuda_runtime(process), nvidia::cudnn(loader));
    let libtorch = process
        .libtorch()
        .filter(|_| cuda.is_some() || cudnn.is_some() || !process.failures.is_empty());
    let missing = process
        .failures
        .iter()
        .filter(|failure| matches!(failure.stem.as_str(), "cudart" | "cudnn"));
    Nvidia {
        built_against: libtorch
            .map(|library| BuiltAgainst::read(paths::prefix_of(library.folder())))
            .unwrap_or_default(),
        cuda,
        cudnn,
        nvrtc: process
            .copy_used_by_libtorch("nvrtc-builtins")
            .and_then(|part| {
                Version::after(part.name.to_str()?, ".so.").filter(|own| own.precision() == 2)
            }),
        cudnn_parts: nvidia::cudnn_parts(loader),
        stub_driver: nvidia::stub_driver(loader),
        driver_library: nvidia::driver_library(process),
        other_releases: missing
            .filter_map(|failure| {
                Some((
                    failure.stem.clone(),
                    other_release(failure, process.platform, facts)?,
                ))
            })
            .collect(),
    }
}

/// Finds another major version of a missing library, in the folders that the loader or the guard searches. Returns
/// `None` if the guard can also see the right version, since then only the search path is wrong.
fn other_release(failure: &Failure, platform: Platform, facts: &Facts) -> Option<PathBuf> {
    let Cause::Missing { searched } = &failure.cause else {
        return None;
    };
    let major = |name: &OsStr| {
        Some(Version::after(name.to_str()?, platform.os.conventions().version_marker)?.major())
    };
    let wanted = major(&failure.name)?;
    let guard_folders: Vec<PathBuf> = match facts.linked() {
        Some(linked) => linked
            .also_searched
            .iter()
            .map(|candidate| candidate.folder.clone())
            .collect(),
        None => facts
            .settings
            .search
            .iter()
            .flat_map(|prefix| gpu_folders::library_folders(prefix, platform))
            .collect(),
    };
    if guard_folders
        .iter()
        .any(|folder| folder.join(&failure.name).exists())
    {
        return None;
    }
    let is_other = |name: &OsStr| {
        libraries::stem(name) == failure.stem && major(name).is_some_and(|other| other != wanted)
    };
    let folders = searched
        .iter()
        .flat_map(|step| step.folders.iter())
        .chain(&guard_folders);
    folders.take(MOST_FOLDERS).find_map(|folder| {
        Some(
            folder.join(
                files::names_in(folder)
                    .into_iter()
                    .find(|name| is_other(name))?,
            ),
        )
    })
}
