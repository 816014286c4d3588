//! What each kind of target keeps, and from which install.

use super::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_every_real_install_links_without_a_warning_and_runs() {
    for (name, root, backend) in [
        ("wheel-2.5.1", "torch", "libtorch_cuda.so"),
        ("wheel-1.13.1", "torch", "libtorch_cuda_cu.so"),
        ("conda-cuda-2.10.0", "", "libtorch_cuda.so"),
        ("conda-cpu-2.14.1", "", "libtorch_cpu.so"),
    ] {
        let root = installed(name).join(root);
        let app = Workspace::new("Guard::new().backend(Backend::Auto).link();", |_| root);
        let build = succeed(&mut app.cargo("build"));
        assert!(
            !build.stderr.contains("warning"),
            "{name}: {}",
            build.stderr
        );
        assert!(
            mapped(&app.binary(), &[]).unwrap().contains_key(backend),
            "{name}"
        );
    }
}

#[test]
fn the_fix_for_a_dropped_backend_works() {
    let app = Workspace::new("verify();", cuda_stand_in);
    let path = format!("-Clink-arg={}", rpath(&app.libtorch.join("lib")));
    let refusal = run(app.cargo("rustc").args(["--", &path]))
        .refused("backend-not-linked", "libtorch_cuda.so")
        .stderr;
    let advice = refusal
        .lines()
        .map(str::trim)
        .find(|line| line.starts_with("-Wl,-u,"))
        .unwrap();
    succeed(
        app.cargo("rustc")
            .args(["--", &path, &format!("-Clink-arg={advice}")]),
    );
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
fn covers_every_kind_of_target() {
    let app = Workspace::new("link();", cuda_stand_in);
    app.manifest("app", "[lib]\ncrate-type = [\"rlib\", \"cdylib\"]\n");
    let has_cuda = r#"assert!(std::fs::read_to_string("/proc/self/maps").unwrap().contains("libtorch_cuda.so"));"#;
    let library =
        "#[unsafe(no_mangle)] pub extern \"C\" fn threads() -> i32 { bindings::threads() }";
    app.write(
        "app/src/lib.rs",
        &format!(
            "/// ```\n/// assert!({}::threads() > 0); {has_cuda}\n/// ```\n{library}",
            app.name
        ),
    );
    let own = |file: &str, text: &str| {
        app.write(&format!("app/{}", file.replace("NAME", &app.name)), text)
    };
    own(
        "tests/NAME_test.rs",
        &format!("#[test] fn linked() {{ assert!(bindings::threads() > 0); {has_cuda} }}"),
    );
    own(
        "benches/NAME_bench.rs",
        &format!("#[test] fn linked() {{ assert!(bindings::threads() > 0); {has_cuda} }}"),
    );
    own("examples/NAME_demo.rs", MAIN);
    own("examples/NAME_plain.rs", "fn main() {}");
    succeed(app.cargo("build").arg("--all-targets"));
    assert_eq!(
        succeed(&mut app.cargo("test"))
            .stdout
            .matches("1 passed")
            .count(),
        2
    );
    assert!(
        succeed(app.cargo("test").arg("--benches"))
            .stdout
            .contains("1 passed")
    );
    let folder = app.output_folder("debug");
    assert_loads_cuda(
        &folder.join(format!("examples/{}_demo", app.name)),
        &app.libtorch,
        &[],
    );
    assert!(
        succeed(command("ldd").arg(folder.join(format!("lib{}.so", app.name))))
            .stdout
            .contains("lib/libtorch_cuda.so")
    );
    succeed(
        app.cargo("install")
            .args(["--debug", "--path", ".", "--root"])
            .arg(app.path("installed")),
    );
    assert_loads_cuda(
        &app.path("installed/bin").join(&app.name),
        &app.libtorch,
        &[],
    );

    // With only an rpath, each kind is refused; one that uses no libtorch is not.
    app.script(
        "app",
        &format!(
            "verify(); println!(\"cargo:rustc-link-arg={}\");",
            rpath(&app.libtorch.join("lib"))
        ),
    );
    let install = [
        "install",
        "--debug",
        "--path=.",
        &format!("--root={}", app.path("other").display()),
    ];
    for arguments in [&["build", "--lib"][..], &install] {
        run(app.cargo(arguments[0]).args(&arguments[1..]))
            .refused("backend-not-linked", "libtorch_cuda.so");
    }
    app.manifest("app", "");
    for kind in ["test", "bench", "example"] {
        let name = format!("--{kind}={}_{}", app.name, kind.replace("example", "demo"));
        run(app.cargo("build").arg(name)).refused("backend-not-linked", "libtorch_cuda.so");
    }
    run(app.cargo("test").arg("--doc")).refused("backend-not-linked", "libtorch_cuda.so");
    succeed(
        app.cargo("build")
            .arg(format!("--example={}_plain", app.name)),
    );
}

#[test]
fn a_library_crate_keeps_the_backend_in_dependents_and_says_what_it_cannot_do() {
    let app = Workspace::new("", cuda_stand_in);
    let folder = app.libtorch.join("lib");
    let variables = [("LD_LIBRARY_PATH", folder.as_os_str())];
    succeed(&mut app.cargo("build"));
    assert!(
        !mapped(&app.binary(), &variables)
            .unwrap()
            .contains_key("libtorch_cuda.so")
    );
    app.script("bindings", "link();");
    assert!(
        succeed(&mut app.cargo("build"))
            .stderr
            .contains("neither the rpath nor the verification")
    );
    assert_loads_cuda(&app.binary(), &app.libtorch, &variables);
    app.script("app", "link();");
    succeed(&mut app.cargo("build"));
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_keeps_further_libraries_even_without_exports_or_soname() {
    tool("mold");
    let app = Workspace::new("link();", cuda_stand_in);
    let constructor = "static int n; __attribute__((constructor)) static void add(void) { n++; }";
    let libraries = [
        shared_library(&app.path("ops, é/libsilent.so"), constructor, &[]),
        compile(
            "gcc",
            &app.path("vision/_C.so"),
            "int vision(void) { return 1; }",
            &["-shared", "-fPIC"],
        ),
    ];
    let list = std::env::join_paths(&libraries).unwrap();
    let are_loaded = || {
        ["libsilent.so", "_C.so"].map(|name| mapped(&app.binary(), &[]).unwrap().contains_key(name))
    };
    for flags in ["", "-Clink-arg=-fuse-ld=mold", "-Clink-arg=-fuse-ld=bfd"] {
        succeed(
            app.cargo("build")
                .env("TORCH_LINK_GUARD_KEEP", &list)
                .env("RUSTFLAGS", flags),
        );
        assert_eq!(are_loaded(), [true; 2], "{flags}");
    }
    succeed(&mut app.cargo("build"));
    assert_eq!(are_loaded(), [false; 2]);
    app.script("app", "verify();");
    let flags = format!(
        "-Clink-arg={KEEP_CUDA} -Clink-arg={}",
        rpath(&app.libtorch.join("lib"))
    );
    run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_KEEP", &list)
        .env("RUSTFLAGS", flags))
    .refused("backend-not-linked", "libsilent.so");
}

#[test]
fn a_cpu_libtorch_on_the_library_path_does_not_win() {
    let app = Workspace::new("", cuda_stand_in);
    let cpu = stand_in_libtorch(&app.path("cpu"), "2.14.1", None).join("lib");
    let variables = [("LD_LIBRARY_PATH", cpu.as_os_str())];
    let copied_from_tch = format!(
        "-Clink-arg={},--no-as-needed,-ltorch",
        runpath(&app.libtorch.join("lib"))
    );
    succeed(app.cargo("rustc").args(["--", &copied_from_tch]));
    assert!(mapped(&app.binary(), &variables).unwrap()["libtorch_cpu.so"].starts_with(&cpu));
    app.script("app", "link();");
    succeed(&mut app.cargo("build"));
    assert_loads_cuda(&app.binary(), &app.libtorch, &variables);
    // An rpath of the user's that comes first is caught.
    let earlier = format!("-Clink-arg={}", rpath(&cpu));
    run(app.cargo("rustc").args(["--", &earlier]))
        .refused("library-shadowed", cpu.to_str().unwrap());
}

#[test]
fn a_library_path_that_overrides_the_files_own_search_path_is_a_warning() {
    let app = Workspace::new("", cuda_stand_in);
    let (own, cpu) = (
        app.libtorch.join("lib"),
        stand_in_libtorch(&app.path("cpu"), "2.14.1", None).join("lib"),
    );
    let by_hand = |search: String| {
        format!(
            "println!(\"cargo:rustc-link-arg={search},{}\"); verify();",
            &KEEP_CUDA[4..]
        )
    };
    for (script, can_be_overridden) in [
        (by_hand(runpath(&own)), true),
        (by_hand(rpath(&own)), false),
        ("Guard::new().rpath(Rpath::None).link();".to_owned(), true),
        ("link();".to_owned(), false),
    ] {
        app.script("app", &script);
        for (first, is_other) in [(&cpu, true), (&own, false)] {
            let path = std::env::join_paths([first, &own]).unwrap();
            app.write("app/src/main.rs", MAIN);
            let build = succeed(app.cargo("build").env("LD_LIBRARY_PATH", &path)).stderr;
            let loaded = mapped(&app.binary(), &[("LD_LIBRARY_PATH", &path)]).unwrap();
            let is_swapped = loaded["libtorch_cpu.so"].starts_with(&cpu);
            assert_eq!(is_swapped, can_be_overridden && is_other);
            assert_eq!(
                build.matches("warning[library-shadowed]").count(),
                usize::from(is_swapped),
                "{script}: {build}"
            );
        }
    }
}
