//! Which file a DLL's name leads to.

use super::*;

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_programs_folder_comes_before_path_in_any_letter_case() {
    let scene = Scene::new();
    scene.app_importing("Mixed.dll");
    scene.fails(&[], "library-not-found", "Mixed.dll");
    scene.dll("first/MIXED.DLL", 1, &[]);
    scene.dll("second/mixed.dll", 2, &[]);
    scene.loads(&["none", "first", "second"], "first/MIXED.DLL", 1);
    scene.loads(&["second", "first"], "second/mixed.dll", 2);
    scene.dll("bin/mIxEd.dll", 3, &[]);
    scene.loads(&["first"], "bin/mIxEd.dll", 3);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_dlls_own_folder_has_no_say() {
    let scene = Scene::new();
    scene.dll("first/inner.dll", 1, &[]);
    scene.dll("second/inner.dll", 2, &[]);
    let source =
        format!("extern \"C\" {{ int value(); {EXPORT} int outer() {{ return value(); }} }}");
    let outer = pe(&scene.path("second/outer.dll"), &source, &["inner.lib"]).with_extension("lib");
    pe(
        &scene.path("bin/app.exe"),
        &CALLS_VALUE.replace("value", "outer"),
        &[text(&outer)],
    );
    scene.loads(&["first", "second"], "first/inner.dll", 1);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_system_supplies_api_sets_and_its_own_dlls() {
    let scene = Scene::new();
    let program = "extern \"C\" { int GetCurrentProcessId(), VerLanguageNameA(int, char *, int); char name[9];
        int start() { VerLanguageNameA(9, name, 9); return 2 + !GetCurrentProcessId(); } }";
    let import = |dll: &str, name: &str| scene.import(dll, &[&format!("/export:{name}=value")]);
    let imports = [
        import(
            "api-ms-win-core-processthreads-l1-1-0.dll",
            "GetCurrentProcessId",
        ),
        import("VERSION.dll", "VerLanguageNameA"),
    ];
    pe(
        &scene.path("bin/app.exe"),
        program,
        &[&imports[0], &imports[1]],
    );
    // Neither is taken from PATH.
    scene.dll("first/version.dll", 1, &[]);
    scene.dll("first/api-ms-win-core-processthreads-l1-1-0.dll", 1, &[]);
    assert_eq!(scene.status(&["first"]), Some(2));
    assert_eq!(
        answer(&mut scene.check(&["first"])).passes().json["libraries"],
        json!([])
    );
    // With the real folders to look in, the same answer comes from the files.
    let found = answer(
        scene
            .check(&["first"])
            .arg("--sysroot")
            .arg(scene.wine.drive()),
    )
    .passes()
    .json;
    assert_eq!(found["libraries"][0]["found_by"], "system-folder");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_dll_for_another_cpu_is_passed_over_and_a_damaged_one_is_not() {
    let scene = Scene::new();
    scene.app_importing("part.dll");
    scene.dll("right/part.dll", 2, &[]);
    for cpu in ["aarch64", "i686"] {
        pe_for(
            cpu,
            &scene.path("wrong/part.dll"),
            &format!("extern \"C\" {EXPORT} int value() {{ return 3; }}"),
            &["/safeseh:no"],
        );
        scene.fails(&["wrong"], "library-invalid", "not x86_64");
    }
    scene.loads(&["wrong", "right"], "right/part.dll", 2);
    write(
        scene.path("wrong/part.dll"),
        "version https://git-lfs.github.com/spec/v1\n".repeat(9),
    );
    scene.fails(&["wrong", "right"], "library-invalid", "Git LFS");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_a_stray_part_beside_the_program_is_blamed_and_not_the_whole_install() {
    let scene = Scene::new();
    let (lib, old) = (
        cuda_libtorch(&scene.path("torch")).join("lib"),
        libtorch(&scene.path("old"), 14, &[]),
    );
    let search = format!("/libpath:{}", text(&lib));
    pe(
        &scene.path("bin/app.exe"),
        CALLS_TORCH,
        &[&search, "torch_cpu.lib", "torch_cuda.lib", KEEP_CUDA],
    );
    let stray = scene.path("bin/torch_cpu.dll");
    fs::copy(old.join("lib/torch_cpu.dll"), &stray).unwrap();
    assert_eq!(scene.status(&["torch/lib"]), Some(141));
    let fix = format!(
        "remove the libtorch files from {}",
        text(&scene.path("bin"))
    );
    answer(&mut scene.check(&["torch/lib"])).fails("library-shadowed", &fix);
    fs::remove_file(stray).unwrap();
    scene.loads(&["torch/lib"], "torch/lib/torch_cpu.dll", 151);
}
