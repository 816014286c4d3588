//! Rules that libtorch runs on the driver and GPUs that the settings name, or on this machine's.

use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use super::detection::Driver;
use super::messages::{
    DriverIncompatible, DriverLibraryIncompatible, GpuFault, GpuIncompatible, GpusHidden, NoDriver,
    StaleKernelModule, Unreported,
};
use crate::catalog::Backend;
use crate::facts::Facts;
use crate::install::Kernels;
use crate::remedy::reinstall::replacement;
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    if facts.cuda_build().is_none() {
        return;
    }
    let (named_driver, named_gpus) = (facts.settings.driver.as_ref(), facts.settings.gpus.iter());
    problems.add(
        Scope::NamedMachine,
        named_driver.and_then(|driver| driver_fits(facts, driver)),
    );
    let named_driver = named_driver.map(|version| Driver {
        version,
        sees_gpu: false,
    });
    problems.add(
        Scope::NamedMachine,
        named_gpus.filter_map(|&gpu| gpu_fits(facts, gpu, named_driver)),
    );

    match module_is_current(facts) {
        Some(problem) => problems.add(Scope::ThisMachine, [problem]),
        None => problems.add(Scope::ThisMachine, has_driver(facts)),
    }
    problems.add(Scope::ThisMachine, library_suits_module(facts));
    problems.add(
        Scope::ThisMachine,
        local_driver(facts).and_then(|driver| driver_fits(facts, driver.version)),
    );
    problems.add(Scope::ThisMachine, machine_is_reported(facts));
    problems.add(Scope::ThisMachine, a_gpu_is_visible(facts));
    problems.add(Scope::ThisMachine, visible_gpus_fit(facts));
}

fn module_is_current(facts: &Facts) -> Option<StaleKernelModule> {
    let machine = facts
        .machine
        .as_ref()
        .filter(|machine| machine.has_stale_module())?;
    Some(StaleKernelModule {
        stderr: machine.stderr.clone()?,
    })
}

/// Returns the libcuda that the program would load in the current shell, and its release.
fn driver_library(facts: &Facts) -> Option<(Provenance, &Version)> {
    let program = facts.program()?;
    let (process, library) = match &program.in_shell {
        Some(in_shell) => (&in_shell.process, &in_shell.driver_library),
        None => (&program.process, &program.nvidia.driver_library),
    };
    let (index, release) = library.as_ref()?;
    Some((Provenance::of(process, &process.objects[*index]), release))
}

fn library_suits_module(facts: &Facts) -> Option<DriverLibraryIncompatible> {
    let (machine, (library, release)) = (facts.machine.as_ref()?, driver_library(facts)?);
    Some(DriverLibraryIncompatible {
        fault: machine.library_fault(release)?,
        module: machine.driver.clone()?,
        release: release.clone(),
        library,
    })
}

fn local_driver(facts: &Facts) -> Option<Driver<'_>> {
    let libcuda = driver_library(facts).map(|(_, release)| release);
    facts.machine.as_ref()?.driver_with(libcuda)
}

fn machine_is_reported(facts: &Facts) -> Vec<Unreported> {
    let Some(machine) = facts.machine.as_ref().filter(|own| !own.gpus.is_empty()) else {
        return Vec::new();
    };
    let unknown = machine
        .gpus
        .iter()
        .filter(|gpu| gpu.is_visible && gpu.capability.is_none());
    let gpu_problems = unknown.map(|gpu| Unreported::Capability(gpu.name.clone()));
    gpu_problems
        .chain(machine.driver.is_none().then_some(Unreported::Driver))
        .collect()
}

fn has_driver(facts: &Facts) -> Option<NoDriver> {
    let machine = facts
        .machine
        .as_ref()
        .filter(|machine| machine.driver.is_none() && machine.gpus.is_empty())?;
    let has_library = facts.program().is_some_and(|program| {
        program.process.with_stem("cuda").is_some() && program.nvidia.stub_driver.is_none()
    });
    Some(NoDriver {
        in_container: machine.in_container,
        stderr: machine.stderr.clone(),
        may_be_present: has_library && machine.stderr.is_none(),
    })
}

fn driver_fits(facts: &Facts, driver: &Version) -> Option<DriverIncompatible> {
    Some(DriverIncompatible {
        fault: facts.cuda_fitness()?.driver_fault(driver)?,
        replacement: replacement(facts, Some(Backend::Cuda)),
    })
}

fn gpu_fits(facts: &Facts, gpu: Capability, driver: Option<Driver>) -> Option<GpuIncompatible> {
    Some(GpuIncompatible {
        gpu,
        reason: facts.cuda_fitness()?.gpu_fault(gpu, driver)?,
        name: None,
        another_fits: false,
        is_order_unknown: false,
        replacement: replacement(facts, Some(Backend::Cuda)).filter(|own| {
            let kernels = Kernels::with_machine_code(&own.build.machine_code);
            kernels.for_gpu(gpu, own.build.cuda.as_ref()).is_some()
        }),
    })
}

fn a_gpu_is_visible(facts: &Facts) -> Option<GpusHidden> {
    let machine = facts.machine.as_ref()?;
    let are_hidden = !machine.gpus.is_empty() && machine.gpus.iter().all(|gpu| !gpu.is_visible);
    machine
        .visible_devices
        .clone()
        .filter(|_| are_hidden)
        .map(GpusHidden)
}

fn visible_gpus_fit(facts: &Facts) -> Vec<GpuIncompatible> {
    let Some(machine) = &facts.machine else {
        return Vec::new();
    };
    let driver = local_driver(facts);
    let visible = machine
        .gpus
        .iter()
        .filter(|gpu| gpu.is_visible || machine.is_order_unknown);
    let verdicts: Vec<Option<GpuIncompatible>> = visible
        .map(|gpu| {
            Some(GpuIncompatible {
                name: Some(gpu.name.clone()),
                ..gpu_fits(facts, gpu.capability?, driver)?
            })
        })
        .collect();
    let may_fit = |verdict: &Option<GpuIncompatible>| {
        verdict
            .as_ref()
            .is_none_or(|own| matches!(own.reason, GpuFault::Unchecked(_)))
    };
    let another_fits = verdicts.iter().any(may_fit);
    verdicts
        .into_iter()
        .flatten()
        .map(|problem| GpuIncompatible {
            another_fits,
            is_order_unknown: another_fits && machine.is_order_unknown,
            ..problem
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::process::FoundBy;

    use super::*;
    use crate::checks::fixture::*;
    use crate::checks::machine::detection::{Gpu, Machine};
    use crate::checks::machine::messages::DriverFault;
    use crate::install::nvidia::Loaded;

    fn with_gpus(gpus: &[(u32, bool)]) -> Facts {
        let gpu = |&(number, is_visible): &(u32, bool)| Gpu {
            name: "a GPU".into(),
            uuid: String::new(),
            capability: Some(Capability::from_sm(number)),
            is_visible,
        };
        let machine = Machine {
            gpus: gpus.iter().map(gpu).collect(),
            visible_devices: Some(String::new()),
            ..Machine::default()
        };
        Facts {
            machine: Some(machine),
            ..cuda_install()
        }
    }

    #[test]
    fn a_driver_is_old_new_enough_or_unchecked() {
        let mut facts = cuda_install();
        assert!(matches!(
            driver_fits(&facts, &version("575.57")).unwrap().fault,
            DriverFault::TooOld { .. }
        ));
        assert!(driver_fits(&facts, &version("580")).is_none());
        facts.install_mut().libtorch.built_against.cuda = None;
        assert!(matches!(
            driver_fits(&facts, &version("580")).unwrap().fault,
            DriverFault::Unchecked(_)
        ));
    }

    #[test]
    fn cudnn_can_drop_a_gpu_that_has_kernels() {
        let (mut facts, volta) = (cuda_install(), Capability::from_sm(70));
        facts.install_mut().kernels.as_mut().unwrap().0[0].capability = volta;
        for (release, is_dropped) in [("9.10.2", false), ("9.11.0", true)] {
            facts.program_mut().nvidia.cudnn = Some(Loaded {
                path: "/cuda".into(),
                version: Some(version(release)),
            });
            assert_eq!(gpu_fits(&facts, volta, None).is_some(), is_dropped);
        }
    }

    #[test]
    fn one_visible_gpu_that_fits_is_enough() {
        assert!(visible_gpus_fit(&with_gpus(&[(86, true), (70, true)]))[0].another_fits);
        assert!(!visible_gpus_fit(&with_gpus(&[(86, false), (70, true)]))[0].another_fits);
        assert!(a_gpu_is_visible(&with_gpus(&[(86, false)])).is_some());
        assert!(a_gpu_is_visible(&with_gpus(&[])).is_none());
    }

    #[test]
    fn a_driver_library_without_nvidia_smi_may_be_a_jetson() {
        let mut facts = with_gpus(&[]);
        assert!(!has_driver(&facts).unwrap().may_be_present);
        facts.load(2, "/usr/lib/libcuda.so.1", FoundBy::Cache);
        assert!(has_driver(&facts).unwrap().may_be_present);
    }
}
