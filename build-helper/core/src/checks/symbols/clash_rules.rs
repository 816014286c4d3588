//! Rules that each call reaches the definition that it is meant for, and that no library is loaded twice.

use torch_link_guard_loader::os::Lookup;
use torch_link_guard_loader::process::{FoundBy, Object};

use super::clash_messages::{ClashFix, LoadedTwice, SymbolClash, TwoLibtorchs, TwoOpenMpRuntimes};
use crate::catalog;
use crate::catalog::ProcessExt;
use crate::checks::symbols::clash_facts::Clash;
use crate::facts::{Facts, Program};
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};

const MOST_USERS: usize = 10;

pub fn check(facts: &Facts, problems: &mut Problems) {
    let Some(program) = facts.examined_program() else {
        return;
    };
    // Every other clash would follow from this one.
    if let Some((first, second)) = program.two_libtorchs {
        let copies = [first, second]
            .map(|index| Provenance::of(&program.process, &program.process.objects[index]));
        return problems.add(Scope::Process, [TwoLibtorchs(copies)]);
    }
    problems.add(Scope::Process, calls_stay_on_their_side(program));
    problems.add(Scope::Process, has_one_openmp_runtime(program));
    problems.add(Scope::Process, operators_are_loaded_once(program));
}

fn calls_stay_on_their_side(program: &Program) -> Vec<SymbolClash> {
    let objects = &program.process.objects;
    let problem = |clash: &Clash| SymbolClash {
        winner: objects[clash.winner].path.clone(),
        loser: objects[clash.loser].path.clone(),
        caller: objects[clash.caller].file_name(),
        names: clash.names.clone(),
        fix_kind: fix_kind(program, clash),
    };
    program.clashes.iter().map(problem).collect()
}

fn fix_kind(program: &Program, clash: &Clash) -> ClashFix {
    let (process, winner) = (&program.process, &program.process.objects[clash.winner]);
    if winner.found_by == FoundBy::Preload {
        ClashFix::StopPreloading(Provenance::of(process, winner))
    } else if clash.winner == 0 {
        ClashFix::HideInProgram
    } else if clash.is_mutual {
        let own = if clash.libtorch_loses {
            clash.winner
        } else {
            clash.loser
        };
        ClashFix::Isolate {
            library: process.objects[own].file_name(),
        }
    } else {
        ClashFix::LinkLoserFirst
    }
}

/// Reports a second OpenMP runtime. It is harmless on a system where every lookup searches all libraries, because only
/// the first runtime is ever called.
fn has_one_openmp_runtime(program: &Program) -> Option<TwoOpenMpRuntimes> {
    let process = &program.process;
    let conventions = process.platform.os.conventions();
    let mut runtimes: Vec<usize> = process
        .indexed_libraries()
        .filter(|(_, library)| catalog::is_llvm_openmp(&library.stem))
        .map(|(index, _)| index)
        .collect();
    if conventions.lookup == Lookup::Everywhere || runtimes.len() < 2 {
        return None;
    }
    let is_inside = process.in_libtorch();
    runtimes.sort_by_key(|&index| !is_inside[index]);
    let name_in = |user: &Object| {
        let link = user
            .links
            .iter()
            .find(|link| link.resolution.loaded() == Some(runtimes[1]))?;
        conventions
            .rpath
            .as_ref()
            .map(|_| (user.file.clone(), link.name.clone()))
    };
    Some(TwoOpenMpRuntimes {
        kept: Provenance::of(process, &process.objects[runtimes[0]]),
        other: Provenance::of(process, &process.objects[runtimes[1]]),
        users: process
            .objects
            .iter()
            .filter_map(name_in)
            .take(MOST_USERS)
            .collect(),
    })
}

fn operators_are_loaded_once(program: &Program) -> Option<LoadedTwice> {
    let (process, (first, second)) = (&program.process, program.duplicate_operator_libraries?);
    Some(LoadedTwice {
        first: Provenance::of(process, &process.objects[first]),
        second: Provenance::of(process, &process.objects[second]),
    })
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::platform::Os;

    use super::*;
    use crate::checks::fixture::*;

    #[test]
    fn a_second_openmp_runtime_matters_only_where_imports_name_their_library() {
        let mut facts = cpu_program();
        facts.load(0, "/brew/libomp.dylib", FoundBy::Path);
        facts.load(1, "/torch/lib/libomp.dylib", FoundBy::Rpath);
        assert!(has_one_openmp_runtime(facts.program_mut()).is_none());
        facts.program_mut().process.platform.os = Os::Macos;
        assert!(
            has_one_openmp_runtime(facts.program_mut())
                .unwrap()
                .kept
                .path
                .starts_with(LIB)
        );
    }
}
