//! Facts about a loaded process and the installs that it draws on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{copies, embedded, nvidia};
use crate::binary::Binary;
use crate::catalog::{self, Backend};
use crate::facts::{Facts, Folder, PackageManager, Program, Unloaded};
use crate::install::wheel::Wheel;
use crate::install::{self, LibraryFolder, Libtorch};
use crate::loader::Loader;
use crate::paths;
use crate::process::Process;

pub(super) fn read(loader: Loader, facts: &Facts) -> Program {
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
        package_manager: package_manager(process),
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
        let binary = Binary::open(path).ok();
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

fn package_manager(process: &Process) -> Option<PackageManager> {
    let root = paths::prefix_of(process.libtorch()?.folder());
    let conda = || {
        root.join("conda-meta")
            .is_dir()
            .then(|| PackageManager::Conda {
                prefix: root.to_owned(),
            })
    };
    Wheel::at(root).map(PackageManager::Pip).or_else(conda)
}
