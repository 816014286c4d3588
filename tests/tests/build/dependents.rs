//! `link_for_dependents()`: a library's one call serves programs that have no build script.

use std::path::{Path, PathBuf};

use torch_link_guard_tests::*;

const CALL: &str = "link_for_dependents();";
const HAS_CUDA: &str = r#"assert!(bindings::threads() > 0 && std::fs::read_to_string("/proc/self/maps").unwrap().contains("libtorch_cuda.so"));"#;

fn library(script: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Workspace {
    let app = Workspace::new("", libtorch);
    std::fs::remove_file(app.root.join("app/build.rs")).unwrap();
    app.script("bindings", script);
    app
}

fn names_a_path_in(binary: &Path, folder: &Path) -> bool {
    let dynamic = succeed(command("readelf").arg("-d").arg(binary)).stdout;
    dynamic.contains(folder.to_str().unwrap())
}

fn exercise(app: &Workspace, flags: &str) {
    app.script("bindings", "");
    succeed(app.cargo("build").env("RUSTFLAGS", flags));
    assert!(mapped(&app.binary(), &[]).is_none());

    app.script("bindings", CALL);
    run(app.cargo("build").env("RUSTFLAGS", flags)).quiet();
    let other = stand_in_libtorch(&app.path("other"), "2.14.1", Some("cuda")).join("lib");
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    assert_loads_cuda(
        &app.binary(),
        &app.libtorch,
        &[("LD_LIBRARY_PATH", other.as_os_str())],
    );
    answer(cli("check").arg(app.binary()).env("LD_LIBRARY_PATH", other)).passes();
}

#[test]
fn a_program_starts_with_the_backend_whatever_the_library_path() {
    for linker in ["", "-Clink-arg=-fuse-ld=bfd", "-Clink-arg=-fuse-ld=gold"] {
        exercise(&library("", cuda_stand_in), linker);
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_so_it_does_with_clang_and_mold() {
    tool("clang");
    tool("mold");
    for linker in [
        "-Clink-arg=-fuse-ld=mold",
        "-Clinker=clang -Clink-arg=-fuse-ld=lld",
    ] {
        exercise(&library("", cuda_stand_in), linker);
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_every_real_install_beats_another_on_the_library_path() {
    let wheel = cuda_wheel();
    let older = installed("wheel-2.5.1").join("torch");
    for (root, other, backend) in [
        (wheel.clone(), &older, "libtorch_cuda.so"),
        (older.clone(), &wheel, "libtorch_cuda.so"),
        (
            installed("wheel-1.13.1").join("torch"),
            &wheel,
            "libtorch_cuda_cu.so",
        ),
        (installed("conda-cuda-2.10.0"), &wheel, "libtorch_cuda.so"),
        (installed("conda-cpu-2.14.1"), &wheel, "libtorch_cpu.so"),
    ] {
        let app = library(CALL, |_| root);
        run(&mut app.cargo("build")).quiet();
        let path = other.join("lib");
        let files = mapped(&app.binary(), &[("LD_LIBRARY_PATH", path.as_os_str())]).unwrap();
        assert!(files.contains_key(backend), "{:?}", app.libtorch);
        let strays: Vec<_> = files
            .values()
            .filter(|file| file.starts_with(&path))
            .collect();
        assert!(strays.is_empty(), "{:?}: {strays:?}", app.libtorch);
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_program_with_cxx_of_its_own_gets_condas_newer_runtime() {
    let conda = installed("conda-cpu-2.14.1");
    let app = library(CALL, |_| conda.clone());
    let import = "#[link(name = \"stdc++\")] unsafe extern \"C\" { safe fn _ZSt18uncaught_exceptionv() -> bool; }";
    let main = MAIN.replace("> 0", "> i32::from(_ZSt18uncaught_exceptionv())");
    app.write("app/src/main.rs", &format!("{import} {main}"));
    run(&mut app.cargo("build")).quiet();
    let files = mapped(&app.binary(), &[]).unwrap();
    let runtimes = files
        .iter()
        .filter(|(name, _)| name.starts_with("libstdc++"));
    let are_condas: Vec<bool> = runtimes
        .map(|(_, path)| path.starts_with(conda.canonicalize().unwrap()))
        .collect();
    assert_eq!(are_condas, [true]);
    assert!(files["libgcc_s.so.1"].starts_with(conda.canonicalize().unwrap()));
    succeed(bundle(&app.binary(), &app.path("dist")).args(["--backend", "cpu"]));
    assert!(mapped(&app.path("dist").join(&app.name), &[]).is_some());
    app.script(
        "app",
        "Guard::new().backend(Backend::Auto).rpath(Rpath::None).link();",
    );
    run(&mut app.cargo("build")).quiet();
    assert!(!names_a_path_in(&app.binary(), &conda));
}

#[test]
fn tests_doctests_and_build_scripts_are_served_too() {
    let app = library("", cuda_stand_in);
    app.write(
        "app/src/lib.rs",
        &format!("//! ```\n//! {HAS_CUDA}\n//! ```\n#[test] fn unit() {{ {HAS_CUDA} }}"),
    );
    for kind in ["--lib", "--doc"] {
        assert_ne!(run(app.cargo("test").arg(kind)).status, Some(0));
    }
    app.script("bindings", CALL);
    assert_eq!(
        run(&mut app.cargo("test"))
            .quiet()
            .stdout
            .matches("1 passed")
            .count(),
        2
    );

    let below = format!(
        "bindings = {{ package = \"{}_bindings\", path = \"../bindings\" }}",
        app.name
    );
    app.append("app/Cargo.toml", &below);
    app.script("app", HAS_CUDA);
    run(&mut app.cargo("build")).quiet();
    app.script("bindings", "");
    assert_ne!(run(&mut app.cargo("build")).status, Some(0));
}

#[test]
fn it_survives_lto() {
    let app = library(CALL, cuda_stand_in);
    run(app.cargo("build").env("CARGO_PROFILE_DEV_LTO", "fat")).quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
fn the_backend_is_auto_and_the_install_is_still_judged() {
    let app = library(CALL, |root| stand_in_libtorch(root, TORCH, None));
    run(&mut app.cargo("build")).quiet();
    assert!(mapped(&app.binary(), &[]).is_some());
    run(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "cuda"))
        .refused("libtorch-cpu-only", "no GPU backend");
    write(app.libtorch.join("lib/libc10.so"), "damaged");
    run(&mut app.cargo("build")).refused("library-invalid", "libc10.so");
}

#[test]
fn the_final_package_has_the_last_word() {
    let app = library(CALL, cuda_stand_in);
    let lib = app.libtorch.join("lib");
    for linker in ["", "-Clink-arg=-fuse-ld=bfd"] {
        let build = |script: &str| {
            app.script("app", script);
            run(app.cargo("build").env("RUSTFLAGS", linker)).quiet();
            names_a_path_in(&app.binary(), &app.libtorch)
        };
        assert!(build(""));
        assert!(build("link();"));
        assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
        assert!(!build("Guard::new().rpath(Rpath::None).link();"));
        assert_loads_cuda(
            &app.binary(),
            &app.libtorch,
            &[("LD_LIBRARY_PATH", lib.as_os_str())],
        );
        assert!(!build(
            "Guard::new().rpath(Rpath::Origin(\"lib\".into())).link();"
        ));
        let moved = app.libtorch.join("app");
        succeed(command("cp").arg(app.binary()).arg(&moved));
        assert_loads_cuda(&moved, &app.libtorch, &[]);
    }
}

#[test]
fn a_path_that_the_final_package_cannot_undo_is_a_warning() {
    let app = library("", cuda_stand_in);
    let ops = shared_library(
        &app.path("ops/libops.so"),
        "int ops(void) { return 1; }",
        &[],
    );
    app.script(
        "bindings",
        &format!("Guard::new().keep({ops:?}).link_for_dependents();"),
    );
    app.script("app", "Guard::new().rpath(Rpath::None).link();");
    run(&mut app.cargo("build")).warned("not-relocatable");
    assert!(names_a_path_in(&app.binary(), &ops));
}

#[test]
fn the_rpath_variable_reaches_the_library() {
    let app = library(CALL, cuda_stand_in);
    let lib = app.libtorch.join("lib");
    for value in ["none", "origin:lib"] {
        run(app.cargo("build").env("TORCH_LINK_GUARD_RPATH", value)).quiet();
        assert!(!names_a_path_in(&app.binary(), &app.libtorch));
        assert_loads_cuda(
            &app.binary(),
            &app.libtorch,
            &[("LD_LIBRARY_PATH", lib.as_os_str())],
        );
    }
}

#[test]
fn two_libraries_meet_in_one_program() {
    let app = library(CALL, cuda_stand_in);
    let manifest = std::fs::read_to_string(app.root.join("bindings/Cargo.toml")).unwrap();
    app.write(
        "second/Cargo.toml",
        &manifest.replace("_bindings", "_second"),
    );
    app.write("second/src/lib.rs", "pub use sys::threads;");
    app.script("second", CALL);
    app.manifest(
        "app",
        &format!(
            "[dependencies.second]\npackage = \"{}_second\"\npath = \"../second\"",
            app.name
        ),
    );
    app.write(
        "app/src/main.rs",
        &MAIN.replace("> 0", "== second::threads()"),
    );
    for linker in ["", "-Clink-arg=-fuse-ld=bfd"] {
        run(app.cargo("build").env("RUSTFLAGS", linker)).quiet();
        assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    }
}

#[test]
fn a_bundle_leaves_the_install_behind() {
    let app = library(CALL, cuda_stand_in);
    succeed(&mut app.cargo("build"));
    succeed(&mut bundle(&app.binary(), &app.path("dist")));
    let holds_path = |program: &Path| {
        String::from_utf8_lossy(&std::fs::read(program).unwrap())
            .contains(app.libtorch.to_str().unwrap())
    };
    assert!(holds_path(&app.binary()) && !holds_path(&app.path("dist").join(&app.name)));
    std::fs::remove_dir_all(&app.libtorch).unwrap();
    assert!(mapped(&app.binary(), &[]).is_none());
    answer(cli("check").arg(app.binary())).fails("library-not-found", "libtorch_cpu.so");
    let files = mapped(&app.path("dist").join(&app.name), &[]).unwrap();
    assert!(files["libtorch_cuda.so"].starts_with(app.path("dist").canonicalize().unwrap()));
}

#[test]
fn link_in_a_library_points_to_the_call_and_can_be_allowed_alone() {
    let app = library("link();", cuda_stand_in);
    let build = run(&mut app.cargo("build")).warned("package-is-library");
    assert!(build.stderr.contains("link_for_dependents()"));
    for code in ["package-is-library", "verification-unavailable"] {
        run(app.cargo("build").env("TORCH_LINK_GUARD_ALLOW", code)).quiet();
    }
    run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_ALLOW", "hook-unavailable"))
    .warned("package-is-library");
}

#[test]
fn a_library_that_exports_nothing_cannot_be_kept_for_dependents() {
    let app = library(CALL, cuda_stand_in);
    let silent = shared_library(&app.path("ops/libsilent.so"), "", &[]);
    run(app.cargo("build").env("TORCH_LINK_GUARD_KEEP", &silent)).warned("backend-not-linked");
    assert!(
        !mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libsilent.so")
    );
    app.script("app", "link();");
    succeed(app.cargo("build").env("TORCH_LINK_GUARD_KEEP", &silent));
    assert!(
        mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libsilent.so")
    );
}
