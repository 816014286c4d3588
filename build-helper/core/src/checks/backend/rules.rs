//! Rules that libtorch, its GPU backend and the kept libraries are in the process.

use std::path::Path;

use torch_link_guard_loader::binary::Kind;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::process::Object;

use super::messages::{
    BackendLeftOut, GpuWithoutBackend, LibraryDropped, LibtorchLocation, LibtorchUnused,
    WrongBackend,
};
use crate::catalog::{Backend, OsExt, ProcessExt};
use crate::facts::{Facts, Program, Unloaded};
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};
use crate::settings;
use crate::settings::choices::BackendChoice;
use crate::settings::origin::Origin;

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, uses_libtorch(facts));
    problems.add(Scope::Process, kept_libraries_are_loaded(facts));
    // The rules for late loading give the better message in these two cases.
    if facts.lacks_gpu_part() || super::late_rules::has_late_loader(facts).is_some() {
        return;
    }
    if let Some(problem) = no_setting_left_backend_out(facts) {
        problems.add(Scope::Process, [problem]);
    } else {
        problems.add(Scope::Process, backend_is_loaded(facts));
        problems.add(Scope::Process, libtorch_has_backend(facts));
    }
    problems.add(Scope::NamedMachine, named_gpu_has_backend(facts));
}

fn no_setting_left_backend_out(facts: &Facts) -> Option<BackendLeftOut> {
    let (process, origin) = (
        &facts.examined_program()?.process,
        facts.settings.backend_left_out_by.clone()?,
    );
    let is_faulty = backend_is_loaded(facts).is_some() || libtorch_has_backend(facts).is_some();
    (is_faulty && process.backend().is_none()).then(|| BackendLeftOut {
        program: process.program().file_name(),
        origin,
    })
}

fn named_gpu_has_backend(facts: &Facts) -> Option<GpuWithoutBackend> {
    let (program, settings) = (facts.examined_program()?, &facts.settings);
    let process = &program.process;
    // macOS has no separate backend for `auto` to find.
    let has_own_gpu =
        process.platform.os.torch().gpu_is_built_in && settings.backend == BackendChoice::Auto;
    let lacks_backend =
        program.uses_libtorch() && facts.device() == Some("cpu") && process.backend().is_none();
    let (backend_origin, gpu_origin) = (
        settings.origin(&settings::BACKEND),
        settings.origin(&settings::GPU),
    );
    let is_overridden = !backend_origin.is_committed() && backend_origin > gpu_origin;
    let is_asked_for = is_overridden && backend_origin == Origin::Flag;
    (!settings.gpus.is_empty() && lacks_backend && !has_own_gpu && !is_asked_for).then(|| {
        GpuWithoutBackend {
            gpus: settings.gpus.clone(),
            gpu_origin,
            backend: settings.backend,
            backend_origin,
            is_overridden,
        }
    })
}

fn uses_libtorch(facts: &Facts) -> Option<LibtorchUnused> {
    let program = facts
        .examined_program()
        .filter(|program| !program.uses_libtorch())?;
    // A missing library may be the one that needs libtorch.
    let has_all_libraries = program
        .process
        .failures
        .iter()
        .all(|failure| !failure.timing.is_before_main());
    (has_all_libraries && facts.settings.backend != BackendChoice::Auto).then(|| LibtorchUnused {
        program: program.process.program().file_name(),
    })
}

fn kept_libraries_are_loaded(facts: &Facts) -> Vec<LibraryDropped> {
    let Some(program) = facts.examined_program() else {
        return Vec::new();
    };
    // A library is requested by its SONAME, which need not resemble its file name.
    let is_not_requested = |library: &&Unloaded| {
        library
            .soname
            .as_ref()
            .is_none_or(|name| !program.process.names(name))
    };
    let dropped = facts
        .settings
        .keep
        .iter()
        .filter_map(|path| never_requested(program, path));
    dropped
        .filter(is_not_requested)
        .map(|library| dropped_library(facts, program, library, None))
        .collect()
}

/// Reports a backend that is installed but not loaded. A GPU backend registers itself from a constructor, so no symbol
/// keeps it linked.
fn backend_is_loaded(facts: &Facts) -> Option<LibraryDropped> {
    let (program, folder, present) = available_backend(facts)?;
    let backend = present.filter(|&backend| facts.required_backend().accepts(backend))?;
    let libraries = program
        .folders
        .get(folder)?
        .libraries
        .backend_libraries(backend);
    let library = libraries
        .into_iter()
        .find_map(|path| never_requested(program, path))?;
    Some(dropped_library(facts, program, library, Some(backend)))
}

fn libtorch_has_backend(facts: &Facts) -> Option<WrongBackend> {
    let (program, folder, present) = available_backend(facts)?;
    let (process, wanted) = (&program.process, facts.required_backend());
    let os = process.platform.os;
    let libtorch = match process.libtorch() {
        Some(library) => LibtorchLocation::Loaded(Provenance::of(process, library)),
        None => LibtorchLocation::Folder(folder.to_owned()),
    };
    (!wanted.is_met_by(present, os.torch().gpu_is_built_in)).then_some(WrongBackend {
        libtorch,
        present,
        wanted,
        replacement: None,
        names_gpu: !facts.settings.gpus.is_empty(),
        os,
    })
}

/// Returns the program, the folder of its shared libtorch, and the backend that is loaded or else in that folder.
/// Returns `None` if the backend cannot be determined.
fn available_backend(facts: &Facts) -> Option<(&Program, &Path, Option<Backend>)> {
    let (program, linked) = (facts.examined_program()?, facts.linked());
    let process = &program.process;
    // A libtorch.so that failed to load might have brought the backend in.
    let mut deciding_stems = Backend::ALL
        .iter()
        .map(|backend| backend.names().library)
        .chain(["torch"]);
    if deciding_stems.any(|stem| process.fails_at_start(stem))
        || linked.is_some_and(|linked| linked.is_static)
    {
        return None;
    }
    let folder = process
        .libtorch()
        .map(Object::folder)
        .or(linked.map(|linked| linked.folder.as_path()))?;
    Some((
        program,
        folder,
        process.backend().or_else(|| program.backend_in(folder)),
    ))
}

/// Returns the library at `path` if nothing in the process requests it. A library that was requested and failed to load
/// is reported by another rule.
fn never_requested<'a>(program: &'a Program, path: &Path) -> Option<&'a Unloaded> {
    let library = program
        .unloaded
        .iter()
        .find(|library| library.path == path)?;
    (!program
        .process
        .fails_at_start(&libraries::stem(path.as_os_str())))
    .then_some(library)
}

fn dropped_library(
    facts: &Facts,
    program: &Program,
    library: &Unloaded,
    backend: Option<Backend>,
) -> LibraryDropped {
    LibraryDropped {
        program: program.process.program().file_name(),
        library: library.path.clone(),
        backend,
        anchor: library.anchor.clone(),
        is_plug_in: facts.linked().is_none() && program.process.program().kind == Kind::Library,
        os: program.process.platform.os,
    }
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::process::FoundBy;

    use super::*;
    use crate::checks::fixture::*;

    fn leave_unloaded(facts: &mut Facts, path: &str, soname: &str) {
        facts.place(path);
        facts.program_mut().unloaded.push(Unloaded {
            path: path.into(),
            soname: Some(soname.into()),
            anchor: None,
        });
    }

    #[test]
    fn a_backend_beside_libtorch_must_be_loaded() {
        let mut facts = cpu_program();
        assert!(backend_is_loaded(&facts).is_none() && libtorch_has_backend(&facts).is_some());
        leave_unloaded(
            &mut facts,
            "/torch/lib/libtorch_cuda.so",
            "libtorch_cuda.so",
        );
        assert_eq!(
            backend_is_loaded(&facts).unwrap().backend,
            Some(Backend::Cuda)
        );
        assert!(libtorch_has_backend(&facts).is_none());
        facts.miss(0, "libtorch.so");
        assert!(
            backend_is_loaded(&facts).is_none(),
            "the unread library may need it"
        );
    }

    #[test]
    fn a_kept_library_counts_under_its_soname() {
        let mut facts = cuda_program();
        facts.settings.keep.push("/ops/_C.so".into());
        leave_unloaded(&mut facts, "/ops/_C.so", "libvision.so");
        assert_eq!(kept_libraries_are_loaded(&facts).len(), 1);
        facts.load(0, "/ops/libvision.so", FoundBy::Rpath);
        assert!(kept_libraries_are_loaded(&facts).is_empty());
    }

    #[test]
    fn only_an_inspection_reports_a_program_without_libtorch() {
        let mut facts = bare_program();
        assert!(uses_libtorch(&facts).is_some());
        facts.link_with(Default::default());
        assert!(uses_libtorch(&facts).is_none());
    }
}
