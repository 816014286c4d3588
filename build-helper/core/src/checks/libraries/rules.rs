//! Rules that every library can be found and read, and that the whole load could be simulated.

use torch_link_guard_loader::binary::Kind;
use torch_link_guard_loader::process::{
    BlindSpot, Cause, Defect, Failure, FoundBy, Process, Step, Timing,
};

use super::messages::{
    DriverLibraryMissing, FileUnreadable, InstallTooComplex, LibraryInvalid, NeededLibraries,
    NoSystemLibraries, UnknownLoader, WorkLimitReached,
};
use super::missing_messages::{LibraryMissing, OtherReleaseInstalled, Remedy, Searched};
use crate::catalog;
use crate::catalog::ProcessExt;
use crate::checks::extensions::rules::is_for_other_libtorch;
use crate::facts::{Facts, Load, Program};
use crate::remedy::missing_library::{loaded_later, remedy};
use crate::remedy::reinstall::reinstall;
use crate::report::code::Code;
use crate::report::evidence::Chain;
use crate::report::problem::{Problems, Scope};

const MOST_REPORTED: usize = 40;

pub fn check(facts: &Facts, problems: &mut Problems) {
    check_coverage(facts, problems);
    let Some(program) = facts.examined_program() else {
        return;
    };
    for (group, remedy) in group_by_cause(facts, program) {
        let (failure, needed) = (group[0], needed(facts, &program.process, &group));
        match &failure.cause {
            Cause::Invalid { path, file, reason } => {
                let site = program
                    .process
                    .libtorch()
                    .map(|library| library.folder().ancestors().take(3).last());
                let is_in_install = site.flatten().is_some_and(|site| file.starts_with(site));
                let problem = LibraryInvalid {
                    needed,
                    path: path.clone(),
                    reason: reason.clone(),
                    platform: program.process.platform,
                    reinstall: reinstall(program, &failure.name).filter(|_| is_in_install),
                };
                problems.add(Scope::Process, [problem]);
            }
            Cause::Missing { .. } if catalog::is_driver(&failure.stem) => {
                problems.add(Scope::Process, [DriverLibraryMissing(needed)])
            }
            Cause::Missing { searched } => {
                let missing = missing(facts, program, failure, needed, searched, remedy);
                problems.add(Scope::Process, other_release(program, &missing));
                problems.add(Scope::Process, [missing]);
            }
        }
    }
}

/// Reports every part of the load that could not be verified.
fn check_coverage(facts: &Facts, problems: &mut Problems) {
    if let Load::Failed(unreadable) = &facts.load {
        let reason = unreadable.reason.clone();
        match unreadable.path.clone() {
            Some(path) => problems.add(Scope::Process, [FileUnreadable { path, reason }]),
            None => problems.add(Scope::Process, [InstallTooComplex]),
        }
    }
    let Some(Program { process, .. }) = facts.program() else {
        return;
    };
    let is_examined = facts.examined_program().is_some();
    match &process.blind_spot {
        Some(BlindSpot::UnknownLoader(loader)) => {
            problems.add(Scope::Process, [UnknownLoader(loader.clone())])
        }
        Some(BlindSpot::NoSystemLibraries) if is_examined => {
            problems.add(Scope::Process, [NoSystemLibraries(process.platform)])
        }
        _ => {}
    }
    problems.add(
        Scope::Process,
        (is_examined && process.is_over_budget).then_some(WorkLimitReached),
    );
}

/// Groups the load failures that matter. Libraries of one software stack share a group if one fix restores them all.
fn group_by_cause<'a>(facts: &Facts, program: &'a Program) -> Vec<(Vec<&'a Failure>, Remedy)> {
    let matters = |failure: &&Failure| match failure.timing {
        Timing::Start => true,
        Timing::Constructor | Timing::OnDemand => !catalog::is_driver(&failure.stem),
        Timing::Optional => catalog::alternatives_to_last_resort(&failure.stem).is_some(),
    };
    let stack = |failure: &Failure| match &failure.cause {
        Cause::Invalid { reason, .. } => (*reason == Defect::NoAddressSpace).then_some("all"),
        _ if program.nvidia.other_releases.contains_key(&failure.stem) => None,
        _ if catalog::is_torch(&failure.stem) => Some("torch"),
        _ if catalog::nvidia_component(&failure.stem).is_some() => Some("nvidia"),
        _ => catalog::alternatives_to_last_resort(&failure.stem).map(|_| "mkl"),
    };
    let mut groups: Vec<(Vec<&Failure>, Remedy)> = Vec::new();
    for failure in program
        .process
        .failures
        .iter()
        .filter(matters)
        .filter(|failure| !is_for_other_libtorch(facts, failure.requester))
        .take(MOST_REPORTED)
    {
        let (own_stack, own_remedy) = (stack(failure), remedy(facts, program, failure));
        let mut related = groups
            .iter_mut()
            .filter(|(group, _)| own_stack.is_some() && stack(group[0]) == own_stack);
        match related.find_map(|(group, remedy)| {
            (own_stack == Some("all") || remedy.absorb(&own_remedy)).then_some(group)
        }) {
            Some(group) => group.extend(
                group
                    .iter()
                    .all(|known| known.name != failure.name)
                    .then_some(failure),
            ),
            None => groups.push((vec![failure], own_remedy)),
        }
    }
    groups
}

fn needed(facts: &Facts, process: &Process, group: &[&Failure]) -> NeededLibraries {
    let first = group[0];
    NeededLibraries {
        names: group
            .iter()
            .map(|failure| failure.name.to_string_lossy().into_owned())
            .collect(),
        stem: first.stem.clone(),
        by: Chain::to(process, first.requester),
        is_at_start: first.timing.is_before_main(),
        is_certain: group
            .iter()
            .any(|failure| is_fatal(facts, process, failure)),
    }
}

fn is_fatal(facts: &Facts, process: &Process, failure: &Failure) -> bool {
    // A program may well check for a delay-loaded DLL before it calls it.
    let may_be_unused = process.platform.os.conventions().has_delay_loading
        && failure.timing == Timing::OnDemand
        && !catalog::is_gpu_stack(&failure.stem);
    let comes_with_machine = catalog::is_driver(&failure.stem) && facts.linked().is_some();
    let host_may_have_it =
        process.program().kind == Kind::Library && loaded_later(process, failure).is_some();
    // MKL picks its kernels by the CPU.
    let choices = catalog::alternatives_to_last_resort(&failure.stem).unwrap_or_default();
    let has_alternative = choices.iter().any(|stem| process.with_stem(stem).is_some());
    let is_unused_by_default =
        failure.timing == Timing::OnDemand && catalog::is_unused_by_default(&failure.stem);
    !is_unused_by_default
        && !may_be_unused
        && !comes_with_machine
        && !host_may_have_it
        && !has_alternative
}

fn missing(
    facts: &Facts,
    program: &Program,
    failure: &Failure,
    needed: NeededLibraries,
    searched: &[Step],
    remedy: Remedy,
) -> LibraryMissing {
    let describe = |step: &Step| Searched {
        rule: step.found_by,
        owner: step
            .owner
            .map(|owner| program.process.objects[owner].file_name()),
        folders: step.folders.clone(),
    };
    let tried = searched
        .iter()
        .filter(|step| !step.folders.is_empty() || step.found_by == FoundBy::Cache);
    let candidates = facts
        .linked()
        .into_iter()
        .flat_map(|linked| &linked.also_searched);
    let mut also_searched: Vec<String> = candidates
        .map(|candidate| candidate.source.clone())
        .collect();
    also_searched.dedup();
    let code = if catalog::is_cudnn(&failure.stem) {
        Code::CudnnVersionMismatch
    } else {
        Code::CudaVersionMismatch
    };
    LibraryMissing {
        needed,
        os: program.process.platform.os,
        searched: tried.map(describe).collect(),
        also_searched,
        remedy,
        starts_in_this_shell: program.process.shell_entries.is_some(),
        may_use_library_path: facts.linked().is_none(),
        other_release: program
            .nvidia
            .other_releases
            .contains_key(&failure.stem)
            .then_some(code),
    }
}

fn other_release(program: &Program, missing: &LibraryMissing) -> Option<OtherReleaseInstalled> {
    Some(OtherReleaseInstalled {
        code: missing.other_release?,
        other: program
            .nvidia
            .other_releases
            .get(&missing.needed.stem)?
            .clone(),
        missing: missing.clone(),
    })
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::platform::Os;

    use super::*;
    use crate::checks::fixture::*;
    use crate::report::problem::Impact;

    fn reported(facts: &Facts) -> Vec<(Code, Impact)> {
        let mut problems = Problems::default();
        check(facts, &mut problems);
        let advice = problems.0.iter().map(|(_, problem)| &problem.advice);
        advice.map(|advice| (advice.code, advice.impact)).collect()
    }

    #[test]
    fn the_parts_of_one_package_are_one_problem() {
        let mut facts = cuda_program();
        for name in ["libcudnn_ops.so.9", "libcudnn_cnn.so.9"] {
            facts.miss(2, name).timing = Timing::OnDemand;
        }
        facts.miss(2, "libcuda.so.1").timing = Timing::OnDemand;
        facts.miss(1, "libmkl_avx2.so.2").timing = Timing::Optional;
        assert_eq!(reported(&facts), [(Code::CompanionMissing, Impact::Fault)]);
    }

    #[test]
    fn a_missing_driver_fails_a_check_but_no_build() {
        for (mut facts, impact) in [
            (cuda_program(), Impact::Fault),
            (cuda_install(), Impact::Risk),
        ] {
            facts.miss(2, "libcuda.so.1");
            assert_eq!(reported(&facts), [(Code::DriverMissing, impact)]);
        }
    }

    #[test]
    fn a_delay_loaded_dll_may_never_be_called() {
        let mut facts = cuda_program();
        facts.program_mut().process.platform.os = Os::Windows;
        facts.miss(0, "plugin.dll").timing = Timing::OnDemand;
        assert_eq!(reported(&facts), [(Code::CompanionMissing, Impact::Risk)]);
    }

    #[test]
    fn an_incomplete_verification_is_reported() {
        let mut facts = cuda_program();
        facts.program_mut().process.is_over_budget = true;
        assert_eq!(reported(&facts), [(Code::FileUnverified, Impact::Fault)]);
        facts.program_mut().process.blind_spot = Some(BlindSpot::UnknownLoader("ld-musl".into()));
        assert_eq!(reported(&facts), [(Code::LoaderUnknown, Impact::Risk)]);
    }
}
