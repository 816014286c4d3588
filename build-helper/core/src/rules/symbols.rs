//! Does every import find its symbol, in the version that it needs?

use super::reinstall::reinstall;
use crate::binary::Kind;
use crate::catalog;
use crate::facts::{Facts, Program};
use crate::problem::evidence::{Chain, Provenance};
use crate::problem::symbols::{
    Culprit, SymbolsMissing, SymbolsUndefined, TablesDamaged, VersionsMissing,
};
use crate::problem::{Problems, Scope};
use crate::process::{Gap, Timing, Unbound};

/// Of errors, and again of warnings.
const MOST_REPORTED: usize = 20;

pub(super) fn check(facts: &Facts, problems: &mut Problems) {
    let Some(program) = facts.examined_program() else {
        return;
    };
    let (process, mut errors, mut warnings) = (&program.process, 0, 0);
    for &Unbound { object, ref gap } in once_per_culprit(program) {
        if errors == MOST_REPORTED {
            break;
        }
        let user = || Chain::to(process, object);
        match gap {
            Gap::Symbols {
                names,
                provider: None,
            } => {
                let Some(problem) = undefined(program, object, names) else {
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
            &Gap::Symbols {
                ref names,
                provider: Some(provider),
            } => {
                let problem = SymbolsMissing {
                    culprit: culprit(program, provider),
                    user: user(),
                    names: names.clone(),
                };
                problems.add(Scope::Process, [problem]);
            }
            Gap::Versions { names, provider } => {
                let problem = VersionsMissing {
                    culprit: culprit(program, *provider),
                    user: user(),
                    versions: names.clone(),
                };
                problems.add(Scope::Process, [problem]);
            }
            Gap::Unreadable(reason) => {
                let library = &process.objects[object];
                let problem = TablesDamaged {
                    library: user(),
                    path: library.path.clone(),
                    reason: reason.clone(),
                    reinstall: reinstall(program, &library.stem),
                };
                problems.add(Scope::Process, [problem]);
            }
        }
        errors += 1;
    }
}

/// A library is blamed once. While any library is missing, nothing is known about symbols that
/// none defines, since that one may.
fn once_per_culprit(program: &Program) -> impl Iterator<Item = &Unbound> {
    let mut failures = program.process.failures.iter();
    let is_whole = failures
        .all(|failure| failure.timing == Timing::Optional || catalog::is_driver(&failure.stem));
    let mut blamed = std::collections::HashSet::new();
    program
        .process
        .unbound
        .iter()
        .filter(move |unbound| match unbound.gap {
            Gap::Symbols { provider: None, .. } => is_whole,
            Gap::Symbols {
                provider: Some(library),
                ..
            }
            | Gap::Versions {
                provider: library, ..
            } => blamed.insert(library),
            Gap::Unreadable(_) => blamed.insert(unbound.object),
        })
}

fn undefined(program: &Program, user: usize, names: &[String]) -> Option<SymbolsUndefined> {
    let process = &program.process;
    // A library under inspection runs inside some host, which may define what is missing here.
    let has_host = process.program().kind == Kind::Library;
    let mut names: Vec<String> = names
        .iter()
        .filter(|name| !(has_host && catalog::is_host_symbol(name)))
        .cloned()
        .collect();
    names.sort_by_key(|name| !catalog::is_torch_symbol(name));
    let is_torch = catalog::is_torch_symbol(names.first()?);
    let mut direct = process.objects[user]
        .links
        .iter()
        .filter_map(|link| link.resolution.loaded());
    let from_environment = direct.find(|&index| process.objects[index].found_by.is_environment());
    let libtorch = || process.index_of(&process.libtorch().filter(|_| is_torch)?.stem);
    Some(SymbolsUndefined {
        suspect: from_environment
            .or_else(libtorch)
            .map(|index| culprit(program, index)),
        user: Chain::to(process, user),
        names,
        host_may_define: has_host && !is_torch,
    })
}

fn culprit(program: &Program, index: usize) -> Culprit {
    let (process, library) = (&program.process, &program.process.objects[index]);
    Culprit {
        library: Provenance::of(process, library),
        stem: library.stem.clone(),
        hides_another: program.copies.hiding_another.contains(&index),
        is_needed_by_libtorch: process
            .ancestry(index)
            .any(|object| catalog::is_torch(&object.stem)),
        // The same libtorch again would lack the same symbols.
        reinstall: reinstall(program, &library.stem).filter(|_| !catalog::is_torch(&library.stem)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixture::*;

    fn messages(facts: &Facts) -> Vec<String> {
        let mut problems = Problems::default();
        check(facts, &mut problems);
        problems
            .0
            .iter()
            .map(|(_, problem)| problem.to_string())
            .collect()
    }

    fn lack(facts: &mut Facts, object: usize, name: &str, provider: Option<usize>) {
        let gap = Gap::Symbols {
            names: vec![name.to_owned()],
            provider,
        };
        facts
            .program()
            .process
            .unbound
            .push(Unbound { object, gap });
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
        facts.program().process.objects[0].kind = Kind::Library;
        let mut verdict = |names: &[&str]| {
            let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
            undefined(facts.program(), 0, &names).map(|problem| problem.host_may_define)
        };
        assert_eq!(verdict(&["PyErr_Clear"]), None);
        assert_eq!(verdict(&["plugin_api"]), Some(true));
        assert_eq!(verdict(&["plugin_api", "_ZN2at4onesEv"]), Some(false));
    }
}
