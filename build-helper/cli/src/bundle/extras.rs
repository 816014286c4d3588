//! Adds the files that a bundle needs although its programs do not load them: libtorch's top library (`libtorch.so` on
//! Linux), and the data files that libraries read.

use std::path::{Component, Path, PathBuf};

use torch_link_guard_core::catalog::{self, Backend, DATA, Data, ProcessExt, shipping};
use torch_link_guard_core::facts::Program;
use torch_link_guard_core::report::problem::{Problems, Scope};
use torch_link_guard_loader::binary::{Binary, Linkage};
use torch_link_guard_loader::process::{Object, Process, Timing};
use torch_link_guard_loader::{files, libraries, paths};

use super::messages::{DataMissing, DataOutOfReach, PartsUnknown, TopLibraryLeftOut};
use super::patch::Role;
use super::plan::{Plan, Source};

/// Adds libtorch's top library. It contains no code, but plug-ins and AOTInductor's libraries depend on it.
pub fn add_top_library(
    plan: &mut Plan,
    program: &Program,
    problems: &mut Problems,
) -> anyhow::Result<()> {
    let process = &program.process;
    let folder = process
        .libtorch()
        .and_then(|library| program.folders.get(library.folder()));
    let Some(path) = folder.and_then(|folder| folder.libraries.library("torch")) else {
        return Ok(());
    };
    if plan.has_stem("torch") {
        return Ok(());
    }
    let linkage = match linkage_if_satisfied(path, plan, process) {
        Ok(linkage) => linkage,
        Err(reason) => {
            let path = path.to_owned();
            problems.add(Scope::Process, [TopLibraryLeftOut { path, reason }]);
            return Ok(());
        }
    };
    let source = Source {
        file: &files::real(path),
        timing: Timing::Optional,
        role: Role::TopLibrary,
        is_for_gpu: false,
    };
    let name = linkage.soname.as_deref().map_or(path, Path::new);
    plan.add_binary(paths::name_of(name), source).map(drop)
}

/// Returns a library's linkage if the bundle has everything that it needs. Otherwise the error says why it would not
/// load.
fn linkage_if_satisfied(path: &Path, plan: &Plan, process: &Process) -> Result<Linkage, String> {
    let binary = Binary::open_for(path, process.platform.cpu).map_err(|error| error.to_string())?;
    for need in &binary.linkage.needs {
        let (stem, name) = (libraries::stem(&need.name), need.name.to_string_lossy());
        let is_system_library = process.names(&need.name)
            || libraries::is_glibc(&stem)
            || libraries::is_in_dyld_cache(&name);
        // Windows provides its own DLLs. A dependency on a part of libtorch that the program does not use is patched
        // out.
        let is_satisfied = plan.has_stem(&stem)
            || is_system_library
            || catalog::is_torch(&stem)
            || name.to_lowercase().ends_with(".dll");
        if !is_satisfied {
            return Err(format!("it needs {name}, which the program does not"));
        }
    }
    Ok(binary.linkage)
}

/// Adds the data files that the bundled libraries read at run time, such as GPU kernels.
pub fn add_data(
    plan: &mut Plan,
    processes: &[&Process],
    problems: &mut Problems,
) -> anyhow::Result<()> {
    let carried = processes.iter().flat_map(|process| {
        shipping::carried(process)
            .into_iter()
            .map(|index| &process.objects[index])
    });
    let carried: Vec<&Object> = carried.collect();
    let with_stem = |stem: &str| carried.iter().copied().find(|object| object.stem == stem);
    for data in DATA {
        // The library that reads the data may be statically linked into the backend, so look beside both.
        let (reader, backend) = (
            with_stem(data.reader),
            with_stem(data.backend.names().library),
        );
        let folders = reader
            .into_iter()
            .chain(backend)
            .flat_map(|library| [library.folder(), paths::folder_of(&library.file)]);
        let mut found = folders.map(|folder| (folder, files::expand(folder, data.pattern)));
        match (found.find(|(_, paths)| !paths.is_empty()), reader) {
            (Some((folder, found)), _) => {
                for path in &found {
                    let place = data_destination(plan, path.strip_prefix(folder)?, data, problems);
                    plan.add_backend_data(path, &place)?;
                }
            }
            (None, Some(reader)) if data.variable.is_some() => {
                problems.add(
                    Scope::Process,
                    [DataMissing {
                        reader: reader.path.clone(),
                        data,
                    }],
                );
            }
            _ => {}
        }
    }
    let unknown = Backend::ALL
        .into_iter()
        .filter(|backend| !catalog::are_parts_verified(*backend));
    let present = unknown.filter(|backend| with_stem(backend.names().library).is_some());
    problems.add(Scope::Process, present.map(PartsUnknown));
    Ok(())
}

/// Returns the path in the bundle at which the library will look for its data. If that would be outside the bundle,
/// returns a path in the root folder instead.
fn data_destination(
    plan: &Plan,
    relative: &Path,
    data: &'static Data,
    problems: &mut Problems,
) -> PathBuf {
    let (mut place, mut is_inside_bundle) = (plan.backend_folder().to_owned(), true);
    for part in relative.components() {
        match part {
            Component::ParentDir => is_inside_bundle &= place.pop(),
            other => place.push(other),
        }
    }
    if !is_inside_bundle && data.variable.is_some() {
        problems.add(
            Scope::Process,
            [DataOutOfReach {
                place: place.clone(),
                data,
            }],
        );
    }
    place
}
