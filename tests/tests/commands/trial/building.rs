//! The trial in `cargo build`.

use torch_link_guard_tests::model_files::{returning, zip};

use super::*;

fn keeping(body: &str, app: &Workspace) -> PathBuf {
    shared_library(&app.root.join("app/libops.so"), &constructor(body), &[])
}

#[test]
fn the_build_starts_a_kept_library_once_for_each_change_of_it() {
    let app = Workspace::new("Guard::new().keep(\"./libops.so\").link();", cuda_stand_in);
    let started = app.path("started");
    let hides_gpu = "if (strcmp(getenv(\"CUDA_VISIBLE_DEVICES\"), \"-1\")) abort();";
    keeping(&format!("{} {hides_gpu}", marking(&started)), &app);
    run(&mut app.cargo("build")).quiet();
    for file in ["app/src/main.rs", "app/build.rs"] {
        app.append(file, "// changed");
        run(&mut app.cargo("build")).quiet();
    }
    assert_eq!(marks(&started), 1);

    // Cargo overlooks a file with an old date, so the hook has to notice it.
    let library = keeping("fputs(\"registered twice\", stderr); abort();", &app);
    succeed(command("touch").args(["-d", "2020-01-01"]).arg(library));
    app.append("app/src/main.rs", "// changed");
    run(&mut app.cargo("build")).refused(FAILED, "registered twice");
    app.append("app/build.rs", "// changed");
    run(&mut app.cargo("check")).refused(FAILED, "registered twice");
    run(app.cargo("build").env("TORCH_LINK_GUARD_VERIFY", "warn")).warned(FAILED);
    run(app.cargo("build").env("TORCH_LINK_GUARD_TRIAL", "off")).quiet();
    assert_eq!(mapped(&app.binary(), &[]), None);
}

#[test]
fn the_level_program_starts_each_linked_file() {
    let app = Workspace::new("link();", cuda_stand_in);
    app.append(
        "app/src/main.rs",
        "extern \"C\" fn early() { if std::env::var_os(\"BREAK\").is_some() { eprintln!(\"too early\"); std::process::exit(0) } }
        #[used] #[unsafe(link_section = \".init_array\")] static EARLY: extern \"C\" fn() = early;",
    );
    run(app.cargo("build").env("BREAK", "1")).quiet();
    app.script("app", "Guard::new().trial(Trial::Program).link();");
    run(app.cargo("build").env("BREAK", "1")).refused(FAILED, "too early");
    run(&mut app.cargo("build")).quiet();
    run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_RPATH", "origin:lib"))
    .quiet();

    app.script("app", "");
    app.script(
        "bindings",
        "Guard::new().trial(Trial::Program).link_for_dependents();",
    );
    run(&mut app.cargo("build")).warned(UNVERIFIED);
}

#[test]
fn the_build_refuses_a_model_with_a_wrong_checksum() {
    let app = Workspace::new("Guard::new().model(\"model.pt\").link();", cuda_stand_in);
    let model = write(app.root.join("app/model.pt"), returning("x"));
    run(&mut app.cargo("build")).quiet();
    write(&model, zip(&[("data/0", b"weights")], 1));
    for _ in 0..2 {
        run(&mut app.cargo("build")).refused("model-corrupt", "checksum");
    }
}

#[test]
fn a_change_of_a_library_that_a_constructor_opens_is_tried_too() {
    let app = Workspace::new("Guard::new().keep(\"./libops.so\").link();", cuda_stand_in);
    let plug_in =
        |body: &str| shared_library(&app.root.join("app/libplug.so"), &constructor(body), &[]);
    keeping(
        "void *dlopen(const char *, int); dlopen(\"libplug.so\", 1);",
        &app,
    );
    plug_in("");
    run(&mut app.cargo("build")).quiet();
    plug_in("abort();");
    app.append("app/build.rs", "// changed");
    run(&mut app.cargo("build")).refused(FAILED, "libplug.so");
}

#[test]
fn a_library_that_needs_its_program_builds_at_the_level_that_the_fix_names() {
    let app = Workspace::new("Guard::new().keep(\"./libops.so\").link();", cuda_stand_in);
    let body = "char own[999] = {0}; readlink(\"/proc/self/exe\", own, 998); if (!strstr(strrchr(own, '/'), \"app_\")) abort();";
    keeping(body, &app);
    run(&mut app.cargo("build")).refused(FAILED, "set the trial to `program`");
    run(app.cargo("build").env("TORCH_LINK_GUARD_TRIAL", "program")).quiet();
    assert!(mapped(&app.binary(), &[]).is_some());
}
