//! Rules that every imported symbol is defined, in the version that the importer needs.

use std::collections::HashSet;

use torch_link_guard_loader::binary::Kind;
use torch_link_guard_loader::os::Lookup;
use torch_link_guard_loader::process::{BindError, Timing, Unbound};
use torch_link_guard_loader::{libraries, paths};

use super::messages::{
    Culprit, OtherCxxAbi, SymbolsMissing, SymbolsUndefined, TablesDamaged, Upgrade, VersionsMissing,
};
use crate::catalog;
use crate::catalog::ProcessExt;
use crate::checks::extensions::rules::is_for_other_libtorch;
use crate::checks::libraries::facts::FoundCopy;
use crate::checks::libraries::glibc_rules::{
    glibc_is_one_release, involves_stray_glibc, stray_glibc_parts,
};
use crate::facts::{Facts, Program};
use crate::remedy::installer::{Installer, Reinstall};
use crate::remedy::missing_library::loaded_later;
use crate::remedy::reinstall::reinstall;
use crate::report::demangle::demangle;
use crate::report::evidence::{Chain, Provenance};
use crate::report::problem::{Problems, Scope};

/// The most errors to report, and separately the most warnings.
const MOST_REPORTED: usize = 20;

pub fn check(facts: &Facts, problems: &mut Problems) {
    let Some(program) = facts.examined_program() else {
        return;
    };
    let (process, mut errors, mut warnings) = (&program.process, 0, 0);
    let mut with_other_abi = HashSet::new();
    let strays = stray_glibc_parts(process);
    problems.add(Scope::Process, glibc_is_one_release(process, &strays));
    for unbound @ &Unbound {
        object,
        ref error,
        suspect,
    } in once_per_culprit(program)
    {
        if errors == MOST_REPORTED {
            break;
        } else if is_for_other_libtorch(facts, object) {
            continue;
        }
        let user = || Chain::to(process, object);
        match *error {
            _ if involves_stray_glibc(unbound, &strays) => continue,
            BindError::Symbols { .. } if with_other_abi.contains(&object) => continue,
            BindError::Symbols {
                ref names,
                provider,
            } => {
                if let Some(problem) = other_abi(program, object, names) {
                    with_other_abi.insert(object);
                    problems.add(Scope::Process, [problem]);
                } else if let Some(library) =
                    provider.or(suspect.filter(|&library| is_to_blame(program, library, names)))
                {
                    problems.add(
                        Scope::Process,
                        [SymbolsMissing {
                            culprit: culprit(program, library, object),
                            user: user(),
                            names: names.clone(),
                        }],
                    );
                } else {
                    let Some(problem) = undefined(program, object, names, suspect) else {
                        continue;
                    };
                    let count = if problem.host_may_define {
                        &mut warnings
                    } else {
                        &mut errors
                    };
                    *count += 1;
                    problems.add(Scope::Process, (*count <= MOST_REPORTED).then_some(problem));
                    continue;
                }
            }
            BindError::Versions {
                ref names,
                provider,
            } => {
                problems.add(
                    Scope::Process,
                    [VersionsMissing {
                        culprit: culprit(program, provider, object),
                        user: user(),
                        versions: names.clone(),
                    }],
                );
            }
            BindError::Unreadable(ref reason) => {
                let library = &process.objects[object];
                let problem = TablesDamaged {
                    library: user(),
                    path: library.path.clone(),
                    reason: reason.clone(),
                    reinstall: reinstall(program, &library.name),
                };
                problems.add(Scope::Process, [problem]);
            }
        }
        errors += 1;
    }
}

/// Returns the binding errors, with one for each library at fault. While any library is missing, undefined symbols are
/// left out, since the missing library may define them.
fn once_per_culprit(program: &Program) -> impl Iterator<Item = &Unbound> {
    let process = &program.process;
    let has_all_libraries = process.failures.iter().all(|failure| {
        failure.timing == Timing::Optional
            || catalog::is_driver(&failure.stem)
            || loaded_later(process, failure).is_some()
    });
    let mut blamed = HashSet::new();
    process
        .unbound
        .iter()
        .filter(move |unbound| match unbound.error {
            // Each user of libtorch may have been built for another release.
            BindError::Symbols { provider: None, .. } => {
                has_all_libraries
                    && unbound.suspect.is_none_or(|library| {
                        catalog::is_torch(&process.objects[library].stem) || blamed.insert(library)
                    })
            }
            BindError::Symbols {
                provider: Some(library),
                ..
            }
            | BindError::Versions {
                provider: library, ..
            } => blamed.insert(library),
            BindError::Unreadable(_) => blamed.insert(unbound.object),
        })
}

/// Whether the examined file is a library. It will run inside some host program, which may define the missing symbols.
fn has_host(program: &Program) -> bool {
    program.process.program().kind == Kind::Library
}

fn is_to_blame(program: &Program, suspect: usize, names: &[String]) -> bool {
    let is_known =
        |name: &String| libraries::is_host_symbol(name) || catalog::was_dropped_by_mkl(name);
    let stem = &program.process.objects[suspect].stem;
    let cannot_come_from_host = catalog::nvidia_component(stem).is_some()
        || names.iter().any(|name| catalog::is_torch_symbol(name));
    !names.iter().any(is_known) && (cannot_come_from_host || !has_host(program))
}

/// Detects imports that were compiled for the other C++ ABI. The two ABIs mangle `std::string` differently.
fn other_abi(program: &Program, user: usize, names: &[String]) -> Option<OtherCxxAbi> {
    let (process, libtorch_is_new) = (&program.process, program.hints.libtorch_has_new_abi?);
    let is_foreign = |name: &&String| match name.contains("cxx11") {
        true => !libtorch_is_new,
        false => libtorch_is_new && name.contains("Ss") && demangle(name).contains("std::string"),
    };
    let names: Vec<String> = names
        .iter()
        .filter(|name| catalog::is_torch_symbol(name))
        .filter(is_foreign)
        .cloned()
        .collect();
    let libtorch = Provenance::of(process, process.libtorch()?);
    (!names.is_empty()).then(|| OtherCxxAbi {
        user: Chain::to(process, user),
        names,
        libtorch,
        libtorch_is_new,
    })
}

fn undefined(
    program: &Program,
    user: usize,
    names: &[String],
    suspect: Option<usize>,
) -> Option<SymbolsUndefined> {
    let (process, has_host) = (&program.process, has_host(program));
    let is_doubtful =
        |name: &str| program.hints.drags_in_python && libraries::is_python_symbol(name);
    let mut names: Vec<String> = names
        .iter()
        .filter(|name| !(has_host && libraries::is_host_symbol(name)) || is_doubtful(name))
        .cloned()
        .collect();
    names.sort_by_key(|name| !catalog::is_torch_symbol(name));
    let first = names.first()?;
    let (is_torch, is_mkl_symbol) = (
        catalog::is_torch_symbol(first),
        catalog::was_dropped_by_mkl(first),
    );
    let mut direct = process.objects[user].dependencies();
    let from_environment = direct.find(|&index| process.objects[index].found_by.is_environment());
    let libtorch = || process.index_of(&process.libtorch().filter(|_| is_torch)?.stem);
    let suspect = suspect
        .or(from_environment)
        .or_else(libtorch)
        .filter(|_| !is_mkl_symbol && !libraries::is_python_symbol(first));
    let conda = program
        .package_manager
        .as_ref()
        .map(|manager| &manager.installer)
        .filter(|installer| is_mkl_symbol && matches!(installer, Installer::Conda { .. }));
    Some(SymbolsUndefined {
        suspect: suspect.map(|index| culprit(program, index, user)),
        user: Chain::to(process, user),
        host_may_define: has_host && !is_torch && !is_mkl_symbol,
        downgrade: conda.map(|installer| Reinstall {
            installer: installer.clone(),
            packages: vec!["mkl<2024.1".to_owned()],
        }),
        names,
    })
}

fn culprit(program: &Program, index: usize, user: usize) -> Culprit {
    let (process, library) = (&program.process, &program.process.objects[index]);
    Culprit {
        library: Provenance::of(process, library),
        stem: library.stem.clone(),
        origin: program.hints.origins.get(&index).cloned(),
        is_needed_by_libtorch: process
            .ancestry(index)
            .any(|object| catalog::is_torch(&object.stem)),
        upgrade: upgrade(program, index, user),
    }
}

fn upgrade(program: &Program, index: usize, user: usize) -> Upgrade {
    let (process, library) = (&program.process, &program.process.objects[index]);
    let better = program.hints.outdated.get(&index);
    if let Some(FoundCopy::Misnamed(file)) = better {
        return Upgrade::Link(
            file.clone(),
            paths::name_of(library.name.as_ref()).to_owned(),
        );
    } else if program.copies.hiding_another.contains(&index) {
        return Upgrade::StopHiding;
    } else if libraries::is_glibc(&library.stem) {
        return Upgrade::NewerSystem;
    } else if catalog::is_torch(&library.stem) {
        // The same libtorch again would lack the same symbols, and a part of another does not mix with it.
        return Upgrade::Rebuild;
    }
    // The release that libtorch's package requires suits libtorch, but need not suit any other importer.
    let reinstall = reinstall(program, &library.name).filter(|_| process.in_libtorch()[user]);
    match (
        reinstall,
        better.filter(|_| process.platform.os.conventions().lookup == Lookup::Everywhere),
    ) {
        (Some(reinstall), None) => {
            Upgrade::Reinstall(require_newer_release(program, index, reinstall))
        }
        (_, Some(FoundCopy::Elsewhere(file))) => {
            Upgrade::Preload(file.clone(), process.shell_entries.is_some())
        }
        _ => Upgrade::Rebuild,
    }
}

/// Asks conda for a newer release if the loaded library is conda's own. Reinstalling the recorded release would bring
/// back the same outdated file.
fn require_newer_release(program: &Program, index: usize, mut reinstall: Reinstall) -> Reinstall {
    let library = &program.process.objects[index];
    if let Some(owner) = program
        .hints
        .conda_packages
        .get(&library.name)
        .filter(|_| program.folders.contains_key(library.folder()))
    {
        reinstall.packages = vec![format!("{}>{}", owner.name, owner.version)];
    }
    reinstall
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;

    fn messages(facts: &Facts) -> Vec<String> {
        let mut problems = Problems::default();
        check(facts, &mut problems);
        problems
            .0
            .iter()
            .map(|(_, problem)| problem.message.clone())
            .collect()
    }

    fn lack(facts: &mut Facts, object: usize, name: &str, provider: Option<usize>) {
        let error = BindError::Symbols {
            names: vec![name.to_owned()],
            provider,
        };
        facts.program_mut().process.unbound.push(Unbound {
            object,
            error,
            suspect: None,
        });
    }

    #[test]
    fn a_library_is_blamed_once() {
        let mut facts = cuda_program();
        lack(&mut facts, 0, "first", Some(1));
        lack(&mut facts, 2, "second", Some(1));
        assert_eq!(
            messages(&facts),
            ["libtorch_cpu.so lacks first, which app needs"]
        );
    }

    #[test]
    fn a_missing_library_may_define_anything() {
        let mut facts = cuda_program();
        (0..MOST_REPORTED + 1).for_each(|_| lack(&mut facts, 0, "absent", None));
        assert_eq!(messages(&facts).len(), MOST_REPORTED);
        facts.miss(0, "libgone.so");
        assert!(messages(&facts).is_empty());
    }

    #[test]
    fn a_host_program_may_define_all_but_libtorchs_symbols() {
        let mut facts = cuda_program();
        facts.program_mut().process.objects[0].kind = Kind::Library;
        let mut verdict = |names: &[&str]| {
            let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
            undefined(facts.program_mut(), 0, &names, None).map(|problem| problem.host_may_define)
        };
        assert_eq!(verdict(&["PyErr_Clear"]), None);
        assert_eq!(verdict(&["plugin_api"]), Some(true));
        assert_eq!(verdict(&["plugin_api", "_ZN2at4onesEv"]), Some(false));
    }
}
