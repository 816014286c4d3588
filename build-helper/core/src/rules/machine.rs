//! Will the install run on the driver and GPUs that were named, or on this machine's?

use crate::catalog::{self, Backend};
use crate::facts::Facts;
use crate::problem::machine::{DriverUnfit, GpuFault, GpuUnfit, GpusHidden, NoDriver};
use crate::problem::{Problems, Scope};
use crate::version::{Capability, Version};

pub(super) fn check(facts: &Facts, problems: &mut Problems) {
    if facts
        .install
        .as_ref()
        .is_none_or(|install| install.libtorch.backend != Some(Backend::Cuda))
    {
        return;
    }
    let (named_driver, named_gpus) = (&facts.settings.driver, facts.settings.gpus.iter());
    problems.add(
        Scope::NamedMachine,
        named_driver
            .as_ref()
            .and_then(|driver| driver_fits(facts, driver)),
    );
    problems.add(
        Scope::NamedMachine,
        named_gpus.filter_map(|&gpu| gpu_fits(facts, gpu)),
    );

    let own_driver = facts
        .machine
        .as_ref()
        .and_then(|machine| machine.driver.as_ref());
    problems.add(Scope::ThisMachine, has_driver(facts));
    problems.add(
        Scope::ThisMachine,
        own_driver.and_then(|driver| driver_fits(facts, driver)),
    );
    problems.add(Scope::ThisMachine, a_gpu_is_visible(facts));
    problems.add(Scope::ThisMachine, visible_gpus_fit(facts));
}

fn has_driver(facts: &Facts) -> Option<NoDriver> {
    let machine = facts
        .machine
        .as_ref()
        .filter(|machine| machine.driver.is_none())?;
    let has_library = facts.program.as_ref().is_some_and(|program| {
        program.process.with_stem("cuda").is_some() && program.nvidia.stub_driver.is_none()
    });
    Some(NoDriver {
        in_container: machine.in_container,
        complaint: machine.complaint.clone(),
        may_be_present: has_library && machine.complaint.is_none(),
    })
}

fn driver_fits(facts: &Facts, driver: &Version) -> Option<DriverUnfit> {
    let (Some(cuda), Some(minimum)) = (facts.cuda_version(), facts.minimum_driver()) else {
        return Some(DriverUnfit::Unchecked(driver.clone()));
    };
    driver.is_below(&minimum).then(|| DriverUnfit::TooOld {
        cuda: cuda.clone(),
        minimum,
        driver: driver.clone(),
    })
}

fn gpu_fits(facts: &Facts, gpu: Capability) -> Option<GpuUnfit> {
    let install = facts.install.as_ref()?;
    let reason = match &install.kernels {
        None => GpuFault::Unchecked,
        Some(kernels) if !kernels.run_on(gpu) => GpuFault::NoKernels {
            libtorch: install.libtorch.title(),
            kernels: kernels.names(),
        },
        Some(_) => {
            let cudnn = facts.cudnn()?.version.clone()?;
            let minimum =
                catalog::minimum_gpu_for_cudnn(&cudnn).filter(|&minimum| gpu < minimum)?;
            GpuFault::DroppedByCudnn { cudnn, minimum }
        }
    };
    Some(GpuUnfit {
        gpu,
        reason,
        name: None,
        another_fits: false,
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

fn visible_gpus_fit(facts: &Facts) -> Vec<GpuUnfit> {
    let visible = facts
        .machine
        .iter()
        .flat_map(|machine| &machine.gpus)
        .filter(|gpu| gpu.is_visible);
    let verdicts: Vec<Option<GpuUnfit>> = visible
        .map(|gpu| {
            Some(GpuUnfit {
                name: Some(gpu.name.clone()),
                ..gpu_fits(facts, gpu.capability?)?
            })
        })
        .collect();
    let another_fits = verdicts.iter().any(Option::is_none);
    verdicts
        .into_iter()
        .flatten()
        .map(|problem| GpuUnfit {
            another_fits,
            ..problem
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::nvidia::Loaded;
    use crate::machine::{Gpu, Machine};
    use crate::process::FoundBy;
    use crate::rules::fixture::*;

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
            driver_fits(&facts, &version("575.57")),
            Some(DriverUnfit::TooOld { .. })
        ));
        assert!(driver_fits(&facts, &version("580")).is_none());
        facts.install().libtorch.built_against.cuda = None;
        assert!(matches!(
            driver_fits(&facts, &version("580")),
            Some(DriverUnfit::Unchecked(_))
        ));
    }

    #[test]
    fn cudnn_can_drop_a_gpu_that_has_kernels() {
        let (mut facts, volta) = (cuda_install(), Capability::from_sm(70));
        facts.install().kernels.as_mut().unwrap().0[0].capability = volta;
        for (release, is_dropped) in [("9.10.2", false), ("9.11.0", true)] {
            facts.program().nvidia.cudnn = Some(Loaded {
                path: "/cuda".into(),
                version: Some(version(release)),
            });
            assert_eq!(gpu_fits(&facts, volta).is_some(), is_dropped);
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
