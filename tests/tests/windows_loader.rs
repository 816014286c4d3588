//! The PE model, with Wine's loader as the oracle.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use torch_link_guard_tests::platforms::text;
use torch_link_guard_tests::platforms::windows::{
    EXPORT, KEEP_CUDA, MSVC, Wine, cuda_libtorch, libtorch, pe, pe_for,
};
use torch_link_guard_tests::*;

const CALLS_VALUE: &str = "extern \"C\" { int value(); int start() { return value(); } }";
const CALLS_TORCH: &str = "namespace at { int get_num_threads(); } extern \"C\" int start() { return at::get_num_threads(); }";

/// `bin/app.exe` exits with what `value()` returns, which tells which DLL supplied it.
struct Scene {
    wine: Wine,
    folder: tempfile::TempDir,
}

impl Scene {
    fn new() -> Self {
        Self {
            wine: Wine::find(),
            folder: scratch(),
        }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn dll(&self, relative: &str, value: i32, flags: &[&str]) -> PathBuf {
        pe(
            &self.path(relative),
            &format!("extern \"C\" {EXPORT} int value() {{ return {value}; }}"),
            flags,
        )
    }

    /// The import library of a DLL that is made with `flags`, and then lies nowhere on the way.
    fn import(&self, name: &str, flags: &[&str]) -> String {
        let dll = pe(
            &self.path("imports").join(name),
            "extern \"C\" int value() { return 1; }",
            flags,
        );
        text(&dll.with_extension("lib")).to_owned()
    }

    fn app_importing(&self, name: &str) {
        pe(
            &self.path("bin/app.exe"),
            CALLS_VALUE,
            &[&self.import(name, &["/export:value"])],
        );
    }

    fn check(&self, path: &[&str]) -> std::process::Command {
        let mut check = cli("check");
        check
            .args(["--backend", "auto"])
            .arg(self.path("bin/app.exe"));
        check.args(
            path.iter()
                .flat_map(|folder| ["--library-path".into(), self.path(folder)]),
        );
        check
    }

    fn status(&self, path: &[&str]) -> Option<i32> {
        let path: Vec<PathBuf> = path.iter().map(|folder| self.path(folder)).collect();
        self.wine
            .run(
                &self.path("bin/app.exe"),
                &path.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
            )
            .status
    }

    #[track_caller]
    fn loads(&self, path: &[&str], file: &str, value: i32) {
        assert_eq!(self.status(path), Some(value));
        let found = answer(&mut self.check(path)).passes().json;
        let libraries = found["libraries"].as_array().unwrap();
        assert!(
            libraries
                .iter()
                .any(|library| library["path"] == text(&self.path(file))),
            "{libraries:#?}"
        );
    }

    /// 53 is the low byte of 0xc0000135. For a missing export, Wine ends the program with 1 at the call.
    #[track_caller]
    fn fails(&self, path: &[&str], code: &str, naming: &str) {
        let status = self.status(path);
        assert!(matches!(status, Some(1 | 53)), "{status:?}");
        answer(&mut self.check(path)).fails(code, naming);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_programs_folder_comes_before_path_in_any_letter_case() {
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
#[ignore = "needs tests/setup"]
fn a_dlls_own_folder_has_no_say() {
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
#[ignore = "needs tests/setup"]
fn the_system_supplies_api_sets_and_its_own_dlls() {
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
#[ignore = "needs tests/setup"]
fn a_dll_for_another_cpu_is_passed_over_and_a_damaged_one_is_not() {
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
#[ignore = "needs tests/setup"]
fn exports_are_matched_by_name_and_by_ordinal() {
    let scene = Scene::new();
    let dll = |export: &str| {
        pe(
            &scene.path("bin/part.dll"),
            "extern \"C\" int value() { return 3; }",
            &[export],
        )
    };
    scene.app_importing("part.dll");
    dll("/export:Value=value");
    scene.fails(&[], "symbol-missing", "value");
    pe(
        &scene.path("bin/app.exe"),
        CALLS_VALUE,
        &[&scene.import("part.dll", &["/export:value,@7,NONAME"])],
    );
    dll("/export:other=value,@7");
    scene.loads(&[], "bin/part.dll", 3);
    dll("/export:value,@8");
    scene.fails(&[], "symbol-missing", "#7");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_forwarded_export_loads_its_target() {
    let scene = Scene::new();
    scene.app_importing("front.dll");
    pe(
        &scene.path("bin/front.dll"),
        "",
        &["/export:value=back.value", "/export:unused=absent.value"],
    );
    scene.fails(&[], "library-not-found", "back.dll");
    scene.dll("first/back.dll", 4, &[]);
    scene.loads(&["first"], "first/back.dll", 4);
    pe(
        &scene.path("first/back.dll"),
        &format!("{EXPORT} int other;"),
        &[],
    );
    scene.fails(&["first"], "symbol-missing", "value");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_delayed_import_is_not_needed_to_start() {
    let scene = Scene::new();
    let helper = "extern \"C\" void *__delayLoadHelper2(void *, void *) { return 0; }";
    let program = format!(
        "{helper} extern \"C\" {{ int value(), used; int start() {{ return used ? value() : 2; }} }}"
    );
    pe(
        &scene.path("bin/app.exe"),
        &program,
        &[
            &scene.import("late.dll", &["/export:value"]),
            "/delayload:late.dll",
        ],
    );
    assert_eq!(scene.status(&[]), Some(2));
    answer(&mut scene.check(&[])).warns("companion-missing", "late.dll");
    scene.dll("bin/late.dll", 1, &[]);
    assert_eq!(
        answer(&mut scene.check(&[])).passes().json["libraries"][0]["on_demand"],
        true
    );

    // What a DLL of the system may load later is no concern of the program's.
    let source = format!(
        "{helper} extern \"C\" {{ int value(); {EXPORT} int shell() {{ return value(); }} }}"
    );
    let flags = [
        &scene.import("absent.dll", &["/export:value"]),
        "/delayload:absent.dll",
    ];
    let shell = pe(
        &scene.path("root/Windows/System32/shell.dll"),
        &source,
        &flags,
    )
    .with_extension("lib");
    pe(
        &scene.path("bin/app.exe"),
        &CALLS_VALUE.replace("value", "shell"),
        &[text(&shell)],
    );
    assert_eq!(
        answer(scene.check(&[]).arg("--sysroot").arg(scene.path("root"))).json["diagnostics"],
        json!([])
    );

    // A backend that is loaded only on a first call never registers itself.
    let lib = cuda_libtorch(&scene.path("torch")).join("lib");
    let search = format!("/libpath:{}", text(&lib));
    let flags = [
        &search,
        "torch_cpu.lib",
        "torch_cuda.lib",
        KEEP_CUDA,
        "/delayload:torch_cuda.dll",
    ];
    pe(
        &scene.path("bin/app.exe"),
        &format!("{helper} {CALLS_TORCH}"),
        &flags,
    );
    assert_eq!(scene.status(&["torch/lib"]), Some(150));
    answer(&mut scene.check(&["torch/lib"])).fails("backend-not-linked", "torch_cuda.dll");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_debug_libtorch_does_not_go_with_a_release_program() {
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
#[ignore = "needs tests/setup"]
fn the_real_wheel_is_read() {
    let (wheel, scene) = (installed("wheel-windows").join("torch"), Scene::new());
    let mut doctor = cli("doctor");
    doctor
        .args(["--target", MSVC, "--backend", "auto"])
        .env("LIBTORCH", &wheel)
        .current_dir(scene.path(""));
    let facts = answer(&mut doctor).passes().json;
    assert_eq!(facts["diagnostics"], json!([]));
    for (fact, value) in [
        ("version", json!("2.15.0")),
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
