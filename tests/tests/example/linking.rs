//! What the example loads: with the guard, without it, and from a bundle.

use super::*;

#[test]
#[ignore = "tier main"]
fn runs_with_the_backend_loaded_and_an_empty_environment() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let binary = folder.path().join("example-app");
    assert_eq!(
        row(
            &build_and_run(&mut script(&[]), &binary).ok(),
            "CUDA backend"
        ),
        "loaded"
    );
    let ran = succeed(command(&binary).env_clear());
    assert_eq!(
        Path::new(row(&ran, "libtorch")),
        wheel.join("lib/libtorch_cpu.so").canonicalize().unwrap()
    );
    assert!(
        row(&ran, "difference")
            .split(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            < 1e-2
    );
    let hidden = |device: &str| {
        run(command(&binary)
            .args(["--device", device])
            .env("CUDA_VISIBLE_DEVICES", ""))
    };
    assert!(
        row(&hidden("auto").ok(), "device").starts_with("cpu, because the CUDA backend is loaded")
    );
    let refused = hidden("cuda");
    assert!(
        refused.status == Some(4) && refused.stderr.contains("no usable NVIDIA driver or GPU"),
        "{refused:?}"
    );
}

#[test]
#[ignore = "tier main"]
fn the_wrong_build_is_refused_and_really_has_no_cuda() {
    let folder = scratch();
    let binary = folder.path().join("example-app");
    let unguarded = build_and_run(
        script(&["--drop-cuda", "--device", "cuda"]).env("TORCH_LINK_GUARD_VERIFY", "off"),
        &binary,
    );
    assert!(
        unguarded.status == Some(3) && unguarded.stderr.contains("not linked"),
        "{unguarded:?}"
    );
    assert_eq!(row(&unguarded, "CUDA backend"), "not loaded");
    build_and_run(&mut script(&["--drop-cuda"]), &binary)
        .refused("backend-not-linked", "libtorch_cuda.so");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_bundled_example_runs_after_its_install_is_deleted() {
    let folder = scratch();
    tool("patchelf");
    let binary = folder.path().join("example-app");
    build_and_run(&mut script(&[]), &binary).ok();
    // Pointed at a twin of the install, which can be deleted without compiling torch-sys again.
    let twin = cuda_wheel_twin(folder.path());
    succeed(
        command("patchelf")
            .args(["--force-rpath", "--set-rpath"])
            .arg(twin.join("lib"))
            .arg(&binary),
    );
    let before = succeed(&mut command(&binary));
    succeed(
        cli("bundle")
            .arg(&binary)
            .arg("--out")
            .arg(folder.path().join("dist")),
    );
    std::fs::remove_dir_all(twin.parent().unwrap()).unwrap();
    assert_eq!(run(&mut command(&binary)).status, Some(127));
    let after = succeed(command(folder.path().join("dist/example-app")).env_clear());
    assert!(row(&after, "libtorch").ends_with("dist/libtorch_cpu.so"));
    assert_eq!(
        [row(&after, "CUDA backend"), row(&after, "result")],
        ["loaded", row(&before, "result")]
    );
}
