//! The best published build of a release, and the newest release that has one.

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
    /// On macOS this has the GPU code too.
    Plain,
}

/// What a release's headers ask of the compiler.
pub(crate) fn demands_of(libtorch: &Version) -> Levels {
    let (language, gcc, clang) = catalog::compiler_demands(libtorch);
    Levels {
        language: Some(language),
        gcc: Some(gcc),
        clang: Some(clang),
    }
}

/// All that stands against running a CUDA build on these GPUs with this driver, or is in doubt.
fn findings(build: &CudaBuild, conditions: &Conditions) -> Vec<Incompatibility> {
    let driver = conditions.driver.as_ref().map(|version| Driver {
        version,
        lists_gpu: conditions.driver_lists_gpus,
    });
    let gpus = conditions.gpus.iter();
    let of_gpus =
        gpus.filter_map(|&gpu| Some(Incompatibility::Gpu(gpu, build.gpu_fault(gpu, driver)?)));
    let of_driver = driver.and_then(|driver| build.driver_fault(driver.version));
    of_gpus
        .chain(of_driver.map(Incompatibility::Driver))
        .collect()
}

/// What is known to keep a CUDA build from running on these GPUs with this driver.
pub fn judge(build: &CudaBuild, conditions: &Conditions) -> Option<Incompatibility> {
    let findings = findings(build, conditions).into_iter();
    findings
        .filter(|own| !own.is_doubt())
        .min_by_key(Incompatibility::nearness)
}

/// What could not be checked about running it there.
pub fn doubts(build: &CudaBuild, conditions: &Conditions) -> Vec<MachineUnverified> {
    let findings = findings(build, conditions).into_iter();
    findings
        .filter(Incompatibility::is_doubt)
        .map(MachineUnverified)
        .collect()
}

fn incompatibility(build: &Build, conditions: &Conditions) -> Option<Incompatibility> {
    let os = conditions.target.platform.os;
    let of_machine = CudaBuild::published(build, os.torch().nvidia)
        .and_then(|published| judge(&published, conditions));
    let of_system = || {
        let (present, needed) = conditions.baseline.clone().zip(build.baseline.clone())?;
        present
            .is_below(&needed)
            .then_some(Incompatibility::System {
                os,
                present,
                needed,
            })
    };
    let of_compiler = || {
        let compiler = conditions.compiler.as_ref()?;
        let demanded = demands_of(&build.libtorch);
        Some(Incompatibility::Compiler {
            fault: compiler_fault(&compiler.answer, demanded)?,
            program: compiler.program.clone(),
            variable: compiler.variable.clone(),
            standard: demanded.language? / 100 % 100,
        })
    };
    of_machine.or_else(of_system).or_else(of_compiler)
}

/// The best of the builds that the table has for a release.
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

/// The first of a release's builds that runs. Where none does, the error is that of the one which comes nearest.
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
            Some(incompatibility) if incompatibility.nearness() > nearest.nearness() => {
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
        // This holds for each of its builds.
        *title = format!("libtorch {libtorch}");
    }
    Err(nearest.into())
}

/// A release of tch, with its build.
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
