//! Reads each topic's facts about a loaded process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::Process;
use torch_link_guard_loader::{Loader, libraries, paths};

use super::{Facts, Folder, Program, Unloaded};
use crate::catalog::{Backend, ProcessExt};
use crate::checks::backend::{late_facts, static_facts};
use crate::checks::symbols::{clash_facts, duplicate_facts};
use crate::checks::{cuda, shadowing};
use crate::install::{LibraryFolder, Libtorch, PackageManager};
use crate::{catalog, checks, install};

pub fn read(loader: Loader, facts: &Facts, environment: &Environment) -> Program {
    let process = loader.process();
    let linked = facts.linked().map(|linked| linked.folder.as_path());
    let alternatives = process
        .first_part()
        .map(|(index, _)| loader.alternatives(index))
        .unwrap_or_default();

    let loaded_parts = process
        .objects
        .iter()
        .filter(|object| catalog::is_torch(&object.stem));
    let places = loaded_parts
        .map(|part| part.folder())
        .chain(alternatives.iter().map(|(_, path)| paths::folder_of(path)))
        .chain(linked.filter(|_| process.uses_shared_libtorch()));
    let mut folders = BTreeMap::new();
    for path in places {
        folders.entry(path.to_owned()).or_insert_with(|| Folder {
            libraries: LibraryFolder::shared(path, process.platform.os),
            version: Libtorch::version_at(paths::prefix_of(path)),
        });
    }
    let late_load = late_facts::read(&loader, facts, environment);
    let gpu_folder = late_load.as_ref().map(|late| late.folder.as_path());
    Program {
        copies: shadowing::facts::read(&loader, &folders, linked, gpu_folder, &alternatives),
        late_load,
        unloaded: unloaded(process, &folders, &facts.settings.keep),
        package_manager: package_manager(process, facts, environment),
        hints: checks::libraries::facts::read(&loader, facts, environment),
        clashes: clash_facts::read(&loader),
        duplicate_operator_libraries: duplicate_facts::read(&loader),
        two_libtorchs: duplicate_facts::two_libtorchs(&loader),
        nvidia: cuda::facts::read(&loader, facts),
        embedded: static_facts::read(&loader, facts),
        folders,
        ..Program::new(loader.finish())
    }
}

fn unloaded(
    process: &Process,
    folders: &BTreeMap<PathBuf, Folder>,
    kept: &[PathBuf],
) -> Vec<Unloaded> {
    let of_backends = folders
        .values()
        .flat_map(|folder| Backend::ALL.map(|backend| folder.libraries.backend_libraries(backend)));
    let describe = |path: &Path| {
        let binary = Binary::open_for(path, process.platform.cpu).ok();
        Unloaded {
            path: path.to_owned(),
            anchor: binary
                .as_ref()
                .and_then(|binary| install::anchor(binary, &[])),
            soname: binary.and_then(|binary| binary.linkage.soname),
        }
    };
    let all = kept
        .iter()
        .map(PathBuf::as_path)
        .chain(of_backends.flatten());
    all.filter(|path| !process.loads_at_start(&libraries::stem(path.as_os_str())))
        .map(describe)
        .collect()
}

fn package_manager(
    process: &Process,
    facts: &Facts,
    environment: &Environment,
) -> Option<PackageManager> {
    let of_install = || Some(facts.install()?.libtorch.root.as_path());
    let root = process
        .main_part()
        .map(|part| paths::prefix_of(part.folder()))
        .or_else(of_install)?;
    let runs_here = process.platform == Platform::host() && facts.settings.sysroot.is_none();
    PackageManager::of(root, process.platform, runs_here, environment)
}
