//! Cargo, the guard, its hook and the command line as Windows programs, under Wine.
//!
//! The programs print 151 with the stand-in's backend, and 150 without.

use std::fs;
use std::path::{Path, PathBuf};

use torch_link_guard_tests::platforms::quietly;
use torch_link_guard_tests::platforms::windows::{EXPORT, cuda_libtorch, libtorch, pe};
use torch_link_guard_tests::platforms::windows_host::{ODD, WindowsHost};
use torch_link_guard_tests::platforms::wine::on_drive_z;
use torch_link_guard_tests::*;

fn real_wheel(site: &Path) -> PathBuf {
    fs::create_dir_all(site.parent().unwrap()).unwrap();
    succeed(
        command("cp")
            .arg("-al")
            .arg(installed("wheel-windows"))
            .arg(site),
    );
    site.join("torch")
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_a_good_program_passes_and_a_bad_install_is_refused() {
    let app = WindowsHost::new("", cuda_libtorch);
    let lib = app.libtorch.join("lib");
    succeed(&mut app.cargo("build"));
    assert_eq!(app.wine.run(&app.binary(), &[&lib]).stdout, "150");
    let binary = on_drive_z(&app.binary());
    answer(app.cli("check").arg(&binary)).fails("library-not-found", "torch_cpu.dll");
    answer(
        app.cli("check")
            .args([&binary, "--library-path", &on_drive_z(&lib)]),
    )
    .fails("backend-not-linked", "torch_cuda.dll");

    app.script("app", "link();");
    assert_eq!(quietly(run(&mut app.cargo("run"))).stdout, "151");
    assert_eq!(app.wine.run(&app.binary(), &[]).stdout, "151");
    answer(app.cli("check").arg(&binary)).quiet();
    let again = succeed(app.cargo("build").arg("-v"));
    assert!(!again.stderr.contains("Running"), "{}", again.stderr);

    let failing = pe(
        &app.path("failing.dll"),
        "extern \"C\" int start(void *, int, void *) { return 0; }",
        &[],
    );
    answer(app.cli("doctor").args(["--keep", &on_drive_z(&failing)]))
        .fails("trial-failed", "failing.dll");
    answer(app.cli("check").args(["--trial", "program", &binary]))
        .warns("trial-unverified", "only on Linux");

    let cpu = on_drive_z(&libtorch(&app.path("cpu"), 15, &[]));
    run(app.cargo("build").env("LIBTORCH", cpu)).refused("libtorch-cpu-only", "CPU-only");
    fs::remove_file(lib.join("c10.dll")).unwrap();
    run(&mut app.cargo("build")).refused("library-not-found", ODD);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_the_hook_judges_the_final_file() {
    let app = WindowsHost::new("link();", cuda_libtorch);
    let cargo = |verb: &str| {
        let mut cargo = app.cargo(verb);
        cargo.env("TORCH_LINK_GUARD_MSVC_HOOK", "on");
        cargo
    };
    assert_eq!(quietly(run(&mut cargo("run"))).stdout, "151");

    let extra = pe(
        &app.root.join("extra.dll"),
        &format!("extern \"C\" {EXPORT} void extra() {{}}"),
        &[],
    );
    let library = format!("-Clink-arg={}", on_drive_z(&extra.with_extension("lib")));
    let late = ["--", "-Clink-arg=/INCLUDE:extra", &library];
    succeed(app.cargo("rustc").args(late));
    assert_ne!(app.wine.run(&app.binary(), &[]).status, Some(0));
    let refused = run(cargo("rustc").args(late)).refused("library-not-found", "extra.dll");
    // rustc would tell the user to repair Visual Studio.
    assert!(!refused.stderr.contains("unexpected error"), "{refused:?}");

    app.script("app", "verify();");
    run(&mut cargo("build")).refused("backend-not-linked", "torch_cuda.dll");
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_a_library_crate_guards_its_dependents() {
    let app = WindowsHost::new("", cuda_libtorch);
    app.script("bindings", "link_for_dependents();");
    quietly(run(&mut app.cargo("build")));
    assert_eq!(app.wine.run(&app.binary(), &[]).stdout, "151");

    // Under the build layout of Cargo 1.100, `deps` is not on a doctest's PATH.
    let doctest = r#"
        //! ```
        //! let path = std::env::var_os("PATH").unwrap();
        //! let mut folders = std::env::split_paths(&path).filter(|own| !own.ends_with("deps"));
        //! assert!(folders.any(|own| own.join("torch_cuda.dll").exists()));
        //! ```"#;
    app.write("app/src/lib.rs", doctest);
    assert!(
        succeed(app.cargo("test").arg("--doc"))
            .stdout
            .contains("1 passed")
    );
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_the_real_wheel_is_examined_linked_and_bundled() {
    let app = WindowsHost::new("Guard::new().backend(Backend::Cpu).link();", real_wheel);
    app.write("app/src/main.rs", MULTIPLY);
    answer(app.cli("doctor").args(["--backend", "cuda"])).fails("libtorch-cpu-only", ODD);
    let found = answer(app.cli("doctor").args(["--backend", "cpu"]))
        .passes()
        .json;
    assert_eq!(found["libtorch"]["version"], TORCH);
    let trial = |code: &str| {
        let model = write(
            app.root.join(ODD).join("model.pt"),
            model_files::returning(code),
        );
        answer(app.cli("doctor").env("TMP", on_drive_z(&app.root)).args([
            "--backend",
            "cpu",
            "--model",
            &on_drive_z(&model),
        ]))
    };
    assert_eq!(
        trial("x").passes().steps()[..3],
        ["start", "matrix product", "convolution"]
    );
    trial("torch.add(x, self.1,027)").fails("trial-failed", "expected )");
    assert_eq!(quietly(run(&mut app.cargo("run"))).stdout, PRODUCT);

    let bundle = |data: &str| {
        let mut bundle = app.cli("bundle");
        bundle.args(["--include", data, "--backend", "cpu", "--out", ODD]);
        write(app.root.join("app").join(data), "words");
        succeed(bundle.arg(on_drive_z(&app.binary())))
    };
    let dist = app.root.join("app").join(ODD);
    bundle("one/Vocab.txt");
    let mine = write(dist.join("notes.txt"), "mine");
    app.append("app/src/main.rs", "// changed");
    quietly(run(&mut app.cargo("build")));
    // Windows takes both spellings for one name.
    bundle("two/vocab.txt");
    assert!(mine.exists() && dist.join("vocab.txt").exists());
    let program = dist.join(app.binary().file_name().unwrap());
    assert_eq!(app.wine.run(&program, &[]).ok().stdout, PRODUCT);
    let check = || answer(app.cli("check").arg(ODD));
    check().quiet();
    fs::remove_file(dist.join("uv.dll")).unwrap();
    assert_eq!(check().status, 1);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_a_mistyped_libtorch_is_named_as_it_was_typed() {
    let app = WindowsHost::new("link();", cuda_libtorch);
    let root = on_drive_z(&app.libtorch);
    let doctor = |value: &str| run(app.cli("doctor").env("LIBTORCH", value));
    // cmd.exe keeps the quotes of `set LIBTORCH="…"`.
    doctor(&format!("\"{root}\"")).refused("libtorch-not-found", "with quotes");
    doctor(&format!("{root}\\lib")).refused("libtorch-not-found", &format!("is \"{root}\\lib\""));
    for value in [format!("{root}\\"), root.replace('\\', "/").to_uppercase()] {
        doctor(&value).ok();
    }
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_on_windows_setup_plans_for_a_new_project_and_changes_nothing_without_a_junction() {
    let app = WindowsHost::new("", real_wheel);
    let project = app.path("new ü");
    succeed(
        command("cargo")
            .args(["new", "--name", "fresh"])
            .arg(&project),
    );
    let compiler = pe(
        &app.path("tools/cl.exe"),
        "extern \"C\" int start() { return 0; }",
        &[],
    );
    let setup = || {
        let mut setup = app.cli("setup");
        setup.args([
            "--yes",
            "--backend",
            "cpu",
            "--guard",
            &on_drive_z(repository()),
        ]);
        setup.current_dir(&project);
        setup
    };
    answer(&mut setup()).fails("compiler-unsuitable", "cl.exe");
    let plan = answer(setup().arg("--dry-run").env("CXX", on_drive_z(&compiler)))
        .passes()
        .json;
    assert_eq!(plan["choice"]["tch"], TCH);
    assert_eq!(plan["root"], on_drive_z(&app.libtorch));

    // Wine 10 has no junctions, like exFAT.
    let manifest = fs::read(project.join("Cargo.toml")).unwrap();
    let ran = run(setup().env("CXX", on_drive_z(&compiler)));
    assert!(
        ran.status == Some(2) && ran.stderr.contains("--install-only"),
        "{ran:?}"
    );
    assert_eq!(fs::read(project.join("Cargo.toml")).unwrap(), manifest);
    assert!(!project.join("build.rs").exists());
}
