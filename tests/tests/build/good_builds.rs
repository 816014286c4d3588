//! Builds that work without the guard, and so must work with it.

use torch_link_guard_tests::*;

/// Builds without the guard first, as the control.
fn both_ways(app: &Workspace, cargo: impl Fn() -> std::process::Command) -> Ran {
    let lib = app.libtorch.join("lib");
    app.script(
        "app",
        &format!("println!(\"cargo:rustc-link-arg={}\");", rpath(&lib)),
    );
    succeed(&mut cargo());
    app.script("app", "link();");
    succeed(&mut cargo())
}

#[test]
fn a_wrapper_is_not_judged_by_its_name() {
    let app = Workspace::new("", cuda_stand_in);
    for name in ["link-with-lld.sh", "build-cc", "use_mold"] {
        let wrapper = shell_script(app.path(name), "exec cc \"$@\"");
        both_ways(&app, || {
            let mut cargo = app.cargo("build");
            cargo.env("RUSTFLAGS", format!("-Clinker={}", wrapper.display()));
            cargo
        })
        .quiet();
        assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    }
}

#[test]
fn only_the_lock_file_that_cargo_uses_counts() {
    let app = Workspace::new("link();", cuda_stand_in);
    let stale = |package: &str, version: &str| {
        format!(
            "version = 4\n[[package]]\nname = \"{package}\"\nversion = \"0.1.0\"\ndependencies = [\"torch-sys\"]\n\
             [[package]]\nname = \"torch-sys\"\nversion = \"{version}\"\n"
        )
    };
    let bindings = format!("{}_bindings", app.name);
    for (caller, package, call) in [
        ("app", &app.name, "link();"),
        ("bindings", &bindings, "link_for_dependents();"),
    ] {
        app.script("app", "");
        app.script(caller, call);
        app.name_torch_sys(&torch_sys());
        app.write(&format!("{caller}/Cargo.lock"), &stale(package, "0.24.0"));
        run(&mut app.cargo("build")).quiet();
        app.name_torch_sys("0.24.0");
        app.write(
            &format!("{caller}/Cargo.lock"),
            &stale(package, &torch_sys()),
        );
        run(&mut app.cargo("build")).refused("version-mismatch", "2.11.0");
    }
}

#[test]
fn a_dependency_outside_the_workspace_goes_by_the_workspaces_lock_file() {
    let library = Workspace::new("", cuda_stand_in);
    library.name_torch_sys("0.24.0");
    library.script("bindings", "link_for_dependents();");
    run(&mut library.cargo("build")).refused("version-mismatch", "2.11.0");
    // Its own lock file now says 0.24, while the user's resolves anew.
    library.name_torch_sys(&torch_sys());
    let app = Workspace::new("", |_| library.libtorch.clone());
    let dependency = format!(
        "package = \"{}_bindings\", path = {:?}",
        library.name,
        library.root.join("bindings")
    );
    app.write(
        "app/Cargo.toml",
        &format!("[package]\nname = \"{}\"\nedition = \"2024\"\n[dependencies]\nbindings = {{ {dependency} }}", app.name),
    );
    std::fs::remove_file(app.root.join("app/build.rs")).unwrap();
    run(&mut app.cargo("build")).quiet();
    library.name_torch_sys("0.22.0");
    run(&mut app.cargo("build")).refused("version-mismatch", "2.9.0");
}

#[test]
fn prefer_dynamic_runs_and_is_told_what_only_cargo_supplies() {
    let app = Workspace::new("", cuda_stand_in);
    let ran = both_ways(&app, || {
        let mut cargo = app.cargo("run");
        cargo.env("RUSTFLAGS", "-Cprefer-dynamic");
        cargo
    });
    assert!(
        ran.warned("library-in-target-folder")
            .stdout
            .contains("libtorch_cuda.so")
    );
    assert!(mapped(&app.binary(), &[]).is_none());
}

#[test]
fn a_proc_macros_tests_are_quiet() {
    let app = Workspace::new("", cuda_stand_in);
    app.manifest("app", "[lib]\nproc-macro = true");
    std::fs::remove_file(app.root.join("app/src/main.rs")).unwrap();
    app.write(
        "app/src/lib.rs",
        "#[test] fn runs() { assert!(bindings::threads() > 0); }",
    );
    assert!(
        both_ways(&app, || app.cargo("test"))
            .quiet()
            .stdout
            .contains("1 passed")
    );
}

#[test]
fn a_rust_dylib_between_the_program_and_libtorch() {
    let app = Workspace::new("", cuda_stand_in);
    app.manifest("bindings", "[lib]\ncrate-type = [\"dylib\"]");
    app.write(
        "bindings/src/lib.rs",
        "pub fn threads() -> i32 { sys::threads() }",
    );
    let ran = both_ways(&app, || {
        let mut cargo = app.cargo("run");
        cargo.env("RUSTFLAGS", "-Cprefer-dynamic");
        cargo
    });
    assert!(ran.stdout.contains("libtorch_cuda.so"));
}

#[test]
fn a_sys_crates_library_in_its_out_dir() {
    let app = Workspace::new("", cuda_stand_in);
    let built = shared_library(&app.path("libown.so"), "int own(void) { return 0; }", &[]);
    app.script(
        "bindings",
        &format!(
            r#"let out = std::env::var("OUT_DIR").unwrap();
            std::fs::copy({built:?}, out.clone() + "/libown.so").unwrap();
            println!("cargo:rustc-link-search=native={{out}}\ncargo:rustc-link-lib=own");"#
        ),
    );
    let import = "unsafe extern \"C\" { safe fn own() -> i32; }";
    app.write(
        "app/src/main.rs",
        &format!("{import} {}", MAIN.replace("> 0", "> own()")),
    );
    let ran = both_ways(&app, || app.cargo("run")).warned("library-in-target-folder");
    assert!(ran.stderr.contains("libown.so") && ran.stdout.contains("libtorch_cuda.so"));

    let advice = ran.stderr.split("--library-path ").nth(1).unwrap();
    let folder = advice.lines().next().unwrap().trim_matches('\'');
    succeed(bundle(&app.binary(), &app.path("dist")).args(["--library-path", folder]));
    assert!(mapped(&app.path("dist").join(&app.name), &[]).is_some());
}

#[test]
fn no_libtorch_is_an_error_only_once_a_link_needs_it() {
    let app = Workspace::new("link();", cuda_stand_in);
    let without = |verb: &str| run(app.cargo(verb).env_remove("LIBTORCH"));
    without("check").warned("libtorch-not-found");
    without("build").refused("libtorch-not-found", "LIBTORCH");
    app.write(
        "app/src/main.rs",
        "fn main() { let _ = include!(env!(\"TORCH_LINK_GUARD_STARTUP\")); }",
    );
    without("run").warned("libtorch-not-found");
    run(app.cargo("check").env("LIBTORCH", app.path("wrong")))
        .refused("libtorch-not-found", "wrong");
    app.write("app/src/main.rs", MAIN);
    app.script("app", "assert!(Guard::new().try_link().is_err());");
    without("check").quiet();
}

#[test]
fn a_libtorch_that_torch_sys_downloaded_is_found_in_either_layout() {
    // This empties a target folder that `differential` uses too.
    let _turn = platforms::lock("new-layout");
    for is_new_layout in [false, true] {
        let mut app = Workspace::new("link();", cuda_stand_in);
        app.target = platforms::lasting(if is_new_layout {
            "new-layout"
        } else {
            "download"
        });
        let _ = std::fs::remove_dir_all(app.target.join(HOST));
        app.name_torch_sys(&torch_sys());
        let script = std::fs::read_to_string(app.root.join("sys/build.rs")).unwrap();
        let download = format!(
            r#"let out = std::env::var("OUT_DIR").unwrap(); let root = format!("{{out}}/libtorch/libtorch");
            let _ = std::fs::create_dir(out + "/libtorch"); let _ = std::os::unix::fs::symlink({:?}, &root);"#,
            app.libtorch
        );
        let from_variable = "let Ok(root) = std::env::var(\"LIBTORCH\") else { return };";
        app.write("sys/build.rs", &script.replace(from_variable, &download));
        let cargo = |verb: &str| {
            let mut cargo = app.cargo(verb);
            cargo.env_remove("LIBTORCH").env("RUSTC_BOOTSTRAP", "1");
            cargo.env(
                "CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT",
                is_new_layout.to_string(),
            );
            cargo
        };
        // The two build scripts race in the first build.
        run(&mut cargo("build"));
        run(&mut cargo("build")).warned("library-in-target-folder");
        assert_eq!(
            app.output_folder("debug/build/torch-sys").exists(),
            is_new_layout
        );
        assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    }
}
