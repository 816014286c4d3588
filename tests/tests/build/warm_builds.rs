//! A warm target folder: verification never lapses, and nothing is rebuilt without cause.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

fn hook_files(app: &Workspace) -> Vec<PathBuf> {
    expand(
        &app.output_folder("debug/build"),
        &format!("{}-*/out/*hook/*", app.name),
    )
}

#[track_caller]
fn assert_fresh(cargo: &mut Command) {
    let build = succeed(cargo.arg("-v")).stderr;
    assert!(!build.contains("Compiling"), "{build}");
}

fn date(path: &Path, date: &str) {
    succeed(command("touch").args(["-d", date]).arg(path));
}

#[test]
fn an_unloadable_program_builds_without_the_guard() {
    let app = Workspace::new("", cuda_stand_in);
    app.make_unloadable();
    succeed(&mut app.cargo("build"));
    let lib = app.libtorch.join("lib");
    let ran = run(command(app.binary()).env("LD_LIBRARY_PATH", lib));
    assert!(ran.stderr.contains("libgone.so"), "{ran:?}");
}

#[test]
fn a_hook_that_is_deleted_comes_back() {
    let app = Workspace::new("link();", cuda_stand_in);
    for name in ["collect2", "plan"] {
        app.write("app/src/main.rs", MAIN);
        succeed(&mut app.cargo("build"));
        let is_named = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().contains(name);
        std::fs::remove_file(hook_files(&app).into_iter().find(is_named).unwrap()).unwrap();
        app.make_unloadable();
        run(&mut app.cargo("build")).refused("library-not-found", "libgone.so");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_cc_may_become_clang() {
    let app = Workspace::new("link();", cuda_stand_in);
    let cc = app.path("bin/cc");
    std::fs::create_dir(app.path("bin")).unwrap();
    let with_own_cc = || {
        run(app
            .cargo("build")
            .env("PATH", first_on_path(&app.path("bin"))))
    };

    // Through another PATH, which Cargo does not notice.
    succeed(&mut app.cargo("build"));
    symlink(tool("clang"), &cc).unwrap();
    app.make_unloadable();
    with_own_cc().refused("library-not-found", "libgone.so");
    app.write("app/src/main.rs", MAIN);
    with_own_cc().quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);

    // And back, as update-alternatives would do it.
    app.script("app", "link(); ");
    with_own_cc().quiet();
    std::fs::remove_file(&cc).unwrap();
    symlink(tool("gcc"), &cc).unwrap();
    app.make_unloadable();
    with_own_cc().refused("library-not-found", "libgone.so");
}

#[test]
fn the_compiler_may_be_upgraded() {
    let app = Workspace::new("link();", cuda_stand_in);
    let real = succeed(command("gcc").arg("-print-prog-name=collect2")).stdout;
    let current = app.path("gcc/current");
    let install = |version: &str| {
        shell_script(
            app.path(&format!("gcc/{version}/collect2")),
            &format!("exec {} \"$@\"", real.trim()),
        );
        write(
            &current,
            app.path(&format!("gcc/{version}/")).to_str().unwrap(),
        );
    };
    let driver = shell_script(
        app.path("cc"),
        &format!("exec gcc \"$@\" -B\"$(cat {})\"", current.display()),
    );
    let build = || {
        run(app
            .cargo("build")
            .env("RUSTFLAGS", format!("-Clinker={}", driver.display())))
    };
    install("12");
    build().quiet();
    std::fs::remove_dir_all(app.path("gcc/12")).unwrap();
    install("13");
    app.write("app/src/main.rs", MAIN);
    build().quiet();
    app.make_unloadable();
    build().refused("library-not-found", "libgone.so");
}

#[test]
fn strict_fails_whatever_goes_unverified() {
    let app = Workspace::new("link();", cuda_stand_in);
    let switch = app.path("bypass");
    let filter = "for a; do shift; case $a in -B*hook/) ;; *) set -- \"$@\" \"$a\";; esac; done";
    let driver = shell_script(
        app.path("odd-cc"),
        &format!(
            "if [ -e {} ]; then {filter}; fi\nexec gcc \"$@\"",
            switch.display()
        ),
    );
    let build = |verify: &str| {
        let mut cargo = app.cargo("build");
        cargo.env("RUSTFLAGS", format!("-Clinker={}", driver.display()));
        run(cargo.env("TORCH_LINK_GUARD_VERIFY", verify))
    };
    build("strict").quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    write(&switch, "");
    app.write("app/src/main.rs", MAIN);
    let bypassed = build("strict");
    assert!(
        bypassed.status != Some(0) && bypassed.stderr.contains("hook_was_bypassed"),
        "{bypassed:?}"
    );
    build("deny").warned("hook-unavailable");
    build("strict").refused("hook-unavailable", "only a probe link");
}

#[test]
fn an_nvidia_library_replaced_by_an_older_file_is_seen() {
    let app = Workspace::new("link();", |site| cuda_stand_in(&site.join("torch")));
    let folder = app.libtorch.parent().unwrap().join("nvidia/cublas/lib");
    let cublas = shared_library(
        &folder.join("libcublas.so.13"),
        "int cublas(void) { return 1; }",
        &[],
    );
    let source = "int cublas(void); int _ZN2at4cuda9warp_sizeEv(void) { return cublas(); }";
    let flags = [
        ORIGIN,
        &rpath(&folder),
        "-ltorch_cpu",
        cublas.to_str().unwrap(),
    ];
    shared_library(&app.libtorch.join("lib/libtorch_cuda.so"), source, &flags);
    succeed(&mut app.cargo("build"));
    assert_fresh(&mut app.cargo("build"));
    let damaged = write(app.path("damaged"), "not a library");
    date(&damaged, "2001-01-01");
    std::fs::rename(damaged, &cublas).unwrap();
    assert!(mapped(&app.binary(), &[]).is_none());
    run(&mut app.cargo("build")).refused("library-invalid", "libcublas.so.13");
}

#[test]
fn a_libtorch_dated_in_the_future_is_not_always_dirty() {
    let app = Workspace::new("link();", cuda_stand_in);
    date(&app.libtorch.join("lib/libc10.so"), "2099-01-01");
    succeed(&mut app.cargo("build"));
    assert_fresh(&mut app.cargo("build"));
    std::fs::remove_file(app.libtorch.join("lib/libtorch_cuda.so")).unwrap();
    run(&mut app.cargo("build")).refused("libtorch-cpu-only", "no GPU backend");
}

#[test]
fn a_kept_library_that_the_script_makes_is_not_always_dirty() {
    let app = Workspace::new("", cuda_stand_in);
    let ops = shared_library(&app.path("libops.so"), "int ops(void) { return 1; }", &[]);
    let copy = format!("std::fs::copy({ops:?}, \"libops.so\").unwrap();");
    app.script(
        "app",
        &format!("{copy} Guard::new().keep(\"libops.so\").link();"),
    );
    succeed(&mut app.cargo("build"));
    assert!(
        mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("libops.so")
    );
    assert_fresh(&mut app.cargo("build"));
}

#[test]
fn an_editor_and_a_shell_need_not_agree_on_the_library_path() {
    for (package, call) in [("app", "link();"), ("bindings", "link_for_dependents();")] {
        let app = Workspace::new("", cuda_stand_in);
        app.script(package, call);
        succeed(&mut app.cargo("build"));
        assert_fresh(
            app.cargo("build")
                .env("LD_LIBRARY_PATH", app.path("elsewhere")),
        );
        assert_fresh(&mut app.cargo("build"));
    }
}
