//! The late loader reaches the program, and nothing else brings the backend back unnoticed.

use super::*;

const FOR_DEPENDENTS: &str = "Guard::new().load(Load::IfGpu).link_for_dependents();";

/// Builds each way of calling the guard with these flags. The release profile has fat LTO and `strip`.
fn exercise(app: &Workspace, flags: &str, profile: &str) {
    for (library, program) in [
        ("", CALL),
        (
            "Guard::new().load(Load::IfGpu).allow(Code::PackageIsLibrary).link();",
            CALL,
        ),
        (FOR_DEPENDENTS, ""),
        ("link_for_dependents();", CALL),
    ] {
        app.script("bindings", library);
        app.script("app", program);
        let mut cargo = build(app);
        run(cargo
            .env("RUSTFLAGS", flags)
            .args((profile == "release").then_some("--release")))
        .quiet();
        let binary = app.output_folder(profile).join(&app.name);
        assert_loads_by_machine(app, &binary);
        assert_eq!(
            answer(cli("check").arg(binary)).quiet().json["backend"],
            "cuda"
        );
    }
}

#[test]
fn every_call_works_with_each_linker() {
    let app = Workspace::new("", with_cublas);
    for flags in ["", "-Clink-arg=-fuse-ld=bfd", "-Clink-arg=-fuse-ld=gold"] {
        exercise(&app, flags, "debug");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_every_call_works_with_mold_and_under_lto_and_strip() {
    tool("clang");
    tool("mold");
    let app = Workspace::new("", with_cublas);
    exercise(&app, "-Clinker=clang -Clink-arg=-fuse-ld=mold", "debug");
    exercise(&app, "-Clink-arg=-fuse-ld=bfd", "release");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_every_real_install_loads_by_machine_even_with_gnu_ld() {
    let wheels = ["wheel-2.5.1", "wheel-1.13.1"].map(|name| installed(name).join("torch"));
    for root in wheels
        .into_iter()
        .chain([cuda_wheel(), installed("conda-cuda-2.10.0")])
    {
        let app = Workspace::new("", |_| root);
        // Like any program with tch, this one uses the C++ library, of whose functions older backends export copies.
        let import = "#[link(name = \"stdc++\")] unsafe extern \"C\" { fn _ZSt9terminatev(); }";
        let main = MAIN.replace(
            "{\n",
            "{ std::hint::black_box(_ZSt9terminatev as *const ());",
        );
        app.write("app/src/main.rs", &format!("{import} {main}"));
        for (library, program, flags) in [
            ("", CALL, "-Clink-arg=-fuse-ld=bfd"),
            (FOR_DEPENDENTS, "", ""),
        ] {
            app.script("bindings", library);
            app.script("app", program);
            run(app.cargo("build").env("RUSTFLAGS", flags)).quiet();
            assert_loads_by_machine(&app, &app.binary());
        }
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_program_for_the_cpu_leaves_the_backend_out_too() {
    let app = Workspace::new("", |_| cuda_wheel());
    let for_cpu = |call: &str| format!("Guard::new().backend(Backend::Cpu).{call}();");
    for flags in ["", "-Clink-arg=-fuse-ld=bfd"] {
        for (library, program) in [
            (String::new(), for_cpu("link")),
            (for_cpu("link_for_dependents"), String::new()),
        ] {
            app.script("bindings", &library);
            app.script("app", &program);
            run(app.cargo("build").env("RUSTFLAGS", flags)).quiet();
            let files = loaded(&mut on_server(&app, &app.binary()));
            assert!(!files.contains_key(BACKEND), "{flags} {library}");
        }
    }
}

#[test]
fn the_table_sets_it_and_a_programs_own_choice_overrides_its_librarys() {
    let app = Workspace::new("link();", cuda_stand_in);
    app.manifest(
        "app",
        "[package.metadata.torch-link-guard]\nload = \"if-gpu\"",
    );
    // A binary that does not use its package's library gets only the link arguments.
    app.write("app/src/lib.rs", "");
    run(&mut build(&app)).quiet();
    assert_loads_by_machine(&app, &app.binary());

    app.manifest("app", "");
    app.script("bindings", FOR_DEPENDENTS);
    run(&mut build(&app)).quiet();
    assert!(loaded(&mut on_laptop(&app.binary())).contains_key(BACKEND));
    answer(cli("check").arg(app.binary())).quiet();
}

#[test]
fn a_link_that_loses_the_late_loader_is_refused() {
    let app = Workspace::new(CALL, cuda_stand_in);
    let script = write(
        app.path("discard.ld"),
        "SECTIONS { /DISCARD/ : { *(.init_array.00101) } } INSERT BEFORE .text;",
    );
    let discarded = run(build(&app).env("RUSTFLAGS", format!("-Clink-arg=-T{}", script.display())));
    assert!(
        discarded.status != Some(0) && discarded.stderr.contains("discarded section"),
        "{discarded:?}"
    );

    // With this function defined, the linker has no reason to take the late loader.
    app.append(
        "app/src/main.rs",
        "#[unsafe(no_mangle)] extern \"C\" fn torch_link_guard_backend() {}",
    );
    run(&mut build(&app)).refused(
        "backend-not-linked",
        "lacks the code that loads the backend",
    );
    succeed(build(&app).env("TORCH_LINK_GUARD_VERIFY", "off"));
    assert!(!loaded(&mut on_server(&app, &app.binary())).contains_key(BACKEND));
    answer(cli("check").arg(app.binary())).fails("backend-not-linked", BACKEND);
}

#[test]
fn whatever_brings_the_backend_back_is_named() {
    let app = Workspace::new(CALL, cuda_stand_in);
    let (search, ops) = (
        format!("-L{}", app.libtorch.join("lib").display()),
        app.path("ops/libops.so"),
    );
    let assert_warns = |cargo: &mut Command, cause: &str| {
        let ran = run(cargo).warned("backend-always-loaded");
        assert_eq!(ran.stderr.matches(cause).count(), 1, "{}", ran.stderr);
        assert!(loaded(&mut on_laptop(&app.binary())).contains_key(BACKEND));
    };
    let split = || {
        let mut split = bundle(&app.binary(), &app.path("dist"));
        split.args(["--gpu-dir", "cuda"]);
        split
    };

    shared_library(&ops, "int ops;", &[&search, "-ltorch_cuda"]);
    assert_warns(
        build(&app).env("TORCH_LINK_GUARD_KEEP", &ops),
        "because libops.so needs the backend",
    );
    declines(&mut split(), "use a CPU build");

    shared_library(&ops, "int ops;", &[&search, "-ltorch"]);
    assert_warns(
        build(&app).env("TORCH_LINK_GUARD_KEEP", &ops),
        "because libops.so needs libtorch.so",
    );
    answer(cli("check").arg(app.binary())).warns("backend-always-loaded", "libtorch.so");
    answer(&mut split()).quiet();
    assert_loads_by_machine(&app, &app.path("dist").join(&app.name));

    shared_library(&ops, "int ops;", &[&search, "-ltorch_cpu"]);
    run(build(&app).env("TORCH_LINK_GUARD_KEEP", &ops)).quiet();
    assert_loads_by_machine(&app, &app.binary());

    let import = "unsafe extern \"C\" { safe fn _ZN2at4cuda9warp_sizeEv() -> i32; }";
    app.write(
        "app/src/main.rs",
        &format!(
            "{import} {}",
            MAIN.replace(
                "bindings::threads()",
                "bindings::threads() + _ZN2at4cuda9warp_sizeEv()"
            )
        ),
    );
    assert_warns(&mut build(&app), "because it is linked with the backend");
    declines(&mut split(), "needs the backend in order to start");
}

#[test]
fn a_librarys_call_still_links_the_top_library_for_a_kept_library_that_needs_it() {
    let app = Workspace::new("", |_| cuda_wheel());
    let search = format!("-L{}", app.libtorch.join("lib").display());
    let ops = app.path("ops/libops.so");
    shared_library(&ops, "int ops(void) { return 0; }", &[&search, "-ltorch"]);
    app.script("bindings", FOR_DEPENDENTS);
    run(build(&app).env("TORCH_LINK_GUARD_KEEP", &ops)).warned("backend-always-loaded");
    assert!(loaded(&mut on_laptop(&app.binary())).contains_key("libops.so"));
}

#[test]
fn it_changes_nothing_where_there_is_no_backend_to_load() {
    let app = built(
        "Guard::new().backend(Backend::Auto).load(Load::IfGpu).link();",
        |root| stand_in_libtorch(root, TORCH, None),
    );
    loaded(on_server(&app, &app.binary()).env(SWITCH, "on"));
    declines(
        bundle(&app.binary(), &app.path("dist")).args(["--backend=auto", "--gpu-dir=cuda"]),
        "no input loads a separate GPU backend",
    );
}
