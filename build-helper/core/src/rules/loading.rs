//! Can every library be found and used, and could the load be followed at all?

use std::path::PathBuf;

use super::reinstall::reinstall;
use crate::code::Code;
use crate::facts::{Facts, Program};
use crate::problem::evidence::Chain;
use crate::problem::loading::{
    ByHand, DriverLibraryMissing, FileUnreadable, InstallTangled, LibraryInvalid, LibraryMissing,
    Needed, NoSystemLibraries, OtherReleaseInstalled, Remedy, Searched, UnknownLoader,
    WorkLimitReached,
};
use crate::problem::{Problems, Scope};
use crate::process::{BlindSpot, Cause, Failure, FoundBy, Process, Step, Timing};
use crate::{catalog, paths};

const MOST_REPORTED: usize = 40;

pub(super) fn check(facts: &Facts, problems: &mut Problems) {
    check_coverage(facts, problems);
    let Some(program) = facts.examined_program() else {
        return;
    };
    for group in by_cause(&program.process) {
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
                    reinstall: reinstall(program, &failure.stem).filter(|_| is_in_install),
                };
                problems.add(Scope::Process, [problem]);
            }
            Cause::Missing { .. } if catalog::is_driver(&failure.stem) => {
                problems.add(Scope::Process, [DriverLibraryMissing(needed)])
            }
            Cause::Missing { searched } => {
                let missing = missing(facts, program, failure, needed, searched);
                problems.add(Scope::Process, other_release(program, &missing));
                problems.add(Scope::Process, [missing]);
            }
        }
    }
}

/// What was not verified is said, and never passed over.
fn check_coverage(facts: &Facts, problems: &mut Problems) {
    if let Some(unreadable) = &facts.unreadable {
        let reason = unreadable.reason.clone();
        match unreadable.path.clone() {
            Some(path) => problems.add(Scope::Process, [FileUnreadable { path, reason }]),
            None => problems.add(Scope::Process, [InstallTangled]),
        }
    }
    let Some(Program { process, .. }) = &facts.program else {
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
        (is_examined && process.is_cut_short).then_some(WorkLimitReached),
    );
}

/// The failures that matter. The libraries of one package that are missing together have one cause.
fn by_cause(process: &Process) -> Vec<Vec<&Failure>> {
    let matters = |failure: &&Failure| match failure.timing {
        Timing::Start => true,
        Timing::OnDemand => !catalog::is_driver(&failure.stem),
        Timing::Optional => false,
    };
    let package = |failure: &Failure| match failure.cause {
        Cause::Missing { .. } if catalog::is_torch(&failure.stem) => {
            Some((failure.timing, "torch"))
        }
        Cause::Missing { .. } => catalog::nvidia_component(&failure.stem)
            .map(|component| (failure.timing, component.wheel)),
        Cause::Invalid { .. } => None,
    };
    let mut groups: Vec<Vec<&Failure>> = Vec::new();
    for failure in process.failures.iter().filter(matters).take(MOST_REPORTED) {
        let own = package(failure);
        match groups
            .iter_mut()
            .find(|group| own.is_some() && package(group[0]) == own)
        {
            Some(group) => group.push(failure),
            None => groups.push(vec![failure]),
        }
    }
    groups
}

fn needed(facts: &Facts, process: &Process, group: &[&Failure]) -> Needed {
    let first = group[0];
    // A program may well check for a delay-loaded DLL before it calls it.
    let may_be_unused = process.platform.os.conventions().has_delay_loading
        && first.timing == Timing::OnDemand
        && !catalog::is_gpu_stack(&first.stem);
    let comes_with_machine = catalog::is_driver(&first.stem) && facts.linked.is_some();
    Needed {
        names: group
            .iter()
            .map(|failure| failure.name.to_string_lossy().into_owned())
            .collect(),
        stem: first.stem.clone(),
        by: Chain::to(process, first.requester),
        is_at_start: first.timing == Timing::Start,
        is_certain: !may_be_unused && !comes_with_machine,
    }
}

fn missing(
    facts: &Facts,
    program: &Program,
    failure: &Failure,
    needed: Needed,
    searched: &[Step],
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
    let candidates = facts.linked.iter().flat_map(|linked| &linked.also_searched);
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
        remedy: remedy(facts, program, failure),
        may_use_library_path: facts.linked.is_none(),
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

fn remedy(facts: &Facts, program: &Program, failure: &Failure) -> Remedy {
    let (process, stem) = (&program.process, failure.stem.as_str());
    let (requester, is_build) = (&process.objects[failure.requester], facts.linked.is_some());
    let has_packages = process.platform.os.conventions().package_prefix.is_some();
    if let Some(reinstall) = reinstall(program, stem) {
        Remedy::Reinstall(reinstall)
    } else if catalog::is_torch(stem) {
        match relative_rpath(process) {
            _ if catalog::is_torch(&requester.stem) => {
                Remedy::CompleteLibtorch(requester.folder().to_owned())
            }
            Some(folder) if !is_build => Remedy::ShipLibtorch(folder),
            _ => Remedy::CallGuard(by_hand(facts, process, failure)),
        }
    } else if catalog::nvidia_component(stem).is_some() {
        Remedy::InstallNvidia(relative_rpath(process).filter(|_| !is_build))
    } else if let Some(package) = catalog::distribution_package(stem).filter(|_| has_packages) {
        Remedy::InstallPackage(package)
    } else if catalog::msvc_runtime(stem).is_some() {
        Remedy::InstallRedistributable
    } else if is_build && failure.requester != 0 {
        Remedy::NameSearchFolder(by_hand(facts, process, failure))
    } else {
        Remedy::Install(by_hand(facts, process, failure))
    }
}

fn by_hand(facts: &Facts, process: &Process, failure: &Failure) -> ByHand {
    let Some(rpath) = &process.platform.os.conventions().rpath else {
        return ByHand::CopyBeside(process.program().file_name());
    };
    let requester = &process.objects[failure.requester];
    let linked = facts
        .linked
        .as_ref()
        .filter(|_| catalog::is_torch(&failure.stem));
    let folder: Option<PathBuf> = linked.map(|linked| linked.folder.clone());
    if folder.is_none() && failure.requester != 0 && requester.linkage.runpath.is_some() {
        return ByHand::RunpathOf(requester.file_name());
    }
    ByHand::Rpath {
        flag: rpath.flag,
        folder,
    }
}

/// The first folder that a relocatable program names relative to itself.
fn relative_rpath(process: &Process) -> Option<String> {
    let (program, style) = (
        process.program(),
        process.platform.os.conventions().rpath.as_ref()?,
    );
    program.linkage.search_path().iter().find_map(|entry| {
        let rest = entry.to_str()?.strip_prefix(style.origin_token)?;
        Some(format!(
            "{}{rest}",
            paths::folder_of(&program.file).display()
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Severity;
    use crate::platform::Os;
    use crate::rules::fixture::*;

    fn reported(facts: &Facts) -> Vec<(Code, Severity)> {
        let mut problems = Problems::default();
        check(facts, &mut problems);
        let advice = problems.0.iter().map(|(_, problem)| problem.advice());
        advice
            .map(|advice| (advice.code, advice.severity))
            .collect()
    }

    #[test]
    fn the_parts_of_one_package_are_one_problem() {
        let mut facts = cuda_program();
        for name in ["libcudnn_ops.so.9", "libcudnn_cnn.so.9"] {
            facts.miss(2, name).timing = Timing::OnDemand;
        }
        facts.miss(2, "libcuda.so.1").timing = Timing::OnDemand;
        facts.miss(1, "libmkl_avx2.so.2").timing = Timing::Optional;
        assert_eq!(
            reported(&facts),
            [(Code::CompanionMissing, Severity::Error)]
        );
    }

    #[test]
    fn a_missing_driver_fails_a_check_but_no_build() {
        for (mut facts, severity) in [
            (cuda_program(), Severity::Error),
            (cuda_install(), Severity::Warning),
        ] {
            facts.miss(2, "libcuda.so.1");
            assert_eq!(reported(&facts), [(Code::DriverMissing, severity)]);
        }
    }

    #[test]
    fn a_delay_loaded_dll_may_never_be_called() {
        let mut facts = cuda_program();
        facts.program().process.platform.os = Os::Windows;
        facts.miss(0, "plugin.dll").timing = Timing::OnDemand;
        assert_eq!(
            reported(&facts),
            [(Code::CompanionMissing, Severity::Warning)]
        );
    }

    #[test]
    fn the_remedy_depends_on_who_needs_what() {
        let remedy_for = |requester, name| {
            let mut facts = cuda_program();
            facts.program().process.objects[0].linkage.rpath = vec!["$ORIGIN/lib".into()];
            facts.program().process.objects[2].linkage.runpath = Some(Vec::new());
            let failure = facts.miss(requester, name).clone();
            remedy(&facts, facts.program.as_ref().unwrap(), &failure)
        };
        assert_eq!(
            remedy_for(1, "libc10.so"),
            Remedy::CompleteLibtorch(LIB.into())
        );
        assert_eq!(
            remedy_for(0, "libc10.so"),
            Remedy::ShipLibtorch("/bin/lib".into())
        );
        assert_eq!(
            remedy_for(1, "libcudart.so.13"),
            Remedy::InstallNvidia(Some("/bin/lib".into()))
        );
        assert_eq!(
            remedy_for(1, "libgomp.so.1"),
            Remedy::InstallPackage("libgomp1")
        );
        assert_eq!(
            remedy_for(2, "libown.so"),
            Remedy::Install(ByHand::RunpathOf("libtorch_cuda.so".into()))
        );
    }

    #[test]
    fn what_was_not_verified_is_said() {
        let mut facts = cuda_program();
        facts.program().process.is_cut_short = true;
        assert_eq!(reported(&facts), [(Code::FileUnverified, Severity::Error)]);
        facts.program().process.blind_spot = Some(BlindSpot::UnknownLoader("ld-musl".into()));
        assert_eq!(reported(&facts), [(Code::LoaderUnknown, Severity::Warning)]);
    }
}
