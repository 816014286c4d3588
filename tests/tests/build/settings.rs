//! The guard's options, its refusals in build.rs, and when it runs again.

use std::path::Path;

use torch_link_guard_tests::*;

fn loads_cuda(binary: &Path) -> bool {
    mapped(binary, &[])
        .expect("the program does not start")
        .contains_key("libtorch_cuda.so")
}

#[test]
fn the_backend_variable_beats_the_builder() {
    let mut app = Workspace::new("Guard::new().backend(Backend::Cpu).link();", cuda_stand_in);
    succeed(&mut app.cargo("build"));
    assert!(!loads_cuda(&app.binary()));
    succeed(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "auto"));
    assert!(loads_cuda(&app.binary()));
    run(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "rocm"))
        .refused("libtorch-cpu-only", "built for CUDA");
    app.libtorch = stand_in_libtorch(&app.path("cpu"), TORCH, None);
    run(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "gpu"))
        .refused("libtorch-cpu-only", "BACKEND=auto");
    succeed(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "auto"));
    assert!(!loads_cuda(&app.binary()));
}

#[test]
fn bad_values_are_named() {
    let app = Workspace::new("link();", cuda_stand_in);
    for (variable, value) in [
        ("BACKEND", "cdua"),
        ("RPATH", "origin:/absolute"),
        ("VERIFY", "maybe"),
        ("ALLOW", "library-not-found,typo"),
        ("GPU", "4099"),
        ("DRIVER", "12.4"),
        ("KEEP", "/nowhere/libops.so"),
        ("SEARCH", "/nowhere"),
    ] {
        run(app
            .cargo("build")
            .env(format!("TORCH_LINK_GUARD_{variable}"), value))
        .refused("invalid-setting", value);
    }
    run(app.cargo("build").env("LIBTORCH", app.path("nowhere")))
        .refused("libtorch-not-found", "nowhere");
    run(app
        .cargo("build")
        .env("LIBTORCH", cuda_stand_in(&app.path("a:b"))))
    .refused("invalid-setting", "a:b");
    let injection = shared_library(
        &app.path("x\ncargo:rustc-cfg=evil/libops.so"),
        "int ops;",
        &[],
    );
    app.script("app", &format!("Guard::new().keep({injection:?}).link();"));
    run(&mut app.cargo("build")).refused("invalid-setting", "line break");
    app.script("app", "link(); verify();");
    run(&mut app.cargo("build")).refused("invalid-setting", "twice");
}

#[test]
fn a_misspelt_variable_is_named_until_it_is_unset() {
    let app = Workspace::new("link();", cuda_stand_in);
    let (misspelt, harmless) = (
        "TORCH_LINK_GUARD_GPUS",
        [("TORCH_LINK_GUARD_CACHE", "/"), ("TORCH_LINK_GUARD_X", "")],
    );
    let build = succeed(app.cargo("build").env(misspelt, "sm_35").envs(harmless)).stderr;
    assert!(
        build.contains(misspelt) && build.matches("[invalid-setting]").count() == 1,
        "{build}"
    );
    assert!(
        !succeed(app.cargo("build").envs(harmless))
            .stderr
            .contains("invalid-setting")
    );
    let doctor = |name: &str| {
        answer(
            cli("doctor")
                .env("LIBTORCH", &app.libtorch)
                .env(name, "580"),
        )
    };
    assert!(
        doctor("TORCH_LINK_GUARD_DRIVERS")
            .warns("invalid-setting", "DRIVERS")
            .contains("DRIVER,")
    );
    assert!(
        !doctor("TORCH_LINK_GUARD_DRIVER")
            .codes("warning")
            .contains(&"invalid-setting")
    );
}

#[test]
fn warn_shows_what_the_hook_finds_and_off_and_allow_are_silent() {
    let app = Workspace::new("verify();", cuda_stand_in);
    let build = |variable: &str, value: &str| {
        run(app.cargo("build").env(variable, value).env(
            "RUSTFLAGS",
            format!("-Clink-arg={}", rpath(&app.libtorch.join("lib"))),
        ))
    };
    build("TORCH_LINK_GUARD_VERIFY", "deny").refused("backend-not-linked", "libtorch_cuda.so");
    assert!(
        build("TORCH_LINK_GUARD_VERIFY", "warn")
            .ok()
            .stderr
            .contains("warning[backend-not-linked]")
    );
    assert!(
        !build("TORCH_LINK_GUARD_VERIFY", "off")
            .ok()
            .stderr
            .contains("backend-not-linked")
    );
    assert!(
        !build("TORCH_LINK_GUARD_ALLOW", "backend-not-linked")
            .ok()
            .stderr
            .contains("backend-not-linked")
    );
    build("TORCH_LINK_GUARD_ALLOW", "symbol-missing")
        .refused("backend-not-linked", "libtorch_cuda.so");
}

#[test]
fn a_failed_try_changes_nothing_and_reports_what_it_found_next() {
    let script = r#"
        assert_eq!(Guard::new().backend(Backend::Xpu).try_link().unwrap_err().codes(), [Code::LibtorchCpuOnly]);
        let found = Guard::new().link().unwrap();
        assert_eq!((found.version.as_deref(), found.backend), (Some("TORCH"), Backend::Cuda));"#;
    let app = Workspace::new(&script.replace("TORCH", TORCH), cuda_stand_in);
    succeed(&mut app.cargo("build"));
    assert!(loads_cuda(&app.binary()));
}

#[test]
fn a_second_build_does_nothing_until_libtorch_changes() {
    let app = Workspace::new("link();", cuda_stand_in);
    succeed(&mut app.cargo("build"));
    assert!(
        !succeed(&mut app.cargo("build"))
            .stderr
            .contains("Compiling")
    );
    // A file that is moved in keeps its old date.
    let damaged = write(app.path("damaged"), "not a library");
    succeed(command("touch").args(["-d", "2001-01-01"]).arg(&damaged));
    std::fs::rename(damaged, app.libtorch.join("lib/libtorch_cuda.so")).unwrap();
    run(&mut app.cargo("build")).refused("library-invalid", "libtorch_cuda.so");
    cuda_stand_in(&app.libtorch);
    succeed(&mut app.cargo("build"));
    std::fs::remove_file(app.libtorch.join("lib/libtorch_cuda.so")).unwrap();
    run(&mut app.cargo("build")).refused("libtorch-cpu-only", "no GPU backend");
}

#[test]
fn an_odd_target_folder_can_be_moved_and_then_deleted() {
    let mut app = Workspace::new("link();", |root| {
        cuda_stand_in(&root.with_file_name("my torch, é"))
    });
    app.target = app.path("first");
    succeed(&mut app.cargo("build"));
    std::fs::rename(&app.target, app.path("my builds, é")).unwrap();
    app.target = app.path("my builds, é");
    app.write("app/src/main.rs", &format!("{MAIN}\n// edited"));
    succeed(&mut app.cargo("build"));
    std::fs::copy(app.binary(), app.path("installed")).unwrap();
    let extra = shared_library(&app.path("hidden/libextra.so"), "int extra;", &[]);
    run(app.cargo("rustc").args([
        "--",
        &format!("-Clink-arg=-Wl,--no-as-needed,{}", extra.display()),
    ]))
    .refused("library-not-found", "libextra.so");
    std::fs::remove_dir_all(&app.target).unwrap();
    assert!(loads_cuda(&app.path("installed")));
}

#[test]
fn a_library_in_the_target_folder_is_warned_of_and_causes_no_rebuilds() {
    let app = Workspace::new("", cuda_stand_in);
    let ops = shared_library(&app.path("libops.so"), "int ops(void) { return 1; }", &[]);
    let place = r#"let place = std::env::var("OUT_DIR").unwrap() + "/libops.so";"#;
    app.script(
        "app",
        &format!(
            "{place} std::fs::copy({ops:?}, &place).unwrap(); Guard::new().keep(place).link();"
        ),
    );
    assert!(
        succeed(&mut app.cargo("build"))
            .stderr
            .contains("[library-in-target-folder]")
    );
    assert!(
        !succeed(&mut app.cargo("build"))
            .stderr
            .contains("Compiling")
    );
}

#[test]
fn docs_rs_needs_no_libtorch() {
    let app = Workspace::new("link();", |root| root.to_owned());
    app.write(
        "app/src/main.rs",
        r#"fn main() { include!(env!("TORCH_LINK_GUARD_STARTUP")).unwrap(); }"#,
    );
    run(&mut app.cargo("check")).refused("libtorch-not-found", "does not exist");
    succeed(app.cargo("check").env("DOCS_RS", "1"));
}

#[test]
fn the_folder_that_torch_sys_publishes_wins() {
    let app = Workspace::new(
        r#"assert!(Guard::new().link().unwrap().root.ends_with("published"));"#,
        cuda_stand_in,
    );
    let published = cuda_stand_in(&app.path("published")).join("lib");
    assert_ne!(run(&mut app.cargo("build")).status, Some(0));
    app.script("sys", "");
    let directives = format!(
        "println!(\"cargo:libtorch_lib={0}\\ncargo:rustc-link-search={0}\");",
        published.display()
    );
    app.write("sys/build.rs", &format!("fn main() {{ {directives} }}"));
    app.manifest(
        "app",
        &format!(
            "[dependencies.sys]\npackage = \"{}_sys\"\npath = \"../sys\"\n",
            app.name
        ),
    );
    assert!(
        succeed(&mut app.cargo("build"))
            .stderr
            .contains("[libtorch-conflict]")
    );
    assert!(mapped(&app.binary(), &[]).unwrap()["libtorch_cuda.so"].starts_with(published));
}

#[test]
fn the_wrong_torch_sys_fails_the_build_script() {
    let app = Workspace::new("link();", cuda_stand_in);
    app.write(
        "torch-sys/Cargo.toml",
        "[package]\nname = \"torch-sys\"\nversion = \"0.22.0\"\nedition = \"2024\"\n",
    );
    app.write("torch-sys/src/lib.rs", "");
    app.manifest(
        "bindings",
        "[dependencies.torch-sys]\npath = \"../torch-sys\"\n",
    );
    run(&mut app.cargo("build")).refused("version-mismatch", "2.9.0");
    succeed(app.cargo("build").env("LIBTORCH_BYPASS_VERSION_CHECK", "1"));
    // Another member's torch-sys is none of this package's business.
    app.manifest("bindings", "");
    app.write(
        "Cargo.toml",
        &std::fs::read_to_string(app.root.join("Cargo.toml"))
            .unwrap()
            .replace("[\"app\"]", "[\"app\", \"torch-sys\"]"),
    );
    succeed(app.cargo("build").args(["-p", &app.name]));
}

#[test]
#[ignore = "tier main"]
fn a_machine_that_could_not_run_it_fails_the_build() {
    let wheel = cuda_wheel();
    let app = Workspace::new(
        r#"Guard::new().gpu("sm_86").driver("580.65").link();"#,
        |_| wheel,
    );
    succeed(&mut app.cargo("build"));
    run(app.cargo("build").env("TORCH_LINK_GUARD_GPU", "8.6,sm_70"))
        .refused("gpu-arch-unsupported", "sm_70");
    run(app.cargo("build").env("TORCH_LINK_GUARD_DRIVER", "535.104"))
        .refused("driver-too-old", "580");
}

#[test]
#[ignore = "tier main"]
fn an_incomplete_wheel_fails_the_build_and_names_the_package() {
    let app = Workspace::new("link();", cuda_wheel_twin);
    succeed(&mut app.cargo("build"));
    std::fs::remove_dir_all(app.libtorch.join("../nvidia/nvshmem")).unwrap();
    assert!(mapped(&app.binary(), &[]).is_none());
    run(&mut app.cargo("build")).refused("library-not-found", "nvidia-nvshmem-cu13==3.");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_library_path_that_swaps_cudnn_is_a_warning() {
    let (wheel, older) = (cuda_wheel(), installed("wheel-2.5.1"));
    let app = Workspace::new("link();", |_| wheel);
    assert!(!succeed(&mut app.cargo("build")).stderr.contains("warning"));
    app.write("app/src/main.rs", MAIN);
    let build = succeed(
        app.cargo("build")
            .env("LD_LIBRARY_PATH", older.join("nvidia/cudnn/lib")),
    );
    assert!(
        build.stderr.contains("[library-shadowed]") && build.stderr.contains("LD_LIBRARY_PATH"),
        "{}",
        build.stderr
    );
}
