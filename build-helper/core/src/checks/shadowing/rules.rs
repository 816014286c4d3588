//! Rules that the intended libtorch is loaded, and that all of it comes from one install.

use std::path::Path;

use torch_link_guard_loader::process::{FoundBy, Object};

use super::messages::{
    InstallSummary, InstallsMixed, LibtorchShadowed, LoadedPart, OutsideBundle, SwappedByShell,
};
use crate::catalog::{OsExt, ProcessExt, shipping};
use crate::facts::{Facts, Program};
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    // These three rules detect the same cause. The one with the most information comes first.
    if let Some(problem) = is_as_linked(facts) {
        problems.add(Scope::Process, [problem]);
    } else if let Some(problem) = comes_from_one_install(facts) {
        problems.add(Scope::Process, [problem]);
    } else {
        problems.add(Scope::Process, hides_no_better_copy(facts));
    }
    problems.add(Scope::Bundle, stays_in_bundle(facts));
    problems.add(Scope::Shell, shell_swaps_nothing(facts));
}

fn is_as_linked(facts: &Facts) -> Option<LibtorchShadowed> {
    let (program, linked) = (facts.examined_program()?, facts.linked()?);
    let winner = &program.process.objects[*program.copies.not_as_linked.first()?];
    Some(LibtorchShadowed {
        was_linked: true,
        ..shadowed(program, winner, &linked.folder)
    })
}

fn comes_from_one_install(facts: &Facts) -> Option<InstallsMixed> {
    let program = facts.examined_program()?;
    let (main, other_part) = (
        program.process.main_part()?,
        &program.process.objects[*program.copies.from_other_install.first()?],
    );
    // The intended install is the one that works without the other. Failing that, it is the one that the files' own
    // search paths select, or else the one with a GPU backend.
    let rank = |part: &Object, other: &Object| {
        let contains_other = program
            .folders
            .get(part.folder())
            .is_some_and(|folder| folder.libraries.library(&other.stem).is_some());
        (
            contains_other || other.found_by == FoundBy::Preload,
            part.found_by.is_built_in(),
            program.backend_in(part.folder()).is_some(),
        )
    };
    let (unintended, intended) = if rank(other_part, main) > rank(main, other_part) {
        (main, other_part)
    } else {
        (other_part, main)
    };
    Some(InstallsMixed {
        unintended: part(program, unintended),
        intended: part(program, intended),
        program_has_rpath: has_rpath(program),
    })
}

/// Reports a libtorch that hides a better copy: one that the files' own search paths select, or one with the GPU
/// backend that the loaded copy lacks.
fn hides_no_better_copy(facts: &Facts) -> Option<LibtorchShadowed> {
    let program = facts.examined_program()?;
    let (_, winner) = program.process.first_part()?;
    let own = summarize(program, winner.folder());
    let lacks_backend = facts.required_backend().demands_gpu()
        && !program.process.platform.os.torch().gpu_is_built_in
        && own.backend.is_none()
        && program.late_load.is_none();
    let loser = program.copies.alternatives.iter().find(|other| {
        winner.found_by.is_environment() && other.found_by.is_built_in()
            || lacks_backend && program.backend_in(&other.folder).is_some()
    })?;
    let problem = shadowed(program, winner, &loser.folder);
    let intended = &problem.intended_summary;
    Some(LibtorchShadowed {
        is_identical_copy: loser.has_same_files
            && own.backend.is_some() == intended.backend.is_some()
            && own.version == intended.version,
        ..problem
    })
}

/// Reports the libraries that a bundle loads from outside itself. On this machine a path back into the install still
/// works, so no other rule would report them.
fn stays_in_bundle(facts: &Facts) -> Vec<OutsideBundle> {
    let Some(Program {
        process,
        bundle: Some(bundle),
        ..
    }) = facts.program()
    else {
        return Vec::new();
    };
    let carried = shipping::carried(process)
        .into_iter()
        .map(|index| &process.objects[index]);
    carried
        .filter(|library| !library.file.starts_with(bundle))
        .map(|library| OutsideBundle(Provenance::of(process, library)))
        .collect()
}

fn shell_swaps_nothing(facts: &Facts) -> Option<SwappedByShell> {
    let program = facts.program()?;
    let in_shell = program.in_shell.as_ref()?;
    let swapped = in_shell
        .swapped
        .iter()
        .map(|&index| &in_shell.process.objects[index]);
    let first = swapped.clone().next()?;
    Some(SwappedByShell {
        names: swapped.map(Object::file_name).collect(),
        first: Provenance::of(&in_shell.process, first),
        instead_of: program.process.same_stem(first)?.path.clone(),
    })
}

fn shadowed(program: &Program, winner: &Object, intended: &Path) -> LibtorchShadowed {
    LibtorchShadowed {
        winner: part(program, winner),
        intended: intended.to_owned(),
        intended_summary: summarize(program, intended),
        was_linked: false,
        is_identical_copy: false,
        program_has_rpath: has_rpath(program),
    }
}

fn has_rpath(program: &Program) -> bool {
    !program.process.program().linkage.rpath.is_empty()
}

fn part(program: &Program, object: &Object) -> LoadedPart {
    LoadedPart {
        library: Provenance::of(&program.process, object),
        install: summarize(program, object.folder()),
    }
}

fn summarize(program: &Program, folder: &Path) -> InstallSummary {
    program
        .folders
        .get(folder)
        .map_or_else(InstallSummary::default, |folder| InstallSummary {
            version: folder.version.clone(),
            backend: folder.libraries.backend(),
            is_whole: folder.libraries.library("torch_cpu").is_some(),
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;
    use crate::checks::shadowing::facts::Alternative;
    use crate::checks::shadowing::shell_facts::InShell;

    #[test]
    fn the_part_from_the_environment_is_the_unintended_one() {
        let mut facts = cuda_program();
        let other_part = facts.load(1, "/other/libc10.so", FoundBy::LibraryPath);
        assert!(comes_from_one_install(&facts).is_none());
        facts
            .program_mut()
            .copies
            .from_other_install
            .push(other_part);
        assert!(
            comes_from_one_install(&facts)
                .unwrap()
                .unintended
                .library
                .path
                .starts_with("/other")
        );
    }

    #[test]
    fn the_library_path_may_hide_a_system_copy_but_not_the_programs_own() {
        let verdict = |found_by, has_same_files| {
            let mut facts = cuda_program();
            facts.program_mut().process.objects[1].found_by = FoundBy::LibraryPath;
            facts.place("/own/libtorch_cuda.so");
            facts.program_mut().copies.alternatives.push(Alternative {
                found_by,
                folder: "/own".into(),
                has_same_files,
            });
            hides_no_better_copy(&facts).map(|problem| problem.is_identical_copy)
        };
        assert_eq!(verdict(FoundBy::Cache, false), None);
        assert_eq!(verdict(FoundBy::Runpath, false), Some(false));
        assert_eq!(verdict(FoundBy::Runpath, true), Some(true));
    }

    #[test]
    fn a_build_knows_which_libtorch_is_intended() {
        let mut facts = cuda_install();
        assert!(is_as_linked(&facts).is_none());
        facts.program_mut().copies.not_as_linked.push(1);
        assert_eq!(is_as_linked(&facts).unwrap().intended, Path::new(LIB));
    }

    #[test]
    fn a_bundle_may_load_only_the_machines_libraries_from_outside() {
        let mut facts = cuda_program();
        facts.program_mut().process.objects[0].file = "/torch/lib/app".into();
        facts.program_mut().process.objects[0].links[0].opened = true;
        facts.program_mut().bundle = Some(LIB.into());
        facts.load(1, "/lib/libc.so.6", FoundBy::Cache);
        assert!(stays_in_bundle(&facts).is_empty());
        facts.load(1, "/lib/libgomp.so.1", FoundBy::Cache);
        assert_eq!(stays_in_bundle(&facts).len(), 1);
    }

    #[test]
    fn a_swap_names_both_copies() {
        let (mut facts, mut other) = (cuda_program(), bare_program());
        let swapped = vec![other.load(0, "/other/libtorch_cpu.so", FoundBy::LibraryPath)];
        facts.program_mut().in_shell = Some(InShell {
            process: other.program_mut().process.clone(),
            swapped,
            driver_library: None,
            stub_driver: None,
        });
        let swap = shell_swaps_nothing(&facts).unwrap();
        assert!(swap.first.path.starts_with("/other") && swap.instead_of.starts_with(LIB));
    }
}
