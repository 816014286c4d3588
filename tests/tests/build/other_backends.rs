//! ROCm, XPU and static builds of libtorch, as stand-ins.

use std::path::{Path, PathBuf};

use torch_link_guard_tests::platforms::{quietly, text};
use torch_link_guard_tests::*;

#[test]
fn rocm_and_xpu_are_kept_like_cuda() {
    for (suffix, word, title) in [("hip", "rocm", "ROCm"), ("xpu", "xpu", "XPU")] {
        let app = Workspace::new("", |root| stand_in_libtorch(root, TORCH, Some(suffix)));
        let (lib, backend) = (app.libtorch.join("lib"), format!("libtorch_{suffix}.so"));
        succeed(&mut app.cargo("build"));
        assert!(
            !mapped(&app.binary(), &[("LD_LIBRARY_PATH", lib.as_ref())])
                .unwrap()
                .contains_key(&backend)
        );
        answer(
            cli("check")
                .arg("--library-path")
                .arg(&lib)
                .arg(app.binary()),
        )
        .fails("backend-not-linked", &backend);

        app.script("app", "link();");
        run(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", "cuda"))
            .refused("libtorch-cpu-only", title);
        quietly(run(&mut app.cargo("build")));
        assert!(mapped(&app.binary(), &[]).unwrap().contains_key(&backend));
        assert_eq!(
            answer(cli("check").args(["--backend", word]).arg(app.binary()))
                .passes()
                .json["backend"],
            word
        );
    }
}

#[test]
fn the_rocm_runtime_is_found_through_rocm_path() {
    let app = Workspace::new("link();", |root| {
        stand_in_libtorch(root, TORCH, Some("hip"))
    });
    let runtime = shared_library(&app.path("rocm/lib/libamdhip64.so.7"), "", &[]);
    shared_library(
        &app.libtorch.join("lib/libtorch_hip.so"),
        "void hip(void) {}",
        &[text(&runtime)],
    );
    run(&mut app.cargo("build")).refused("library-not-found", "libamdhip64.so.7");
    quietly(run(app.cargo("build").env("ROCM_PATH", app.path("rocm"))));
    assert_eq!(
        mapped(&app.binary(), &[]).unwrap()["libamdhip64.so.7"],
        runtime
    );
}

/// Both halves use this template, so its name proves nothing about either.
const SHARED_CODE: &str =
    "namespace std { template <class T> __attribute__((noinline)) T twice(T x) { return x + x; } }";

fn archive(root: &Path, stem: &str, source: &str) {
    let object = compile(
        "g++",
        &root.join(format!("lib/{stem}.o")),
        &format!("{SHARED_CODE} {source}"),
        &["-c", "-fPIC"],
    );
    succeed(
        command("ar")
            .arg("rcs")
            .arg(root.join(format!("lib/lib{stem}.a")))
            .arg(object),
    );
}

/// `at::get_num_threads()` is 2 until the backend registers itself, and then 4.
fn static_libtorch(root: &Path, hooks: &str) -> PathBuf {
    let core = "namespace c10 { struct Error { virtual void what(); }; void Error::what() {} Error error; void *seen; }
        int count = 1;
        namespace at { int get_num_threads() { c10::seen = &c10::error; return std::twice(count); } }";
    archive(root, "torch_cpu", core);
    let backend = format!(
        "extern int count;
        namespace at::cuda::detail {{ struct {hooks} {{ {hooks}() {{ count = std::twice(1); }} virtual void init(); }};
        void {hooks}::init() {{}} {hooks} hooks; }}"
    );
    archive(root, "torch_cuda", &backend);
    write_version(root, TORCH);
    root.to_owned()
}

/// Builds as torch-sys does under `LIBTORCH_STATIC`, with `modifiers` on the backend's archive.
fn build_static(app: &Workspace, modifiers: &str, flags: &[&str]) -> Ran {
    let directives = [
        format!("search=native={}/lib", text(&app.libtorch)),
        format!("lib=static{modifiers}=torch_cuda"),
        "lib=static=torch_cpu".to_owned(),
        "lib=stdc++".to_owned(),
    ];
    let lines = directives
        .map(|directive| format!("println!(\"cargo:rustc-link-{directive}\");"))
        .concat();
    app.write("sys/build.rs", &format!("fn main() {{ {lines} }}"));
    app.write(
        "app/src/main.rs",
        "fn main() { print!(\"{}\", bindings::threads()); }",
    );
    run(app
        .cargo("rustc")
        .arg("--")
        .args(flags)
        .env("LIBTORCH_STATIC", "1"))
}

const WHOLE: &str = ":+whole-archive,-bundle";

#[test]
#[ignore = "tier main"]
fn a_static_backend_must_be_in_the_binary() {
    tool("g++");
    let app = Workspace::new("", |root| static_libtorch(root, "CUDAHooks"));
    build_static(&app, "", &[]).ok();
    assert_eq!(succeed(&mut command(app.binary())).stdout, "2");
    answer(cli("check").arg(app.binary())).fails("backend-not-linked", "+whole-archive");

    app.script("app", "link();");
    for flags in [&[][..], &["-Cstrip=symbols"]] {
        build_static(&app, "", flags)
            .refused("backend-not-linked", &format!("static{WHOLE}=torch_cuda"));
        quietly(build_static(&app, WHOLE, flags));
        assert_eq!(succeed(&mut command(app.binary())).stdout, "4");
        answer(cli("check").arg(app.binary())).passes();
    }
    run(&mut app.cargo("build")).refused("libtorch-not-found", "LIBTORCH_STATIC=1");

    app.script("app", "Guard::new().load(Load::IfGpu).link();");
    let late = build_static(&app, WHOLE, &[]).warned("backend-always-loaded");
    assert!(late.stderr.contains("linked statically"), "{late:?}");
    assert_eq!(succeed(&mut command(app.binary())).stdout, "4");
}

#[test]
#[ignore = "tier main"]
fn a_static_backend_without_the_known_marker_is_never_passed_in_silence() {
    tool("g++");
    let app = Workspace::new("link();", |root| static_libtorch(root, "Renamed"));
    quietly(build_static(&app, WHOLE, &[]));
    assert!(
        build_static(&app, "", &[])
            .ok()
            .stderr
            .contains("[static-backend-unverified]")
    );
}
