//! Imports by name and ordinal, forwarded and delayed.

use super::*;

#[test]
#[ignore = "tier windows"]
fn tier_windows_exports_are_matched_by_name_and_by_ordinal() {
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
#[ignore = "tier windows"]
fn tier_windows_a_forwarded_export_loads_its_target() {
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
#[ignore = "tier windows"]
fn tier_windows_a_delayed_import_is_not_needed_to_start() {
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
