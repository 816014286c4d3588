//! Rust programs for the MSVC target, linked with lld-link and run under Wine.
//!
//! They print 151 with libtorch 2.15 and its backend, 150 without the backend, and 100 with 2.10.

use std::fs;
use std::path::Path;

use torch_link_guard_tests::platforms::quietly;
use torch_link_guard_tests::platforms::windows::{
    EXPORT, Msvc, backend, cuda_libtorch, libtorch, pe,
};
use torch_link_guard_tests::*;

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_guard_keeps_the_backend_and_beats_path() {
    let app = Msvc::new("", cuda_libtorch);
    let (gpu, cpu) = (
        app.libtorch.join("lib"),
        libtorch(&app.path("cpu"), 10, &[]).join("lib"),
    );
    succeed(&mut app.cargo("build"));
    assert_ne!(app.wine.run(&app.binary(), &[]).status, Some(0));
    assert_eq!(app.prints(&[&gpu]), "150");
    assert_eq!(app.prints(&[&cpu, &gpu]), "100");
    answer(
        cli("check")
            .arg("--library-path")
            .arg(&gpu)
            .arg(app.binary()),
    )
    .fails("backend-not-linked", "torch_cuda.dll");

    app.script("app", "link();");
    assert_eq!(quietly(run(&mut app.cargo("run"))).stdout, "151");
    assert_eq!(app.prints(&[&cpu, &gpu]), "151");
    answer(
        cli("check")
            .arg("--library-path")
            .arg(&cpu)
            .arg(app.binary()),
    )
    .passes();
    let again = succeed(app.cargo("build").arg("-v"));
    assert!(!again.stderr.contains("Running"), "{}", again.stderr);

    app.write(
        "app/tests/gpu.rs",
        "#[test] fn loaded() { assert_eq!(bindings::threads(), 151); }",
    );
    app.write(
        "app/examples/gpu.rs",
        "fn main() { assert_eq!(bindings::threads(), 151); }",
    );
    assert!(
        succeed(app.cargo("test").args(["--test", "gpu"]))
            .stdout
            .contains("1 passed")
    );
    succeed(app.cargo("run").args(["--example", "gpu"]));
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_library_crate_keeps_both_halves_of_a_split_build() {
    let app = Msvc::new("", |root| {
        pe(
            &root.join("lib/torch_cuda.dll"),
            &format!("{EXPORT} int shell;"),
            &[],
        );
        libtorch(root, 15, &["torch_cuda_cpp", "torch_cuda_cu"])
    });
    succeed(&mut app.cargo("build"));
    assert_eq!(app.prints(&[&app.libtorch.join("lib")]), "150");
    app.script("bindings", "link();");
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "152");
    let optimised = [
        ("CARGO_PROFILE_DEV_OPT_LEVEL", "2"),
        ("CARGO_PROFILE_DEV_LTO", "fat"),
    ];
    assert_eq!(succeed(app.cargo("run").envs(optimised)).stdout, "152");
    app.script("app", "link();");
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "152");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_staging_follows_libtorch_and_spares_foreign_files() {
    let app = Msvc::new("Guard::new().backend(Backend::Auto).link();", cuda_libtorch);
    let (folder, cpu) = (
        app.output_folder("debug"),
        libtorch(&app.path("cpu"), 10, &[]),
    );
    let foreign = write(folder.join("C10.DLL"), "mine");
    run(&mut app.cargo("build")).refused("library-shadowed", "C10.DLL");
    assert_eq!(fs::read(&foreign).unwrap(), b"mine");
    fs::remove_file(foreign).unwrap();
    let unrelated = write(folder.join("torch_python.dll"), "mine");
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "151");

    fs::remove_file(folder.join("c10.dll")).unwrap();
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "151");

    // Unpacking over an install writes through the hard links, and the files stay the guard's.
    let core = app.libtorch.join("lib/torch_cpu.dll");
    fs::write(&core, fs::read(&core).unwrap()).unwrap();
    assert_eq!(
        succeed(app.cargo("run").env("LIBTORCH", &cpu)).stdout,
        "100"
    );
    assert!(!folder.join("torch_cuda.dll").exists() && unrelated.exists());
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "151");
}

/// Cargo remembers each feature set's build script apart, but they share the staged files.
#[test]
#[ignore = "tier windows"]
fn tier_windows_staging_by_another_configuration_is_noticed() {
    let app = Msvc::new("Guard::new().backend(Backend::Auto).link();", cuda_libtorch);
    let other = libtorch(&app.path("other"), 10, &["torch_cuda"]);
    // torch-sys would otherwise run again and take the app's script along.
    app.write(
        "sys/build.rs",
        "fn main() { println!(\"cargo:rerun-if-changed=build.rs\"); }",
    );
    app.manifest("app", "[features]\nother = []\n");
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "151");
    assert_eq!(
        succeed(
            app.cargo("run")
                .arg("--features=other")
                .env("LIBTORCH", other)
        )
        .stdout,
        "101"
    );
    assert_eq!(succeed(&mut app.cargo("run")).stdout, "151");
    let again = succeed(app.cargo("build").arg("-v"));
    assert!(!again.stderr.contains("Running"), "{}", again.stderr);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_bad_install_or_link_fails_the_build() {
    let app = Msvc::new("link();", cuda_libtorch);
    let lib = app.libtorch.join("lib");
    // Only a real link shows this: the import library names another DLL.
    backend(&lib.join("renamed.dll"), "warp_size", &[]);
    fs::rename(lib.join("renamed.lib"), lib.join("torch_cuda.lib")).unwrap();
    fs::remove_file(lib.join("renamed.dll")).unwrap();
    run(&mut app.cargo("build")).refused("library-not-found", "renamed.dll");

    fs::remove_file(lib.join("torch_cuda.lib")).unwrap();
    run(&mut app.cargo("build")).refused("backend-not-linked", "torch_cuda.lib");

    cuda_libtorch(&app.libtorch);
    fs::remove_file(lib.join("c10.dll")).unwrap();
    run(&mut app.cargo("build")).refused("library-not-found", "c10.dll");
    run(app
        .cargo("build")
        .env("LIBTORCH", libtorch(&app.path("cpu"), 15, &[])))
    .refused("libtorch-cpu-only", "pip");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_opt_in_hook_verifies_the_final_file() {
    let app = Msvc::new("link();", cuda_libtorch);
    pe(
        &app.path("extra/extra.dll"),
        &format!("extern \"C\" {EXPORT} void extra() {{}}"),
        &[],
    );
    let late = |hook: &str| {
        let mut cargo = app.cargo("rustc");
        cargo.args(["--", "-Clink-arg=/INCLUDE:extra"]).arg(format!(
            "-Clink-arg={}",
            app.path("extra/extra.lib").display()
        ));
        run(cargo.env("TORCH_LINK_GUARD_MSVC_HOOK", hook))
    };
    late("off").ok();
    assert_ne!(app.wine.run(&app.binary(), &[]).status, Some(0));
    late("on").refused("library-not-found", "extra.dll");
    // The program's own DLLs count as well as libtorch's.
    fs::copy(
        app.path("extra/extra.dll"),
        app.binary().with_file_name("extra.dll"),
    )
    .unwrap();
    quietly(late("on"));
    assert_eq!(app.prints(&[]), "151");

    app.script("app", "verify();");
    run(app.cargo("build").env("TORCH_LINK_GUARD_MSVC_HOOK", "on"))
        .refused("backend-not-linked", "torch_cuda.dll");
    assert!(
        succeed(&mut app.cargo("build"))
            .stderr
            .contains("[hook-unavailable]")
    );
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_start_up_check_catches_a_swapped_libtorch() {
    let app = Msvc::new("Guard::new().rpath(Rpath::None).link();", cuda_libtorch);
    let main = r#"fn main() {
        assert!(bindings::threads() > 0);
        print!("{:?}", include!(env!("TORCH_LINK_GUARD_STARTUP")));
    }"#;
    app.write("app/src/main.rs", main);
    quietly(run(&mut app.cargo("build")));
    assert!(!app.output_folder("debug").join("c10.dll").exists());
    assert!(app.prints(&[&app.libtorch.join("lib")]).starts_with("Ok("));
    let older = libtorch(&app.path("older"), 10, &["torch_cuda"]).join("lib");
    assert!(
        app.prints(&[&older])
            .contains("[version-mismatch] built against libtorch 2.15.0")
    );
    // Away from its install a DLL shows no version.
    fs::rename(older, app.path("loose")).unwrap();
    assert!(
        app.prints(&[&app.path("loose")])
            .contains("[version-mismatch]")
    );
    fs::rename(app.libtorch.join("lib"), app.path("shipped")).unwrap();
    assert!(app.prints(&[&app.path("shipped")]).starts_with("Ok("));
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_cuda_and_cudnn_are_staged_from_nvidias_layouts() {
    let app = Msvc::new("link();", cuda_libtorch);
    let (cuda, cudnn) = (
        app.path("CUDA/v13.2/bin/x64"),
        app.path("CUDNN/v9.20/bin/13.2/x64"),
    );
    let dll = |folder: &Path, name: &str, opens: &str| {
        let source =
            format!("extern \"C\" {EXPORT} const char *{name}() {{ return \"{opens}\"; }}");
        pe(&folder.join(format!("{name}.dll")), &source, &[])
            .with_extension("lib")
            .display()
            .to_string()
    };
    let (runtime, shim) = (
        dll(&cuda, "cudart64_13", ""),
        dll(&cudnn, "cudnn64_9", "cudnn_graph64_9.dll cudnn_ops64_9.dll"),
    );
    dll(&cudnn, "cudnn_graph64_9", "");
    let imports = [
        &runtime,
        &shim,
        "/include:cudart64_13",
        "/include:cudnn64_9",
    ];
    backend(
        &app.libtorch.join("lib/torch_cuda.dll"),
        "warp_size",
        &imports,
    );
    run(&mut app.cargo("build")).refused("library-not-found", "cudart64_13.dll");
    let cargo = || {
        run(app
            .cargo("run")
            .env("CUDA_PATH", app.path("CUDA/v13.2"))
            .env("CUDNN_PATH", app.path("CUDNN/v9.20")))
    };
    cargo().refused("companion-missing", "cudnn_ops64_9.dll");
    dll(&cudnn, "cudnn_ops64_9", "");
    assert_eq!(quietly(cargo()).stdout, "151");
    assert!(
        app.output_folder("debug")
            .join("cudnn_ops64_9.dll")
            .exists()
    );
}

/// There is no standard library for it here, so the build script is run as Cargo would run it.
#[test]
fn windows_gnu_is_refused() {
    let app = Workspace::new("link();", cuda_stand_in);
    succeed(&mut app.cargo("check"));
    let pattern = format!("debug/build/{}-*/build-script-build", app.name);
    let mut script = command(&torch_link_guard_loader::files::expand(&app.target, &pattern)[0]);
    script
        .env("TARGET", "x86_64-pc-windows-gnu")
        .env("OUT_DIR", app.path("out"))
        .env("CARGO_PKG_NAME", "app");
    run(script.env("CARGO_MANIFEST_DIR", app.root.join("app")))
        .refused("wrong-platform", "--target x86_64-pc-windows-msvc");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_link_for_dependents_stages_for_the_program() {
    let app = Msvc::new("", cuda_libtorch);
    succeed(&mut app.cargo("build"));
    assert_ne!(app.wine.run(&app.binary(), &[]).status, Some(0));
    app.script("bindings", "link_for_dependents();");
    quietly(run(&mut app.cargo("build")));
    let cpu = libtorch(&app.path("cpu"), 10, &[]).join("lib");
    assert_eq!(app.prints(&[&cpu]), "151");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_separate_build_folder_still_gets_the_dlls_beside_the_program() {
    let app = Msvc::new("", cuda_libtorch);
    let artifacts = app.path("artifacts");
    let binary = artifacts.join(app.binary().strip_prefix(&app.target).unwrap());
    for (script, prints) in [("", ""), ("link();", "151")] {
        app.script("app", script);
        let mut cargo = app.cargo("build");
        quietly(run(cargo
            .env("CARGO_BUILD_BUILD_DIR", &app.target)
            .env("CARGO_TARGET_DIR", &artifacts)));
        assert_eq!(app.wine.run(&binary, &[]).stdout, prints);
    }
}
