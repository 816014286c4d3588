//! Rules that the loaded CUDA libraries are the right ones.

use torch_link_guard_loader::process::{Failure, Object, Process, Timing};
use torch_link_guard_loader::version::Version;

use super::messages::{
    CudnnMixed, CudnnUnsuitable, RuntimeOlder, StubDriver, UnlistedPartMissing, WrongRelease,
};
use crate::catalog;
use crate::catalog::ProcessExt;
use crate::facts::{Facts, Program};
use crate::remedy::reinstall::reinstall;
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, driver_is_real(facts));
    match cudnn_is_one_release(facts) {
        Some(problem) => problems.add(Scope::Process, [problem]),
        None => problems.add(Scope::Process, cudnn_suits_libtorch(facts)),
    }
    problems.add(Scope::Process, runtime_is_new_enough(facts));
    problems.add(Scope::Process, unlisted_parts_are_found(facts));
    problems.add(Scope::Shell, shell_brings_no_stub(facts));
}

fn driver_is_real(facts: &Facts) -> Option<StubDriver> {
    let program = facts.examined_program()?;
    Some(stub(facts, &program.process, program.nvidia.stub_driver?))
}

fn shell_brings_no_stub(facts: &Facts) -> Option<StubDriver> {
    let program = facts
        .examined_program()
        .filter(|program| program.nvidia.stub_driver.is_none())?;
    let in_shell = program.in_shell.as_ref()?;
    Some(stub(facts, &in_shell.process, in_shell.stub_driver?))
}

fn cudnn_is_one_release(facts: &Facts) -> Option<CudnnMixed> {
    let program = facts.examined_program()?;
    let (first, rest) = program.nvidia.cudnn_parts.split_first()?;
    let second = rest
        .iter()
        .find(|(_, release)| release.numbers() != first.1.numbers())?;
    let objects = &program.process.objects;
    let describe = |(index, release): &(usize, Version)| {
        (
            Provenance::of(&program.process, &objects[*index]),
            release.clone(),
        )
    };
    let to_replace = if objects[first.0].found_by.is_environment() {
        first.0
    } else {
        second.0
    };
    Some(CudnnMixed {
        first: describe(first),
        second: describe(second),
        to_replace: wrong_release(program, &objects[to_replace]),
    })
}

/// Applies PyTorch's own rule: cuDNN must have the same major version, and the same or a later minor version.
fn cudnn_suits_libtorch(facts: &Facts) -> Option<CudnnUnsuitable> {
    let program = facts.examined_program()?;
    let (loaded, wanted) = (
        facts.cudnn()?.version.clone()?,
        program.nvidia.built_against.cudnn.clone()?,
    );
    let cudnn = program.process.copy_used_by_libtorch("cudnn")?;
    (loaded.major() != wanted.major() || loaded.series() < wanted.series()).then(|| {
        CudnnUnsuitable {
            cudnn: wrong_release(program, cudnn),
            loaded,
            wanted,
        }
    })
}

fn runtime_is_new_enough(facts: &Facts) -> Option<RuntimeOlder> {
    let program = facts.examined_program()?;
    let (loaded, wanted) = (
        facts.cuda()?.version.clone()?,
        program.nvidia.built_against.cuda.clone()?,
    );
    let runtime = program.process.copy_used_by_libtorch("cudart")?;
    (loaded.series() < wanted.series()).then(|| RuntimeOlder {
        runtime: wrong_release(program, runtime),
        loaded,
        wanted,
    })
}

/// Reports the missing libraries that the GPU stack may open at run time, and that the guard's tables do not list. Any
/// other optional library counts as missing only if it is its opener's last resort.
fn unlisted_parts_are_found(facts: &Facts) -> Vec<UnlistedPartMissing> {
    let Some(program @ Program { process, .. }) = facts.examined_program() else {
        return Vec::new();
    };
    let is_unlisted = |failure: &&Failure| {
        let opener = &process.objects[failure.requester];
        failure.timing == Timing::Optional
            && catalog::is_gpu_stack(&opener.stem)
            && !catalog::is_listed_companion(&failure.stem)
            && opener
                .links
                .iter()
                .any(|link| link.opened && link.name == failure.name)
    };
    let describe = |failure: &Failure| {
        let opener = &process.objects[failure.requester];
        UnlistedPartMissing {
            name: failure.name.to_string_lossy().into_owned(),
            opener: Provenance::of(process, opener),
            reinstall: reinstall(program, &opener.name),
        }
    };
    process
        .failures
        .iter()
        .filter(is_unlisted)
        .map(describe)
        .collect()
}

fn stub(facts: &Facts, process: &Process, index: usize) -> StubDriver {
    let stub = Provenance::of(process, &process.objects[index]);
    StubDriver {
        is_local_to_build_machine: facts.linked().is_some() && !stub.found_by.is_built_in(),
        stub,
    }
}

fn wrong_release(program: &Program, library: &Object) -> WrongRelease {
    WrongRelease {
        library: Provenance::of(&program.process, library),
        reinstall: reinstall(program, &library.name),
    }
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::process::FoundBy;

    use super::*;
    use crate::checks::fixture::*;
    use crate::install::nvidia::Loaded;

    fn loaded(release: &str) -> Option<Loaded> {
        Some(Loaded {
            path: "/cuda".into(),
            version: Some(version(release)),
        })
    }

    #[test]
    fn cudnn_may_be_newer_within_its_major_version() {
        for (release, suits) in [
            ("9.20.0", true),
            ("9.26.1", true),
            ("9.19.9", false),
            ("10.0.0", false),
        ] {
            let mut facts = cuda_program();
            facts.load(2, "/cuda/libcudnn.so.9", FoundBy::Rpath);
            facts.program_mut().nvidia.built_against.cudnn = Some(version("9.20.1"));
            facts.program_mut().nvidia.cudnn = loaded(release);
            assert_eq!(cudnn_suits_libtorch(&facts).is_none(), suits, "{release}");
        }
    }

    #[test]
    fn only_an_older_runtime_is_reported() {
        for (release, is_older) in [("13.0.88", true), ("13.2", false), ("13.10", false)] {
            let mut facts = cuda_program();
            facts.load(2, "/cuda/libcudart.so.13", FoundBy::Rpath);
            facts.program_mut().nvidia.built_against.cuda = Some(version("13.2"));
            facts.program_mut().nvidia.cuda = loaded(release);
            assert_eq!(
                runtime_is_new_enough(&facts).is_some(),
                is_older,
                "{release}"
            );
        }
    }

    #[test]
    fn the_cudnn_from_the_environment_is_the_one_to_replace() {
        let mut facts = cuda_program();
        let main = facts.load(2, "/other/libcudnn.so.9", FoundBy::LibraryPath);
        let part = facts.load(main, "/cuda/libcudnn_ops.so.9", FoundBy::Rpath);
        facts.program_mut().nvidia.cudnn_parts =
            vec![(main, version("9.1.0")), (part, version("9.1.0"))];
        assert!(cudnn_is_one_release(&facts).is_none());
        facts.program_mut().nvidia.cudnn_parts[1].1 = version("9.1.1");
        assert!(
            cudnn_is_one_release(&facts)
                .unwrap()
                .to_replace
                .library
                .path
                .starts_with("/other")
        );
    }

    #[test]
    fn a_stub_affects_other_machines_only_through_the_rpath() {
        for (found_by, is_local_to_build_machine) in
            [(FoundBy::Cache, true), (FoundBy::Rpath, false)]
        {
            let mut facts = cuda_install();
            facts.program_mut().nvidia.stub_driver =
                Some(facts.load(2, "/stubs/libcuda.so.1", found_by));
            assert_eq!(
                driver_is_real(&facts).unwrap().is_local_to_build_machine,
                is_local_to_build_machine
            );
        }
    }
}
