//! The table of builds, against all that PyPI has and against whole installs.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use torch_link_guard_core::catalog::{self, Build, Index, WheelPlatform};
use torch_link_guard_loader::version::Version;
use torch_link_guard_tests::tables::Registries;
use torch_link_guard_tests::*;

const PLATFORMS: [(WheelPlatform, &str, &str); 5] = [
    (WheelPlatform::LinuxX86, "linux", "x86_64"),
    (WheelPlatform::LinuxArm, "linux", "aarch64"),
    (WheelPlatform::Windows, "win_", "amd64"),
    (WheelPlatform::MacArm, "macosx", "arm64"),
    (WheelPlatform::MacX86, "macosx", "x86_64"),
];

fn on_pypi(release: &Version, platform: WheelPlatform) -> Option<Build> {
    let mut builds = catalog::builds(release, platform).into_iter();
    builds.find(|build| build.index == Index::Pypi)
}

fn kernels(build: &Build) -> Value {
    build
        .machine_code
        .iter()
        .map(|own| format!("sm_{own}"))
        .collect()
}

/// From a tag such as `manylinux_2_28_x86_64`. Wheels that say `manylinux1` need what `manylinux2014` does.
fn baseline(file: &str) -> Option<String> {
    let tag = file.rsplit('-').next()?;
    let numbers: Vec<&str> = tag.split('_').skip(1).take(2).collect();
    match tag.split('_').next()? {
        "manylinux" | "macosx" => Some(numbers.join(".")),
        "win" => None,
        _ => Some("2.17".to_owned()),
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_table_has_just_what_pypi_has() {
    let releases = catalog::releases().map(|(_, libtorch)| libtorch.to_string());
    let releases = BTreeSet::from_iter(
        releases
            .filter(|own| own.starts_with("2."))
            .chain(["2.14.0".into()]),
    );
    let script = repository().join("tests/tests/commands/setup/wheel_facts.py");
    let ran = succeed(command("python3").arg(script).args(&releases));
    let wheels: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    for release in &releases {
        let version: Version = release.parse().unwrap();
        for (platform, system, cpu) in PLATFORMS {
            let parts = [&format!("-{release}-"), system, cpu];
            let is_it = |wheel: &&Value| {
                parts
                    .iter()
                    .all(|part| wheel["file"].as_str().unwrap().contains(part))
            };
            let (wheel, build) = (wheels.iter().find(is_it), on_pypi(&version, platform));
            assert_eq!(wheel.is_some(), build.is_some(), "{release} {platform:?}");
            let Some((wheel, build)) = wheel.zip(build) else {
                continue;
            };
            let text = |version: &Option<Version>| version.as_ref().map(Version::to_string);
            assert_eq!(wheel["cuda"][0], json!(text(&build.cuda)), "{wheel}");
            assert_eq!(wheel["kernels"], kernels(&build), "{wheel}");
            assert_eq!(
                baseline(wheel["file"].as_str().unwrap()),
                text(&build.baseline),
                "{wheel}"
            );
            if let Some((stated, is_new)) = wheel["abi"][0].as_str().zip(build.has_new_abi()) {
                assert_eq!(stated == "1", is_new, "{wheel}");
            }
            if let Some(cudnn) = &build.cudnn {
                let pinned = Version::leading(wheel["cudnn"][0].as_str().unwrap()).unwrap();
                let oldest_gpus = [&pinned, cudnn].map(catalog::minimum_gpu_for_cudnn);
                assert!(
                    !pinned.is_below(cudnn) && oldest_gpus[0] == oldest_gpus[1],
                    "{wheel}"
                );
            }
            let (language, gcc, clang) = catalog::minimum_compilers(&version);
            for (stated, listed) in wheel["demands"]
                .as_array()
                .unwrap()
                .iter()
                .zip([language, gcc, clang])
            {
                assert!(*stated == 0 || *stated == listed, "{wheel}");
            }
        }
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_doctor_reads_from_whole_installs_what_the_table_says() {
    for release in [TORCH, "2.5.1", "1.13.1"] {
        let root = installed(&format!("wheel-{release}")).join("torch");
        let read =
            answer(cli("doctor").env("LIBTORCH", root).current_dir("/")).json["libtorch"].take();
        let build = on_pypi(&release.parse().unwrap(), WheelPlatform::LinuxX86).unwrap();
        assert_eq!(read["gpu_archs"], kernels(&build));
        assert_eq!(read["cxx11_abi"], json!(build.has_new_abi()));
        assert_eq!(read["cuda_version"], build.cuda.unwrap().as_str());
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_maintainers_command_lists_just_what_the_tables_lack() {
    let mirror = scratch();
    let links = format!(
        "torch-{TORCH}%2Bcu999-cp311-cp311-manylinux_2_28_x86_64.whl torch-2.13.0+cu126-cp311-cp311-linux_x86_64.whl"
    );
    write(mirror.path().join("torch/index.html"), links);
    let mut registries = Registries::read(&format!(
        "file://{}",
        mirror.path().join("torch/index.html?").display()
    ))
    .unwrap();
    for (releases, known) in [
        (&mut registries.torch_sys, &*torch_sys()),
        (&mut registries.torch, TORCH),
        (&mut registries.torchvision, "0.29.2"),
        (&mut registries.cuda, "13.2.2"),
        (&mut registries.cudnn, CUDNN),
    ] {
        // What has come out since must not fail this test.
        let index = releases.iter().position(|own| own.as_str() == known);
        releases.truncate(index.unwrap() + 1);
    }
    assert_eq!(
        registries.missing_rows(),
        [format!("builds.rs lacks PyTorch {TORCH}+cu999.")]
    );
    let later = || vec![Version::new(99, 0, 0)];
    let all_later = Registries {
        torch_sys: later(),
        torch: later(),
        torchvision: later(),
        cuda: later(),
        cudnn: later(),
        variants: None,
    };
    assert_eq!(all_later.missing_rows().len(), 5);
}

#[test]
fn the_example_and_the_tables_are_on_the_current_release() {
    let (tch, libtorch) = catalog::choosable_releases().next().unwrap();
    assert_eq!((tch.to_string(), libtorch.as_str()), (torch_sys(), TORCH));
    for package in ["example-app", "tests/gpu-kit"] {
        let manifest = std::fs::read_to_string(repository().join(package).join("Cargo.toml"));
        assert!(
            manifest.unwrap().contains(&format!("tch = {TCH:?}")),
            "{package}"
        );
    }
}
