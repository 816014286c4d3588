//! The example, built to load the backend only where there is a driver.

use super::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_one_bundle_runs_a_model_without_its_gpu_part_with_it_and_with_a_damaged_one() {
    let folder = scratch();
    let at = |name: &str| folder.path().join(name);
    python(
        folder.path(),
        "model = torch.jit._script.script(nn.Conv2d(3, 4, 3).eval())
model.save('model.pt')
expect('model.pt', model(ramp(1, 3, 32, 32)).detach())",
    );
    build_and_run(
        script(&[]).env("TORCH_LINK_GUARD_LOAD", "if-gpu"),
        &at("example-app"),
    )
    .ok();
    let mut split = bundle(&at("example-app"), &at("dist"));
    let report = answer(
        split
            .args(["--gpu-dir=cuda", "--trial=program", "--model"])
            .arg(at("model.pt")),
    )
    .quiet();
    assert!(
        report.json["sizes"]["without_gpu_part"].as_u64().unwrap() * 4
            < report.json["sizes"]["total"].as_u64().unwrap()
    );
    let moved = at("moved");
    std::fs::rename(at("dist"), &moved).unwrap();
    let driver = shared_library(
        &at("driver/libcuda.so.1"),
        "int cuInit(unsigned flags) { return 100; }",
        &[],
    );
    let start = |has_driver: bool| {
        let mut example = example(&moved, "--model model.pt");
        let ran =
            run(example.envs(has_driver.then(|| ("LD_LIBRARY_PATH", driver.parent().unwrap()))));
        assert_pythons_numbers(&ran, folder.path(), "model.pt");
        ran
    };

    let whole = start(true);
    assert!(
        row(&whole, "CUDA backend") == "loaded" && !whole.stderr.contains("torch-link-guard"),
        "{whole:?}"
    );
    // The kernels are read from the backend in its own folder.
    answer(
        cli("check")
            .arg(moved.join("example-app"))
            .arg("--gpu=sm_50"),
    )
    .fails("gpu-arch-unsupported", "sm_50");

    let damaged = std::fs::File::options()
        .write(true)
        .open(moved.join("cuda/libcublasLt.so.13"));
    damaged.unwrap().set_len(1 << 20).unwrap();
    let fallen_back = start(true);
    assert_eq!(row(&fallen_back, "CUDA backend"), "not loaded");
    for text in [&fallen_back.stderr, row(&fallen_back, "libtorch")] {
        assert!(
            text.lines().count() == 1 && text.contains("libcublasLt.so.13 is damaged"),
            "{text}"
        );
    }

    std::fs::remove_dir_all(moved.join("cuda")).unwrap();
    let without = start(false);
    assert_eq!(
        [row(&without, "CUDA backend"), &without.stderr],
        ["not loaded", ""]
    );
    answer(cli("check").arg(&moved).arg("--trial=program")).quiet();
}

/// Runs an AOTInductor package, which needs libtorch.so, from a bundle without its GPU part.
pub fn run_package_without_gpu_part(folder: &Path, package: &str) {
    let (program, dist) = (folder.join("example-app"), folder.join("split"));
    build_and_run(script(&[]).env("TORCH_LINK_GUARD_LOAD", "if-gpu"), &program).ok();
    answer(
        cli("check")
            .arg(&program)
            .args(["--model", package])
            .current_dir(folder),
    )
    .warns("backend-always-loaded", package);
    answer(
        bundle(&program, &dist)
            .args(["--gpu-dir=cuda", "--model", package])
            .arg("--allow=model-device-baked")
            .current_dir(folder),
    )
    .quiet();
    std::fs::remove_dir_all(dist.join("cuda")).unwrap();
    assert_pythons_numbers(
        &run(&mut example(&dist, &format!("--model {package}"))),
        folder,
        package,
    );
    answer(cli("check").arg(&dist)).quiet();
}
