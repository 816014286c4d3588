//! `Load::IfGpu` for the MSVC target, under Wine. The program prints 151 with the backend, and 150 without it.

use std::fs;
use std::path::Path;

use torch_link_guard_tests::platforms::quietly;
use torch_link_guard_tests::platforms::windows::{EXPORT, Msvc, backend, cuda_libtorch, pe};
use torch_link_guard_tests::*;

const CALL: &str = "Guard::new().load(Load::IfGpu).link();";

#[track_caller]
fn assert_loads_by_machine(app: &Msvc, program: &Path) {
    let driver = pe(
        &app.path("driver/nvcuda.dll"),
        &format!("{EXPORT} int driver;"),
        &[],
    );
    for (path, printed) in [(&[][..], "150"), (&[driver.parent().unwrap()], "151")] {
        let ran = app.wine.run(program, path).ok();
        assert_eq!((&*ran.stdout, &*ran.stderr), (printed, ""));
    }
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_each_call_loads_the_backend_only_with_a_driver() {
    let app = Msvc::new(CALL, cuda_libtorch);
    let optimised = [
        ("CARGO_PROFILE_DEV_OPT_LEVEL", "2"),
        ("CARGO_PROFILE_DEV_LTO", "fat"),
    ];
    quietly(run(app.cargo("build").envs(optimised)));
    assert_loads_by_machine(&app, &app.binary());
    let forced = succeed(app.cargo("run").env("TORCH_LINK_GUARD_GPU_BACKEND", "On "));
    assert_eq!(forced.stdout, "151");
    assert_eq!(
        answer(cli("check").arg(app.binary())).quiet().json["starts"]["driver"][0],
        "nvcuda.dll"
    );

    for (library, program) in [
        ("link_for_dependents();", CALL),
        ("Guard::new().load(Load::IfGpu).link_for_dependents();", ""),
    ] {
        app.script("bindings", library);
        app.script("app", program);
        quietly(run(&mut app.cargo("build")));
        assert_loads_by_machine(&app, &app.binary());
    }
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_gpu_part_can_be_left_behind_and_the_current_folder_is_never_searched() {
    let app = Msvc::new(CALL, |root| {
        let lib = cuda_libtorch(root).join("lib");
        pe(
            &lib.join("cublas64_13.dll"),
            &format!("extern \"C\" {EXPORT} int blas() {{ return 0; }}"),
            &[],
        );
        backend(
            &lib.join("torch_cuda.dll"),
            "warp_size",
            &["cublas64_13.lib", "/include:blas"],
        );
        root.to_owned()
    });
    let main = r#"fn main() {
        print!("{}", bindings::threads());
        include!(env!("TORCH_LINK_GUARD_STARTUP")).err().inspect(|error| print!(" {error}"));
    }"#;
    app.write("app/src/main.rs", main);
    quietly(run(&mut app.cargo("build")));
    let (dist, driver) = (app.path("dïst"), app.path("driver"));
    let program = dist.join(app.binary().file_name().unwrap());
    let assert_says_why = |cause: &str| {
        let mut start = app.wine.command(&program, &[&driver]);
        let ran = succeed(start.current_dir(app.libtorch.join("lib")));
        let is_told = ran.stderr.lines().count() == 1
            && ran.stderr.contains(cause)
            && ran.stdout.contains(cause);
        assert!(is_told && ran.stdout.starts_with("150 "), "{ran:?}");
        assert_eq!(
            run(start.env("TORCH_LINK_GUARD_GPU_BACKEND", "on")).status,
            Some(1)
        );
    };

    answer(&mut bundle(&app.binary(), &dist)).quiet();
    assert_loads_by_machine(&app, &program);
    fs::remove_file(dist.join("cublas64_13.dll")).unwrap();
    assert_says_why("dïst\\torch_cuda.dll or a DLL that it needs");
    answer(cli("check").arg(&program)).fails("library-not-found", "cublas64_13.dll");

    answer(bundle(&app.binary(), &dist).arg("--gpu-dir=parts/gpü")).quiet();
    assert!(dist.join("parts/gpü/cublas64_13.dll").exists());
    assert_loads_by_machine(&app, &program);
    answer(cli("check").arg(&dist)).quiet();
    fs::remove_dir_all(dist.join("parts")).unwrap();
    assert_eq!(app.wine.run(&program, &[]).ok().stdout, "150");
    assert_says_why("parts\\gpü\\torch_cuda.dll is missing");
    answer(cli("check").arg(&dist)).quiet();
}
