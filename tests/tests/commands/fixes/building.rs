//! Faults that show in a Cargo build.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use torch_link_guard_tests::*;

fn has_backend(program: &Path, variables: &[(&str, &OsStr)]) -> bool {
    mapped(program, variables).is_some_and(|files| files.contains_key("libtorch_cuda.so"))
}

#[track_caller]
fn says(ran: &Ran, words: &str) {
    assert!(ran.stderr.contains(words), "wanted {words}: {}", ran.stderr);
}

#[track_caller]
fn assert_builds_and_runs(app: &Workspace) {
    run(&mut app.cargo("build")).quiet();
    assert!(has_backend(&app.binary(), &[]));
}

pub fn invalid_setting(code: &str) {
    let app = Workspace::new("link();", cuda_stand_in);
    let build = |backend: &str| run(app.cargo("build").env("TORCH_LINK_GUARD_BACKEND", backend));
    build("tpu").refused(code, "one of gpu, cuda");
    build("cuda").quiet();
    assert!(has_backend(&app.binary(), &[]));
}

pub fn invalid_manifest(code: &str) {
    let mut shell = Shell::default();
    shell.set(
        "LIBTORCH",
        libtorch(&shell.plain("torch"), TORCH, CUDA, "86"),
    );
    shell.write("Cargo.toml", "[package]\nname = app\n[workspace]\n");
    shell.write("src/lib.rs", "");
    shell
        .fault(code, "cargo check --offline", "doctor --driver 580.65")
        .naming("at line 2")
        .mend_by_hand("correct that line", r#"sed -i '2s/app/"app"/' Cargo.toml"#);
}

pub fn guard_not_called(code: &str) {
    let app = Workspace::new("", cuda_stand_in);
    app.name_torch_sys(&torch_sys());
    fs::remove_file(app.root.join("app/build.rs")).unwrap();
    let doctor = || {
        answer(
            cli("doctor")
                .env("LIBTORCH", &app.libtorch)
                .current_dir(app.root.join("app")),
        )
    };
    succeed(&mut app.cargo("build"));
    assert!(!has_backend(&app.binary(), &[]));
    app.write(
        "app/build.rs",
        doctor().warns(code, "build.rs").lines().last().unwrap(),
    );
    assert_builds_and_runs(&app);
    doctor().quiet();
}

pub fn not_relocatable(code: &str) {
    let app = Workspace::new("Guard::new().rpath(Rpath::None).link();", cuda_stand_in);
    let operators = shared_library(&app.path("ops/libops.so"), "void ops(void) {}", &[]);
    app.script(
        "bindings",
        &format!("Guard::new().keep({operators:?}).link_for_dependents();"),
    );
    let runs_elsewhere = || {
        let (here, there) = (app.path("ops"), app.libtorch.join("lib/moved"));
        fs::rename(&here, &there).unwrap();
        let search = std::env::join_paths([&app.libtorch.join("lib"), &there]).unwrap();
        let runs = has_backend(&app.binary(), &[("LD_LIBRARY_PATH", &search)]);
        fs::rename(there, here).unwrap();
        runs
    };
    says(&run(&mut app.cargo("build")).warned(code), "in Guard::keep");
    assert!(!runs_elsewhere());
    app.script(
        "app",
        &format!("Guard::new().rpath(Rpath::None).keep({operators:?}).link();"),
    );
    run(&mut app.cargo("build")).quiet();
    assert!(runs_elsewhere());
}

pub fn package_is_library(code: &str) {
    let app = Workspace::new("", cuda_stand_in);
    app.script("bindings", "link();");
    says(
        &run(&mut app.cargo("build")).warned(code),
        "link_for_dependents() here instead",
    );
    assert!(!has_backend(&app.binary(), &[]));
    app.script("bindings", "link_for_dependents();");
    assert_builds_and_runs(&app);
}

pub fn anchor_unavailable(code: &str) {
    let app = Workspace::new(
        &format!(
            "println!(\"cargo:rustc-link-arg=-Wl,-rpath,{{}}/lib\", env!({:?}));",
            "LIBTORCH"
        ),
        cuda_stand_in,
    );
    let rustc = shell_script(
        app.path("picky-rustc"),
        "case \"$*\" in *rlib*) exit 1;; esac\nexec rustc \"$@\"",
    );
    app.script(
        "bindings",
        &format!("unsafe {{ std::env::set_var(\"RUSTC\", {rustc:?}) }} link();"),
    );
    says(
        &run(&mut app.cargo("build")).warned(code),
        "link() in those packages",
    );
    assert!(mapped(&app.binary(), &[]).is_some() && !has_backend(&app.binary(), &[]));
    app.script("app", "link();");
    succeed(&mut app.cargo("build"));
    assert!(has_backend(&app.binary(), &[]));
    answer(cli("check").arg(app.binary())).quiet();
}

pub fn rpath_weak(code: &str) {
    let app = Workspace::new("link();", cuda_stand_in);
    let driver = shell_script(
        app.path("driver"),
        "[ \"$1\" = --version ] && exit\nexec gcc \"$@\" -Wl,--enable-new-dtags",
    );
    let other = cuda_stand_in(&app.path("other")).join("lib");
    let loads_its_own = || {
        mapped(&app.binary(), &[("LD_LIBRARY_PATH", other.as_os_str())]).unwrap()["libtorch_cpu.so"]
            .starts_with(&app.libtorch)
    };
    let built = run(app
        .cargo("build")
        .env("RUSTFLAGS", format!("-Clinker={}", driver.display())))
    .warned(code);
    assert!(!loads_its_own());
    let line = built
        .stderr
        .split('`')
        .find(|quoted| quoted.starts_with("patchelf"))
        .unwrap();
    succeed(
        command("sh")
            .args(["-c", &line.replace("FILE", "\"$0\"")])
            .arg(app.binary()),
    );
    assert!(loads_its_own());
    answer(
        cli("check")
            .arg(app.binary())
            .env("LD_LIBRARY_PATH", &other),
    )
    .quiet();
}

pub fn cannot_write(code: &str) {
    // Permissions would not stop root, so a file stands in the way of the guard's folder.
    let hook_folder =
        "let path = std::env::var(\"OUT_DIR\").unwrap() + \"/torch-link-guard-hook\";";
    let app = Workspace::new(
        &format!("{hook_folder} std::fs::write(path, \"\").unwrap(); link();"),
        cuda_stand_in,
    );
    run(&mut app.cargo("build")).refused(code, "torch-link-guard-hook");
    app.script(
        "app",
        &format!("{hook_folder} let _ = std::fs::remove_file(path); link();"),
    );
    assert_builds_and_runs(&app);
}

pub fn library_in_target_folder(code: &str) {
    let app = Workspace::new("", cuda_stand_in);
    let own = shared_library(&app.path("libown.so"), "void own(void) {}", &[]);
    let script = format!(
        "let out = std::env::var(\"OUT_DIR\").unwrap(); std::fs::copy({own:?}, out.clone() + \"/libown.so\").unwrap();
        println!(\"cargo:rustc-link-search={{out}}\\ncargo:rustc-link-lib=own\"); link();"
    );
    app.script("app", &script);
    app.write(
        "app/src/main.rs",
        &format!(
            "unsafe extern \"C\" {{ safe fn own(); }} {}",
            MAIN.replacen('{', "{ own();", 1)
        ),
    );
    let built = run(&mut app.cargo("build")).warned(code);
    assert!(!has_backend(&app.binary(), &[]));
    let flag = built
        .stderr
        .lines()
        .find_map(|line| line.split_once("`torch-link-guard bundle` with "))
        .unwrap()
        .1;
    let line = format!("\"$0\" bundle \"$1\" --out dist {flag}");
    succeed(
        command("sh")
            .args(["-c", &line])
            .arg(cli_path())
            .arg(app.binary())
            .current_dir(&app.root),
    );
    let bundled = app.root.join("dist").join(&app.name);
    assert!(has_backend(&bundled, &[]));
    answer(cli("check").arg(bundled)).quiet();
}

pub fn setup_undone(code: &str) {
    let mut shell = Shell::default();
    offer_tch(&shell.plain(""), &torch_sys(), "");
    shell.set(
        "LIBTORCH",
        libtorch(&shell.plain("torch"), TORCH, CUDA, "86"),
    );
    shell.enter("export CARGO_NET_OFFLINE=true; cargo new --vcs none app; printf '[workspace]\nmembers = [\"*\"]\n' >Cargo.toml");
    let setup = "setup --yes --gpu sm_86 --driver 580.65";
    let fault = shell.fault(code, &format!("torch-link-guard {setup}"), setup);
    fault.mend_by_hand(
        "docs/reference/setup.md",
        r#"echo 'exclude = [".cargo", ".torch-link-guard"]' >>Cargo.toml"#,
    );
}
