//! CUDA and cuDNN in folders that libtorch cannot find alone.

use std::path::{Path, PathBuf};

use torch_link_guard_tests::*;

/// A libtorch whose backend needs a cuDNN that lies in `private/lib64` beside it.
fn libtorch_with(search_path: &str, root: &Path) -> PathBuf {
    stand_in_libtorch(root, TORCH, Some("cuda"));
    let private = root.with_file_name("private");
    let cudnn = shared_library(
        &private.join("lib64/libcudnn.so.9"),
        "int cudnn(void) { return 9; }",
        &[],
    );
    write(
        private.join("include/cudnn_version.h"),
        "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 3\n#define CUDNN_PATCHLEVEL 1\n",
    );
    let source = "int cudnn(void); int _ZN2at4cuda9warp_sizeEv(void) { return cudnn(); }";
    shared_library(
        &root.join("lib/libtorch_cuda.so"),
        source,
        &[search_path, "-ltorch_cpu", cudnn.to_str().unwrap()],
    );
    root.to_owned()
}

#[test]
fn a_cudnn_named_only_by_a_variable_is_found_with_an_empty_environment() {
    // A RUNPATH in libtorch turns the program's rpath off, which takes another remedy.
    for search_path in [ORIGIN, &runpath(Path::new("$ORIGIN"))] {
        let app = Workspace::new("link();", |root| libtorch_with(search_path, root));
        run(&mut app.cargo("build")).refused("library-not-found", "CUDNN_HOME");
        succeed(app.cargo("build").env("TORCH_LINK_GUARD_VERIFY", "off"));
        assert!(mapped(&app.binary(), &[]).is_none());
        succeed(app.cargo("build").env("CUDNN_HOME", app.path("private")));
        assert_eq!(
            mapped(&app.binary(), &[]).unwrap()["libcudnn.so.9"],
            app.path("private/lib64/libcudnn.so.9")
        );
    }
}

#[test]
#[ignore = "tier main"]
fn the_real_wheel_runs_with_its_cudnn_moved_to_a_private_folder() {
    let app = Workspace::new("link();", cuda_wheel_twin);
    std::fs::rename(app.libtorch.join("../nvidia/cudnn"), app.path("private")).unwrap();
    run(&mut app.cargo("build")).refused("library-not-found", "libcudnn.so.9");
    // This call opens one of cuDNN's parts.
    let main = r#"unsafe extern "C" { fn dlsym(_: usize, name: *const std::ffi::c_char) -> extern "C" fn() -> usize; }
        fn main() { assert!(bindings::threads() > 0); print!("{}", unsafe { dlsym(0, c"cudnnGetVersion".as_ptr()) }()); }"#;
    app.write("app/src/main.rs", main);
    succeed(app.cargo("build").env("CUDNN_ROOT", app.path("private")));
    assert_eq!(
        succeed(command(app.binary()).env_clear()).stdout,
        cudnn_number().to_string()
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_each_convention_leads_to_the_library() {
    tool("pkg-config");
    let folder = scratch();
    let (root, private) = (
        libtorch_with(ORIGIN, &folder.path().join("libtorch")),
        folder.path().join("private"),
    );
    let library = private.join("lib64/libcudnn.so.9");
    compile("gcc", &private.join("bin/nvcc"), "int main(void) {}", &[]);
    let with_nvcc = first_on_path(&private.join("bin"));
    let description = format!(
        "libdir={}\nName: cudart\nDescription: x\nVersion: 13.2\nLibs: -L${{libdir}} -lcudart\n",
        private.join("lib64").display()
    );
    write(folder.path().join("pc/cudart-13.2.pc"), description);
    let doctor = || {
        let mut doctor = cli("doctor");
        doctor.env("LIBTORCH", &root).current_dir(folder.path());
        doctor
    };
    answer(&mut doctor()).fails("library-not-found", "libcudnn.so.9");
    let prefixes = [
        "CUDA_HOME",
        "CUDA_PATH",
        "CUDA_ROOT",
        "CUDNN_PATH",
        "CONDA_PREFIX",
        "TORCH_LINK_GUARD_SEARCH",
    ]
    .map(|name| (name, private.clone()));
    let others = [
        ("CUDNN_LIBRARY", library.clone()),
        ("PATH", with_nvcc.into()),
        ("PKG_CONFIG_PATH", folder.path().join("pc")),
    ];
    for (variable, value) in prefixes.into_iter().chain(others) {
        let found = answer(doctor().env(variable, value)).passes().json;
        assert_eq!(
            (
                found["cudnn"]["path"].as_str(),
                found["cudnn"]["version"].as_str()
            ),
            (library.to_str(), Some("9.3.1")),
            "{variable}"
        );
    }
    for place in [
        "usr/local/cuda-13.2/targets/x86_64-linux/lib",
        "usr/lib/aarch64-linux-gnu/tegra",
    ] {
        let system = scratch();
        let copy = write(
            system.path().join(place).join("libcudnn.so.9"),
            std::fs::read(&library).unwrap(),
        );
        assert_eq!(
            answer(doctor().env("TORCH_LINK_GUARD_SYSROOT", system.path())).json["cudnn"]["path"]
                .as_str(),
            copy.to_str()
        );
    }
    std::fs::rename(
        &private,
        write(folder.path().join("nvidia/marker"), "").with_file_name("cudnn"),
    )
    .unwrap();
    assert!(
        answer(&mut doctor()).passes().json["cudnn"]["path"]
            .as_str()
            .unwrap()
            .contains("nvidia/cudnn")
    );
}

#[test]
fn another_major_version_is_named_and_stubs_are_never_used() {
    let folder = scratch();
    let root = libtorch_with(ORIGIN, &folder.path().join("libtorch"));
    let doctor = |variable: &str, value: &str| {
        answer(
            cli("doctor")
                .env("LIBTORCH", &root)
                .env(variable, folder.path().join(value))
                .current_dir(folder.path()),
        )
    };
    shared_library(
        &folder.path().join("old/lib/libcudnn.so.8"),
        "int cudnn;",
        &[],
    );
    doctor("CUDNN_HOME", "old").fails("cudnn-version-mismatch", "libcudnn.so.8");
    shared_library(
        &folder.path().join("toolkit/stubs/libcudnn.so.9"),
        "int cudnn;",
        &[],
    );
    doctor("CUDNN_LIB_DIR", "toolkit/stubs").fails("library-not-found", "libcudnn.so.9");
}

#[test]
fn every_entry_point_names_another_cudnn_in_a_search_folder_alike() {
    let app = Workspace::new("link();", |root| libtorch_with(ORIGIN, root));
    let folder = app.path("private/lib64");
    std::fs::rename(folder.join("libcudnn.so.9"), folder.join("libcudnn.so.8")).unwrap();
    let searching = |command: &mut std::process::Command| {
        let ran = run(command
            .env("LIBTORCH", &app.libtorch)
            .env("TORCH_LINK_GUARD_SEARCH", app.path("private")));
        assert!(!format!("{ran:?}").contains("library-not-found"), "{ran:?}");
        ran.refused("cudnn-version-mismatch", "libcudnn.so.8");
    };
    searching(&mut app.cargo("build"));
    // Now only the hook objects.
    app.script("app", "verify();");
    let flags = [KEEP_CUDA, &rpath(&app.libtorch.join("lib"))];
    searching(
        app.cargo("rustc")
            .arg("--")
            .args(flags.map(|flag| format!("-Clink-arg={flag}"))),
    );
    let program = c_program(&app.path("program"), &app.libtorch, &flags, "");
    assert!(mapped(&program, &[]).is_none());
    searching(cli("check").arg(&program));
    searching(&mut bundle(&program, &app.path("dist")));
    searching(cli("doctor").current_dir(app.path("")));
}
