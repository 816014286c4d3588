//! What the program does when it starts, and what `check` says about that.

use super::*;

#[test]
fn the_switch_overrides_the_driver_however_it_is_typed() {
    let app = built(CALL, with_cublas);
    let program = app.binary();
    assert_loads_by_machine(&app, &program);
    for word in ["on", "1", " \"True\"\r", "YES"] {
        assert!(
            loaded(on_laptop(&program).env(SWITCH, word)).contains_key(BACKEND),
            "{word}"
        );
    }
    for (word, has_backend) in [
        ("OFF", false),
        ("0", false),
        ("'no'", false),
        ("", true),
        ("auto", true),
    ] {
        let files = loaded(on_server(&app, &program).env(SWITCH, word));
        assert_eq!(files.contains_key(BACKEND), has_backend, "{word}");
    }
    let mistyped = succeed(on_laptop(&program).env(SWITCH, "onn"));
    assert!(
        mistyped.stderr.contains("on, off or auto, and is onn"),
        "{mistyped:?}"
    );
    // A parent's failure is not this process's.
    loaded(on_laptop(&program).env("TORCH_LINK_GUARD_LOAD_ERROR", "old"));
    run(build(&app).env(SWITCH, "on")).quiet();
}

#[test]
fn a_backend_that_does_not_load_is_reported_and_never_replaced_from_elsewhere() {
    let app = built(CALL, with_cublas);
    let (program, backend) = (app.binary(), app.libtorch.join("lib").join(BACKEND));
    let (lt, aside) = (app.path("cuda/lib/libcublasLt.so.13"), app.path("aside"));
    fs::rename(&lt, &aside).unwrap();
    assert_says_why(&mut on_server(&app, &program), "libcublasLt.so.13");
    answer(cli("check").arg(&program)).fails("library-not-found", "libcublasLt.so.13");
    run(&mut build(&app)).refused("library-not-found", "libcublasLt.so.13");
    fs::rename(aside, lt).unwrap();

    let bytes = fs::read(&backend).unwrap();
    write(&backend, &bytes[..bytes.len() / 3]);
    assert_says_why(&mut on_server(&app, &program), "cut short");
    answer(cli("check").arg(&program)).fails("library-invalid", BACKEND);

    fs::remove_file(backend).unwrap();
    let decoy = write(app.path("driver").join(BACKEND), bytes);
    let mut start = on_server(&app, &program);
    assert_says_why(
        start
            .current_dir(decoy.parent().unwrap())
            .env("LD_LIBRARY_PATH", "."),
        BACKEND,
    );
    answer(
        cli("check")
            .arg(&program)
            .env("LD_LIBRARY_PATH", app.path("driver")),
    )
    .fails("library-not-found", BACKEND);
    loaded(&mut on_laptop(&program));
}

#[test]
fn check_reports_both_ways_of_starting_and_tries_the_backend() {
    let app = built(CALL, with_cublas);
    for level in ["libraries", "program"] {
        let report = answer(cli("check").arg(app.binary()).args(["--trial", level])).quiet();
        assert!(report.steps().contains(&"backend"), "{report:?}");
        let starts = &report.json["starts"];
        let count = |way: &str| starts[way]["files"].as_u64().unwrap();
        assert!(
            starts["without_driver"]["backend"].is_null()
                && starts["with_driver"]["backend"] == "cuda"
        );
        assert_eq!(count("with_driver") - count("without_driver"), 4);
    }
}

#[test]
fn rocm_and_xpu_go_by_their_own_drivers() {
    for (backend, driver) in [
        ("hip", "libhsa-runtime64.so.1"),
        ("xpu", "libze_intel_gpu.so.1"),
    ] {
        let app = built(CALL, |root| stand_in_libtorch(root, TORCH, Some(backend)));
        let has_backend = || {
            loaded(&mut on_server(&app, &app.binary()))
                .contains_key(&format!("libtorch_{backend}.so"))
        };
        assert!(!has_backend());
        shared_library(&app.path("driver").join(driver), "int driver;", &[]);
        assert!(has_backend());
    }
}

#[test]
#[ignore = "tier main"]
fn the_backend_is_there_for_the_programs_constructors_and_a_library_that_asks_earlier_is_refused() {
    let asks = "void *_ZN2at6detail12getCUDAHooksEv(void); int ops;
        __attribute__((constructor)) static void ask(void) { _ZN2at6detail12getCUDAHooksEv(); }";
    let app = Workspace::new("", |_| cuda_wheel());
    let (search, lib) = (
        format!("-L{}", app.libtorch.join("lib").display()),
        app.path("ops/libops.so"),
    );
    shared_library(&lib, asks, &[&search, "-fuse-ld=gold", "-ltorch_cpu"]);
    let constructor = r#"unsafe extern "C" { safe fn _ZN2at6detail12getCUDAHooksEv() -> usize; }
        extern "C" fn ask() { _ZN2at6detail12getCUDAHooksEv(); }
        #[used] #[unsafe(link_section = ".init_array")] static ASK: extern "C" fn() = ask;"#;
    let main = CHECKING_MAIN.replace("#![forbid(unsafe_code)]", constructor);
    app.write("app/src/main.rs", &main);
    app.script("app", CALL);
    run(build(&app).env("TORCH_LINK_GUARD_TRIAL", "program")).quiet();
    assert_loads_by_machine(&app, &app.binary());

    run(build(&app).env("TORCH_LINK_GUARD_KEEP", &lib))
        .refused("trial-failed", "have it ask later");
    succeed(
        build(&app)
            .env("TORCH_LINK_GUARD_KEEP", &lib)
            .env("TORCH_LINK_GUARD_TRIAL", "off"),
    );
    assert_says_why(
        &mut on_server(&app, &app.binary()),
        "before the backend was loaded",
    );
}

#[test]
fn a_plug_in_loads_the_backend_when_it_is_opened() {
    let app = Workspace::new(CALL, with_cublas);
    app.manifest("app", "[lib]\ncrate-type = [\"cdylib\"]");
    app.write(
        "app/src/lib.rs",
        "#[unsafe(no_mangle)] extern \"C\" fn threads() -> i32 { bindings::threads() }",
    );
    fs::remove_file(app.root.join("app/src/main.rs")).unwrap();
    run(&mut build(&app)).quiet();
    let source = PLUG_IN_HOST.replace(
        "return !dlopen(words[1], RTLD_NOW) && puts(dlerror());",
        &format!(
            "dlopen(words[1], RTLD_NOW); return !dlopen({BACKEND:?}, RTLD_NOLOAD | RTLD_LAZY);"
        ),
    );
    let host = compile("gcc", &app.path("host"), &source, &[]);
    let plug_in = app
        .output_folder("debug")
        .join(format!("lib{}.so", app.name));
    succeed(bundle(&plug_in, &app.path("dist")).args(["--gpu-dir", "cuda"]));
    for file in [app.path("dist").join(plug_in.file_name().unwrap()), plug_in] {
        assert_eq!(run(on_laptop(&host).arg(&file)).status, Some(1));
        assert_eq!(succeed(on_server(&app, &host).arg(&file)).stderr, "");
    }
}
