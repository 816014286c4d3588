//! Compares the chooser with the rules, on seeded random machines.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use torch_link_guard_loader::platform::{Platform, Target};
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use super::choice::{demands_of, newest_pair};
use super::{Conditions, Flavour};
use crate::catalog;
use crate::catalog::{Build, OsExt};
use crate::checks::fixture::{cuda_install, version};
use crate::checks::toolchain::facts::{Answer, Compiler, Levels};
use crate::install::Kernels;
use crate::install::nvidia::Loaded;
use crate::report::problem::Scope;

fn compiler(gcc: u32, standard: u32, demanded: Levels) -> Compiler {
    let language = match (standard, gcc) {
        (20, 11..) => 202_002,
        (20, 10) => 201_709,
        (17.., 7..) => 201_703,
        _ => 201_402,
    };
    Compiler {
        program: "c++".into(),
        variable: None,
        standard,
        answer: Answer::Offers(Levels {
            language: Some(language),
            gcc: Some(gcc),
            clang: None,
        }),
        demanded,
    }
}

/// Whether `doctor` would pass this build once it is installed. The loader model needs real files, so
/// this function compares the glibc versions itself.
fn passes(tch: &Version, build: &Build, conditions: &Conditions, gcc: u32) -> bool {
    let mut facts = cuda_install();
    facts.settings.gpus.clone_from(&conditions.gpus);
    facts.settings.driver.clone_from(&conditions.driver);
    facts.program_mut().nvidia.cudnn = Some(Loaded {
        path: "/cudnn".into(),
        version: build.cudnn.clone(),
    });
    let install = facts.install_mut();
    install.target.platform = Platform::host();
    install.libtorch.cpu = None;
    install.libtorch.os = conditions.target.platform.os;
    install.libtorch.built_against.cuda.clone_from(&build.cuda);
    install.kernels = Some(Kernels::with_machine_code(&build.machine_code));
    let demanded = demands_of(&build.libtorch);
    install.compiler = Some(compiler(gcc, catalog::cxx_standard(tch), demanded));
    let mut problems = crate::report::problem::Problems::default();
    crate::checks::machine::rules::check(&facts, &mut problems);
    crate::checks::toolchain::rules::check(&facts, &mut problems);
    let both = conditions.baseline.as_ref().zip(build.baseline.as_ref());
    !problems.has_faults_in(Scope::NamedMachine)
        && !problems.has_any_in(Scope::Install)
        && both.is_none_or(|(present, needed)| present.numbers() >= needed.numbers())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]
    #[test]
    fn the_rules_accept_the_choice_and_no_newer_pair(
        triple in select(&["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"]),
        gpus in subsequence(&[20, 35, 37, 52, 61, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121, 130], 0..=2),
        driver in proptest::option::weighted(0.9, (440..620_u32, 0..100_u32)),
        glibc in select(&["2.12", "2.17", "2.27", "2.28", "2.36", "2.41"]),
        gcc in 4..16_u32,
    ) {
        let target: Target = triple.parse().unwrap();
        let conditions = Conditions {
            gpus: gpus.into_iter().map(Capability::from_sm).collect(),
            driver: driver.map(|(major, minor)| version(&format!("{major}.{minor}"))),
            are_named: true,
            is_machine_recorded: false,
            baseline: Some(version(glibc)),
            compiler: Some(compiler(gcc, 20, Levels::default())),
            ..Conditions::any(target)
        };
        let platforms = target.platform.os.torch().wheel_platforms;
        let (_, platform) = platforms.iter().find(|(cpu, _)| *cpu == target.platform.cpu).unwrap();
        let chosen = newest_pair(Flavour::Cuda, &conditions);
        if let Some((tch, build)) = &chosen {
            prop_assert!(build.cuda.is_some() && passes(tch, build, &conditions, gcc));
        }
        let is_newer = |(tch, _): &(Version, Version)| chosen.as_ref().is_none_or(|(own, _)| own != tch);
        for (tch, libtorch) in catalog::choosable_releases().take_while(is_newer) {
            for build in catalog::builds(&libtorch, *platform).iter().filter(|own| own.cuda.is_some()) {
                prop_assert!(!passes(&tch, build, &conditions, gcc), "{build} would do");
            }
        }
    }
}
