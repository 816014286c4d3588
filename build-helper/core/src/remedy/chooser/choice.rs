//! Finds the best published build of a release, and the newest release that has a suitable build.

use torch_link_guard_loader::version::Version;

use super::conditions::Conditions;
use super::incompatibility::{Incompatibility, MachineUnverified};
use crate::catalog;
use crate::catalog::{Build, OsExt};
use crate::checks::machine::detection::Driver;
use crate::checks::machine::messages::GpuFault;
use crate::checks::toolchain::facts::Levels;
use crate::remedy::fitness::{CudaBuild, compiler_fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Cuda,
    /// A build without CUDA. On macOS it includes the GPU code.
    Plain,
}

/// Returns the C++ standard and compiler versions that a release's headers require.
pub(crate) fn demands_of(libtorch: &Version) -> Levels {
    let (language, gcc, clang) = catalog::minimum_compilers(libtorch);
    Levels {
        language: Some(language),
        gcc: Some(gcc),
        clang: Some(clang),
    }
}

/// Lists every incompatibility between a CUDA build and the GPUs and driver, and what could not be checked.
fn findings(build: &CudaBuild, conditions: &Conditions) -> Vec<Incompatibility> {
    let driver = conditions.driver.as_ref().map(|version| Driver {
        version,
        sees_gpu: conditions.driver_sees_gpus,
    });
    let gpus = conditions.gpus.iter();
    let gpu_faults =
        gpus.filter_map(|&gpu| Some(Incompatibility::Gpu(gpu, build.gpu_fault(gpu, driver)?)));
    let driver_fault = driver.and_then(|driver| build.driver_fault(driver.version));
    gpu_faults
        .chain(driver_fault.map(Incompatibility::Driver))
        .collect()
}

/// Returns the most serious known reason why a CUDA build cannot run on the GPUs with the driver.
pub fn judge(build: &CudaBuild, conditions: &Conditions) -> Option<Incompatibility> {
    let findings = findings(build, conditions).into_iter();
    findings
        .filter(|finding| !finding.is_doubt())
        .min_by_key(Incompatibility::closeness)
}

/// Lists what could not be checked about running a CUDA build on the GPUs with the driver.
pub fn doubts(build: &CudaBuild, conditions: &Conditions) -> Vec<MachineUnverified> {
    let findings = findings(build, conditions).into_iter();
    findings
        .filter(Incompatibility::is_doubt)
        .map(MachineUnverified)
        .collect()
}

fn incompatibility(build: &Build, conditions: &Conditions) -> Option<Incompatibility> {
    let os = conditions.target.platform.os;
    let machine_fault = CudaBuild::published(build, os.torch().nvidia)
        .and_then(|published| judge(&published, conditions));
    let system_fault = || {
        let (present, needed) = conditions.baseline.clone().zip(build.baseline.clone())?;
        present
            .is_below(&needed)
            .then_some(Incompatibility::System {
                os,
                present,
                needed,
            })
    };
    let compiler_problem = || {
        let compiler = conditions.compiler.as_ref()?;
        let demanded = demands_of(&build.libtorch);
        Some(Incompatibility::Compiler {
            fault: compiler_fault(&compiler.answer, demanded)?,
            program: compiler.program.clone(),
            variable: compiler.variable.clone(),
            standard: demanded.language? / 100 % 100,
        })
    };
    machine_fault
        .or_else(system_fault)
        .or_else(compiler_problem)
}

/// Returns the best of the catalog's builds of a release.
pub(crate) fn build_of(
    libtorch: &Version,
    flavour: Flavour,
    conditions: &Conditions,
) -> Result<Build, Box<Incompatibility>> {
    let platform = conditions
        .wheel_platform()
        .ok_or(Incompatibility::Target(conditions.target))?;
    best_among(
        catalog::builds(libtorch, platform),
        libtorch,
        flavour,
        conditions,
    )
}

/// Returns the first of `builds` that runs. If none does, the error is about the build that comes closest.
pub fn best_among(
    builds: Vec<Build>,
    libtorch: &Version,
    flavour: Flavour,
    conditions: &Conditions,
) -> Result<Build, Box<Incompatibility>> {
    let mut nearest = Incompatibility::Unpublished {
        libtorch: libtorch.clone(),
        with_cuda: flavour == Flavour::Cuda,
        platform: conditions.target.platform,
    };
    let builds = builds.into_iter();
    for build in builds.filter(|build| build.cuda.is_some() == (flavour == Flavour::Cuda)) {
        match incompatibility(&build, conditions) {
            None => return Ok(build),
            Some(incompatibility) if incompatibility.closeness() > nearest.closeness() => {
                nearest = incompatibility
            }
            Some(_) => {}
        }
    }
    if let Incompatibility::Gpu(
        _,
        GpuFault::NoKernels {
            libtorch: title, ..
        },
    ) = &mut nearest
        && conditions.gpus.len() == 1
    {
        // No build of the release has kernels for this GPU, so the message names the release.
        *title = format!("libtorch {libtorch}");
    }
    Err(nearest.into())
}

/// Returns the newest tch that has a suitable build of libtorch, and that build.
pub(crate) fn newest_pair(flavour: Flavour, conditions: &Conditions) -> Option<(Version, Build)> {
    catalog::choosable_releases()
        .find_map(|(tch, libtorch)| Some((tch, build_of(&libtorch, flavour, conditions).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(triple: &str, gpus: &str, driver: &str, baseline: &str) -> String {
        let conditions = Conditions {
            gpus: gpus
                .split_whitespace()
                .map(|gpu| gpu.parse().unwrap())
                .collect(),
            driver: driver.parse().ok(),
            baseline: baseline.parse().ok(),
            ..Conditions::any(triple.parse().unwrap())
        };
        let flavour = match triple.contains("apple") {
            true => Flavour::Plain,
            false => Flavour::Cuda,
        };
        let conditions = conditions.narrowed(|own| newest_pair(flavour, own).is_some());
        newest_pair(flavour, &conditions)
            .map(|(tch, build)| format!("{tch} {}", build.wheel_version()))
            .unwrap_or_default()
    }

    #[test]
    fn known_machines_get_the_pair_that_pytorchs_release_notes_give() {
        let (tch, libtorch) = catalog::choosable_releases().next().unwrap();
        let newest = &*format!("{tch} {libtorch}");
        let (linux, arm) = ("x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu");
        for (triple, gpus, driver, baseline, expected) in [
            (linux, "", "", "", newest),
            (linux, "86", "550", "2.36", "0.26.0 2.13.0+cu126"),
            (linux, "61", "580", "", "0.26.0 2.13.0+cu126"),
            (linux, "120", "570", "", "0.26.0 2.13.0+cu129"),
            (linux, "103", "575", "", "0.26.0 2.13.0+cu129"),
            (linux, "61", "581.57", "", "0.26.0 2.13.0+cu126"),
            (linux, "37", "475.14", "", "0.16.0 2.3.0+cu118"),
            (linux, "70 120", "580", "", "0.23.0 2.10.0"),
            (linux, "61 120", "580", "", newest),
            (linux, "75", "470", "", "0.20.0 2.7.0+cu118"),
            (linux, "37", "470", "", "0.16.0 2.3.0+cu118"),
            (linux, "80", "580", "2.17", "0.19.0 2.6.0"),
            (linux, "70", "590", "", ""),
            (linux, "120", "550", "", ""),
            (arm, "87", "580", "", newest),
            (arm, "87", "540", "", ""),
            (arm, "90", "550", "", "0.26.0 2.13.0+cu126"),
            (
                "x86_64-pc-windows-msvc",
                "89",
                "581",
                "",
                &format!("{newest}+cu132"),
            ),
            (
                "x86_64-pc-windows-msvc",
                "86",
                "526",
                "",
                "0.20.0 2.7.0+cu118",
            ),
            ("aarch64-apple-darwin", "", "", "13.6", "0.24.0 2.11.0"),
            ("x86_64-apple-darwin", "", "", "15.1", "0.15.0 2.2.0"),
            ("x86_64-unknown-linux-musl", "", "", "", ""),
        ] {
            let found = chosen(triple, gpus, driver, baseline);
            assert_eq!(found, expected, "{triple} {gpus} {driver}");
        }
    }
}
