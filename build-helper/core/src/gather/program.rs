//! Facts about a loaded process and the installs that it draws on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{clashes, copies, embedded, leads, nvidia, twins};
use crate::binary::Binary;
use crate::catalog::{self, Backend};
use crate::environment::Environment;
use crate::facts::{Facts, Folder, Program, Unloaded};
use crate::install::{self, LibraryFolder, Libtorch, PackageManager};
use crate::loader::Loader;
use crate::paths;
use crate::platform::Platform;
use crate::process::Process;

pub(super) fn read(loader: Loader, facts: &Facts, environment: &Environment) -> Program {
    let process = loader.process();
    let linked = facts.linked.as_ref().map(|linked| linked.folder.as_path());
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
    Program {
        copies: copies::read(&loader, &folders, linked, &alternatives),
        unloaded: unloaded(process, &folders, &facts.settings.keep),
        package_manager: package_manager(process, facts, environment),
        leads: leads::read(&loader, facts, environment),
        clashes: clashes::read(&loader),
        twins: twins::read(&loader),
        two_libtorchs: twins::of_libtorch(&loader),
        nvidia: nvidia::read(&loader, facts),
        embedded: embedded::read(&loader, facts),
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
    all.filter(|path| !process.loads_at_start(&catalog::stem(path.as_os_str())))
        .map(describe)
        .collect()
}

fn package_manager(
    process: &Process,
    facts: &Facts,
    environment: &Environment,
) -> Option<PackageManager> {
    let of_install = || Some(facts.install.as_ref()?.libtorch.root.as_path());
    let root = process
        .main_part()
        .map(|part| paths::prefix_of(part.folder()))
        .or_else(of_install)?;
    let runs_here = process.platform == Platform::host() && facts.settings.sysroot.is_none();
    PackageManager::of(root, process.platform, runs_here, environment)
}
