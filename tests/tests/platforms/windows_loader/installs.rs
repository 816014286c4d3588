//! Builds of libtorch for Windows, which are only inspected.

use super::*;

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_debug_libtorch_does_not_go_with_a_release_program() {
    let scene = Scene::new();
    let lib = libtorch(&scene.path("torch"), 15, &[]).join("lib");
    let with_runtime = |file: &Path, source: &str, runtime: &str, rest: &[&str]| {
        pe(
            file,
            source,
            &[
                &[&scene.import(runtime, &["/export:value"]), "/include:value"],
                rest,
            ]
            .concat(),
        );
    };
    let core = |runtime: &str| {
        with_runtime(
            &lib.join("c10.dll"),
            &format!("{EXPORT} int c10;"),
            runtime,
            &[],
        );
        let source = format!("namespace at {{ {EXPORT} int get_num_threads() {{ return 1; }} }}");
        with_runtime(&lib.join("torch_cpu.dll"), &source, runtime, &[]);
    };
    core("VCRUNTIME140.dll");
    with_runtime(
        &scene.path("bin/app.exe"),
        CALLS_TORCH,
        "VCRUNTIME140.dll",
        &[text(&lib.join("torch_cpu.lib"))],
    );
    answer(&mut scene.check(&["torch/lib"])).passes();
    core("VCRUNTIME140D.dll");
    fs::copy(
        scene.path("imports/VCRUNTIME140D.dll"),
        scene.path("bin/vcruntime140d.dll"),
    )
    .unwrap();
    answer(&mut scene.check(&["torch/lib"])).fails("abi-mismatch", "debug");
    let mut doctor = cli("doctor");
    doctor
        .args(["--target", MSVC, "--backend", "auto"])
        .env("LIBTORCH", scene.path("torch"));
    assert!(
        answer(doctor.current_dir(scene.path("")))
            .codes("error")
            .contains(&"abi-mismatch")
    );
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_real_wheel_is_read() {
    let (wheel, scene) = (installed("wheel-windows").join("torch"), Scene::new());
    let mut doctor = cli("doctor");
    doctor
        .args(["--target", MSVC, "--backend", "auto"])
        .env("LIBTORCH", &wheel)
        .current_dir(scene.path(""));
    let facts = answer(&mut doctor).passes().json;
    assert_eq!(facts["diagnostics"], json!([]));
    for (fact, value) in [
        ("version", json!(TORCH)),
        ("backend", json!("cpu")),
        ("debug", json!(false)),
        ("cpu", json!("x86_64")),
    ] {
        assert_eq!(facts["libtorch"][fact], value);
    }
    let lib = wheel.join("lib");
    pe(
        &scene.path("bin/app.exe"),
        CALLS_TORCH,
        &[text(&lib.join("torch_cpu.lib"))],
    );
    let found = answer(&mut scene.check(&[text(&lib)])).passes().json;
    let mut names: Vec<&str> = found["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|library| library["name"].as_str())
        .collect();
    names.sort_unstable();
    assert_eq!(
        names,
        ["c10.dll", "libiomp5md.dll", "torch_cpu.dll", "uv.dll"]
    );
    // The c10.dll of another build, beside the program, wins.
    pe(
        &scene.path("bin/c10.dll"),
        &format!("{EXPORT} int other;"),
        &[],
    );
    answer(&mut scene.check(&[text(&lib)])).fails("library-shadowed", "c10.dll");
}
