//! Faults of a bundle.

use torch_link_guard_tests::*;

const BUNDLE: &str = "torch-link-guard bundle app --out dist";

/// A shell with `app`, and its bundle in `dist`.
fn with_bundle() -> Shell {
    let shell = Shell::default();
    let torch = cuda_stand_in(&shell.at("torch"));
    let body = r#"if (!dlopen("libtorch.so", RTLD_NOW)) return 2;"#;
    c_program(
        &shell.at("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        body,
    );
    shell.run(BUNDLE).ok();
    shell.is_sound("dist/app", "check dist");
    shell
}

pub fn bundle_file_missing(code: &str) {
    let mut shell = with_bundle();
    shell.enter("rm dist/libtorch.so");
    shell
        .fault(code, "dist/app", "check dist")
        .mend_by_hand("run bundle again", BUNDLE);
}

pub fn bundle_file_changed(code: &str) {
    let mut shell = with_bundle();
    shell.enter("truncate -s 100 dist/libtorch.so");
    shell
        .fault(code, "dist/app", "check dist")
        .mend_by_hand("run bundle again", BUNDLE);
    shell.enter("strip dist/app");
    let fix = shell.ask("check dist").fails(code, "app");
    assert!(fix.contains("--allow bundle-file-changed"));
    shell.is_sound("dist/app", "check dist --allow bundle-file-changed");
}

pub fn bundle_unfinished(code: &str) {
    tool("strace");
    let mut shell = with_bundle();
    shell.enter(&format!(
        "rm -r dist; ! strace -o log --inject=renameat2:signal=KILL:when=3 {BUNDLE}"
    ));
    shell
        .fault(code, "dist/app", "check dist")
        .mend_by_hand("run bundle again", BUNDLE);
}

pub fn backend_still_linked(code: &str) {
    let app = Workspace::new("link();", cuda_stand_in);
    let bundled = || answer(bundle(&app.binary(), &app.path("dist")).args(["--backend", "cpu"]));
    succeed(&mut app.cargo("build"));
    let fix = bundled().warns(code, "CUDA");
    let (variable, value) = fix
        .split_whitespace()
        .find_map(|word| word.split_once('='))
        .unwrap();
    succeed(app.cargo("build").env(variable, value));
    bundled().quiet();
    assert!(!app.path("dist/libtorch_cuda.so").exists());
    assert!(mapped(&app.path("dist").join(&app.name), &[]).is_some());
}

pub fn backend_always_loaded(code: &str) {
    let app = Workspace::new("Guard::new().load(Load::IfGpu).link();", cuda_stand_in);
    let (search, ops) = (
        format!("-L{}", app.libtorch.join("lib").display()),
        app.path("ops/libops.so"),
    );
    let build_with = |need: &str| {
        shared_library(&ops, "int ops;", &[&search, need]);
        succeed(app.cargo("build").env("TORCH_LINK_GUARD_KEEP", &ops));
        let has_backend = mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libtorch_cuda.so");
        (has_backend, answer(cli("check").arg(app.binary())))
    };
    let (has_backend, verdict) = build_with("-ltorch");
    assert!(
        has_backend
            && verdict
                .warns(code, "libops.so")
                .contains("link libops.so without -ltorch")
    );
    let (has_backend, verdict) = build_with("-ltorch_cpu");
    assert!(!has_backend && verdict.quiet().json["backend"] == "cuda");
}
