//! What runs at each level of `check` and `bundle`, and what never does.

use super::*;

#[test]
fn each_level_runs_only_its_own_share_and_never_main() {
    let scene = Scene::new();
    let [of_library, of_program] = ["library", "program"].map(|name| scene.path(name));
    let library = shared_library(
        &scene.path("lib x:$y/libops.so"),
        &constructor(&marking(&of_library)),
        &[],
    );
    std::os::unix::fs::symlink(library.parent().unwrap(), scene.path("ops")).unwrap();
    let app = scene.program(
        &marking(&of_program),
        &[
            scene.path("ops/libops.so").to_str().unwrap(),
            &rpath(&scene.path("ops")),
        ],
    );
    let counts = || [&of_library, &of_program, &scene.path("ran")].map(|file| marks(file));

    let plain = succeed(cli("check").arg(&app)).stdout;
    assert!(
        plain
            .lines()
            .last()
            .unwrap()
            .starts_with("Only files were read")
    );
    assert_eq!(counts(), [0, 0, 0]);
    assert_eq!(
        answer(&mut check("libraries", &app)).quiet().steps(),
        ON_THE_CPU
    );
    assert_eq!(counts(), [1, 0, 0]);
    std::fs::create_dir(scene.path("odd tmp")).unwrap();
    let verdict = answer(check("Program", &app).env("TMPDIR", scene.path("odd tmp"))).quiet();
    assert_eq!(
        (verdict.steps(), counts()),
        (ON_THE_CPU.to_vec(), [2, 1, 0])
    );
    succeed(&mut command(&app));
    assert_eq!(counts(), [3, 2, 1]);
}

#[test]
fn a_projects_table_cannot_make_check_run_a_file() {
    let scene = Scene::new();
    let started = scene.path("started");
    let built = scene.program(&marking(&started), &[]);
    write(
        scene.path("Cargo.toml"),
        "[package]\nname = 'app'\n[package.metadata.torch-link-guard]\ntrial = 'program'\n",
    );
    let app = write(scene.path("target/debug/app"), "");
    std::fs::rename(built, &app).unwrap();
    assert!(
        succeed(cli("check").arg(&app))
            .stderr
            .contains("settings of the project")
    );
    assert_eq!(marks(&started), 0);
    answer(
        cli("check")
            .arg(&app)
            .env("TORCH_LINK_GUARD_TRIAL", "program"),
    )
    .quiet();
    assert_eq!(marks(&started), 1);
}

#[test]
fn only_the_program_shows_its_own_constructor_failing() {
    let scene = Scene::new();
    let app = scene.program(
        "puts(\"ERROR: flag 'v' was defined more than once\"); exit(0);",
        &[],
    );
    assert!(
        succeed(&mut command(&app))
            .stdout
            .contains("more than once")
    );
    answer(&mut check("libraries", &app)).quiet();
    let fix = answer(&mut check("program", &app)).fails(FAILED, app.to_str().unwrap());
    assert!(fix.contains("glog"), "{fix}");
}

#[test]
fn a_program_whose_main_cannot_be_kept_from_running_is_skipped() {
    let scene = Scene::new();
    let source = format!(
        "#include <stdio.h>\nint {NUM_THREADS}(void); void _exit(int); void _start(void) {{ {} _exit({NUM_THREADS}() < 1); }}",
        marking(&scene.path("ran"))
    );
    let lib = scene.torch.join("lib");
    let app = compile(
        "gcc",
        &scene.path("bare"),
        &source,
        &[
            "-nostartfiles",
            &format!("-L{}", lib.display()),
            KEEP_CUDA,
            &rpath(&lib),
        ],
    );
    let verdict = answer(&mut check("program", &app));
    verdict.warns(UNVERIFIED, "does not start through glibc");
    assert!(verdict.steps().is_empty() && marks(&scene.path("ran")) == 0);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_main_does_not_run_where_nothing_can_be_preloaded() {
    let scene = Scene::new();
    let app = scene.program("", &[]);
    std::fs::create_dir(scene.path("tmp")).unwrap();
    let mut check = command(tool("unshare"));
    let script = "mount -t tmpfs -o noexec none \"$TMPDIR\" && exec \"$0\" \"$@\"";
    check
        .args(["-rm", "sh", "-c", script])
        .arg(cli_path())
        .args(["check", "--trial=program"])
        .arg(app);
    answer(check.env("TMPDIR", scene.path("tmp"))).warns(UNVERIFIED, "noexec");
    assert_eq!(marks(&scene.path("ran")), 0);
}

#[test]
fn a_library_that_needs_its_program_is_skipped_without_it() {
    let scene = Scene::new();
    let library = shared_library(
        &scene.path("libneedy.so"),
        "extern int op; int *pointer = &op;",
        &[],
    );
    let app = scene.program("", &[library.to_str().unwrap(), &rpath(&scene.path(""))]);
    succeed(&mut command(&app));
    let verdict = answer(
        cli("check")
            .arg(&app)
            .env("TORCH_LINK_GUARD_TRIAL", "libraries"),
    )
    .quiet();
    assert!(
        verdict.json["trial"]["skipped"]
            .as_str()
            .unwrap()
            .contains("op")
    );
    assert_eq!(
        answer(&mut check("program", &app)).quiet().steps(),
        ON_THE_CPU
    );
}

#[test]
fn the_trial_has_the_library_path_that_the_verdict_is_about() {
    let scene = Scene::new();
    let app = c_program(&scene.path("app"), &scene.torch, &[KEEP_CUDA], "");
    let (lib, preloaded) = (
        scene.torch.join("lib"),
        shared_library(
            &scene.path("libbad.so"),
            &constructor("if (getenv(\"LD_DEBUG\")) abort();"),
            &[],
        ),
    );
    for level in ["libraries", "program"] {
        assert_eq!(
            answer(check(level, &app).env("LD_LIBRARY_PATH", &lib))
                .quiet()
                .steps(),
            ON_THE_CPU
        );
        let with_preload = |flags: &[&str]| {
            answer(
                check(level, &app)
                    .arg("--library-path")
                    .arg(&lib)
                    .args(flags)
                    .env("LD_PRELOAD", &preloaded),
            )
        };
        with_preload(&[]).fails(FAILED, "libbad.so");
        assert_eq!(with_preload(&["--clean-env"]).quiet().steps(), ON_THE_CPU);
    }
}

#[test]
fn plug_ins_that_are_named_together_are_opened_together() {
    let scene = Scene::new();
    let lib = scene.torch.join("lib");
    let plug_in = |name: &str, body: &str| {
        shared_library(
            &scene.path(name),
            &constructor(body),
            &[&format!("-L{}", lib.display()), KEEP_CUDA, &rpath(&lib)],
        )
    };
    let first = plug_in("first.so", "setenv(\"TAKEN\", \"1\", 1);");
    let second = plug_in("second.so", "if (getenv(\"TAKEN\")) abort();");
    succeed(check("program", &second).arg(&first));
    succeed(check("libraries", &first).arg(&second));
    run(check("program", &first).arg(&second)).refused(FAILED, "second.so");
}

#[test]
fn a_bundle_is_tried_before_it_is_written_and_again_only_after_a_change() {
    let scene = Scene::new();
    let (started, dist) = (scene.path("started"), scene.path("dist"));
    let library = |body: &str| shared_library(&scene.path("libops.so"), &constructor(body), &[]);
    let flags = [
        library(&marking(&started)).display().to_string(),
        rpath(&scene.path("")),
    ];
    let program = |early: &str| scene.program(early, &[&flags[0], &flags[1]]);
    let bundle =
        |app: &Path| run(bundle(app, &dist).env("TORCH_LINK_GUARD_CACHE", scene.path("cache")));

    assert!(
        bundle(&program(""))
            .ok()
            .stdout
            .contains("passed: start, backend")
    );
    let app = program("op = 2;");
    assert!(bundle(&app).ok().stdout.contains("passed earlier"));
    assert_eq!(marks(&started), 1);
    library("abort();");
    bundle(&app).refused(FAILED, "libops.so");
    assert_eq!(
        answer(&mut check("program", &dist)).quiet().steps(),
        ON_THE_CPU
    );
    assert_eq!(marks(&started), 2);
}

#[test]
fn a_program_for_another_root_is_skipped_with_the_reason() {
    let scene = Scene::new();
    let elsewhere = |level: &str| {
        answer(
            cli("check")
                .args(["--sysroot", "/"])
                .arg(scene.program("abort();", &[]))
                .env("TORCH_LINK_GUARD_TRIAL", level),
        )
    };
    let verdict = elsewhere("libraries").quiet();
    assert!(verdict.steps().is_empty() && verdict.json["trial"]["skipped"].is_string());
    elsewhere("program").warns(UNVERIFIED, "another system");
}

#[test]
fn two_copies_of_libtorch_are_an_error_under_any_names() {
    let scene = Scene::new();
    let lib = scene.torch.join("lib");
    let with_library = |source: &str| {
        let library = shared_library(&lib.join("libengine.so"), source, &[]);
        answer(cli("check").arg(scene.program("", &[library.to_str().unwrap()])))
    };
    let wrapper = format!("int {NUM_THREADS}(void) {{ return 1; }}");
    with_library(&wrapper).passes();
    with_library(&format!("{wrapper} {FOR_TRIAL}")).fails("symbol-clash", "two copies of libtorch");
}

#[test]
fn a_plug_in_for_another_libtorch_fails_after_the_first_has_loaded_its_own() {
    let scene = Scene::new();
    let later = cuda_stand_in(&scene.path("later"));
    let source = format!("int newer; int {NUM_THREADS}(void) {{ return 1; }} {FOR_TRIAL}");
    shared_library(
        &later.join("lib/libtorch_cpu.so"),
        &source,
        &["-lc10", ORIGIN],
    );
    let plug_in = |name: &str, torch: &Path, source: &str| {
        let lib = torch.join("lib");
        shared_library(
            &scene.path(name),
            source,
            &[&format!("-L{}", lib.display()), KEEP_CUDA, &rpath(&lib)],
        )
    };
    let first = plug_in("first.so", &scene.torch, "");
    let second = plug_in(
        "second.so",
        &later,
        "extern int newer; int *pointer = &newer;",
    );
    succeed(check("program", &second).arg(&first));
    run(check("program", &first).arg(&second)).refused(FAILED, "undefined symbol: newer");
    let for_python = plug_in(
        "module.so",
        &scene.torch,
        "extern int PyList_Type; int *pointer = &PyList_Type;",
    );
    answer(&mut check("program", &for_python)).warns(UNVERIFIED, "PyList_Type");
}

#[test]
fn a_constructor_finds_its_program_and_the_files_beside_it() {
    let scene = Scene::new();
    let plug_in = shared_library(&scene.path("libplug.so"), "int plug;", &[]);
    let opening = "void *dlopen(const char *, int); if (!dlopen(\"libplug.so\", 1)) abort();";
    let library = shared_library(&scene.path("libops.so"), &constructor(opening), &[]);
    let early = "char own[999] = {0}; readlink(\"/proc/self/exe\", own, 998);
        if (!strstr(own, \"/app\") || system(\"exit 7\") != 7 << 8) abort(); clearenv();";
    let app = scene.program(early, &[library.to_str().unwrap(), ORIGIN]);
    for level in ["libraries", "program"] {
        assert_eq!(answer(&mut check(level, &app)).quiet().steps(), ON_THE_CPU);
    }
    // The second bundle leaves the included file where it is.
    for _ in 0..2 {
        succeed(
            bundle(&app, &scene.path("dist"))
                .args(["--trial=program", "--include"])
                .arg(&plug_in),
        );
    }
    assert_eq!(marks(&scene.path("ran")), 0);
    succeed(&mut command(scene.path("dist/app")));
}

#[test]
fn a_program_that_glibc_would_preload_nothing_into_is_not_started() {
    let scene = Scene::new();
    let app = scene.program("", &[]);
    for (mode, naming) in [("u+s", "set-user-ID"), ("u-s,a-x", "Permission denied")] {
        succeed(command("chmod").arg(mode).arg(&app));
        answer(&mut check("program", &app)).warns(UNVERIFIED, naming);
    }
}
