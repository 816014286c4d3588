//! Wordings that only a build prints: `build-` from the build script, and `hook-` from the link hook.
//! The start-up check that a build generates is here too.

use std::ffi::OsStr;
use std::fs;

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

use crate::building::{build, portable, snapshot_messages, workspace};
use crate::scene::{BACKEND, libtorch, script, sysroot};
use crate::snapshot;

fn snapshot_with(name: &str, app: &Workspace, variable: &str, value: impl AsRef<OsStr>) {
    snapshot_messages(name, app, build(app).env(variable, value));
}

fn link_arguments(flags: &[&str]) -> String {
    let line = |flag: &&str| format!("println!(\"cargo:rustc-link-arg={flag}\");");
    flags.iter().map(line).collect()
}

#[test]
fn invalid_settings() {
    let app = workspace("link();");
    snapshot_with(
        "invalid-setting.build-search",
        &app,
        "TORCH_LINK_GUARD_SEARCH",
        "absent",
    );
    snapshot_with(
        "invalid-setting.build-line-break",
        &app,
        "TORCH_LINK_GUARD_SEARCH",
        "two\nlines",
    );
    let program = compile("gcc", &app.path("program"), "int main(void) {}", &[]);
    let mut foreign = fs::read(app.libtorch.join("lib/libc10.so")).unwrap();
    foreign[18] = 183;
    let foreign = write(app.path("libforeign.so"), foreign);
    for (case, file) in [
        ("absent", app.path("libabsent.so")),
        ("executable", program),
        ("other-cpu", foreign),
    ] {
        snapshot_with(
            &format!("invalid-setting.build-keep-{case}"),
            &app,
            "TORCH_LINK_GUARD_KEEP",
            file,
        );
    }
    // With verification on, the token is expanded first, and the libraries are reported as missing.
    let mut cargo = build(&app);
    cargo
        .env("LIBTORCH", libtorch(&app.path("$LIB")))
        .env("TORCH_LINK_GUARD_VERIFY", "off");
    snapshot_messages("invalid-setting.build-rpath-token", &app, &mut cargo);
}

#[test]
fn misused_from_the_script() {
    let app = workspace(
        r#"let guards = [
            Guard::new().gpu("RTX 4000"),
            Guard::new().driver("12.4"),
            Guard::new().rpath(Rpath::Origin("/lib".into())),
        ];
        match std::env::var("FAULT").unwrap().as_str() {
            "options" => for guard in guards {
                guard.try_link().unwrap_err().to_string().lines().for_each(|line| println!("cargo:warning={line}"));
            },
            "twice" => link(),
            "no-target" => unsafe { std::env::remove_var("TARGET") },
            _ => unsafe { std::env::set_var("TARGET", "wasm32-wasip1") },
        }
        link();"#,
    );
    snapshot_with(
        "invalid-setting.build-no-target",
        &app,
        "FAULT",
        "no-target",
    );
    snapshot_with("wrong-platform.build-unknown-target", &app, "FAULT", "wasm");
    snapshot_with("invalid-setting.build-twice", &app, "FAULT", "twice");
    // Last, since Cargo would not run the script again after a success.
    snapshot_with("invalid-setting.build-options", &app, "FAULT", "options");
}

#[test]
fn the_install() {
    let app = workspace("link();");
    let backend_needing = |name: &str| {
        let needed = shared_library(&app.path("away").join(name), "", &[]);
        shared_library(
            &app.libtorch.join("lib/libtorch_cuda.so"),
            BACKEND,
            &[ORIGIN, needed.to_str().unwrap()],
        );
    };
    let cpu = stand_in_libtorch(&app.path("cpu"), "2.10.0", None);
    snapshot_with("libtorch-cpu-only.build", &app, "LIBTORCH", &cpu);
    snapshot_with(
        "library-shadowed.build-preload",
        &app,
        "LD_PRELOAD",
        cpu.join("lib/libtorch_cpu.so"),
    );
    backend_needing("libextra.so");
    snapshot_messages("library-not-found.build", &app, &mut build(&app));
    // Part of Jetson's driver, which no x86-64 host has.
    backend_needing("libnvrm_gpu.so");
    snapshot_messages("driver-missing.build", &app, &mut build(&app));
}

#[test]
fn what_torch_sys_publishes() {
    let app = workspace("link();");
    let other = libtorch(&app.path("other"));
    snapshot_with(
        "libtorch-conflict.build-torch-sys",
        &app,
        "DEP_TCH_LIBTORCH_LIB",
        other.join("lib"),
    );
    let mut cargo = build(&app);
    // Cargo needs these two, but through them the guard would find the host's installs.
    app.script(
        "app",
        "unsafe { std::env::remove_var(\"HOME\"); std::env::remove_var(\"PATH\") } link();",
    );
    cargo
        .env_remove("LIBTORCH")
        .env("DEP_TCH_LIBTORCH_LIB", app.path("gone/lib"));
    snapshot_messages("libtorch-not-found.build-torch-sys", &app, &mut cargo);
}

#[test]
fn in_the_target_folder() {
    let app = workspace("link();");
    // Named so that it goes with the workspace.
    let inside = libtorch(
        &app.output_folder("debug")
            .join(format!("{}_libtorch", app.name)),
    );
    snapshot_with("library-in-target-folder.build", &app, "LIBTORCH", inside);
}

#[test]
fn a_library_package() {
    let app = workspace("link();");
    fs::remove_file(app.root.join("app/src/main.rs")).unwrap();
    app.write("app/src/lib.rs", "");
    let silent = shared_library(&app.path("ops/libsilent.so"), "", &[]);
    snapshot_with(
        "package-is-library.build-library",
        &app,
        "TORCH_LINK_GUARD_KEEP",
        silent,
    );
}

#[test]
fn a_linker_that_cannot_run_the_hook() {
    let app = workspace("link();");
    let (driver, unknown) = (app.path("bin/driver"), "[ \"$1\" = --version ] && exit");
    let flags = format!("-Clinker={}", driver.display());
    script(
        &driver,
        &format!("{unknown}\nexec gcc \"$@\" -Wl,--enable-new-dtags"),
    );
    snapshot_with(
        "hook-unavailable.build-probe-only",
        &app,
        "RUSTFLAGS",
        &flags,
    );
    app.script("app", "verify();");
    snapshot_with("hook-unavailable.build-verify", &app, "RUSTFLAGS", &flags);
    app.script("app", "link();");
    script(
        &driver,
        &format!(
            "{unknown}\ncase \"$*\" in *probe*) echo 'no probes here' >&2; exit 1;; esac\nexec gcc \"$@\""
        ),
    );
    snapshot_with(
        "hook-unavailable.build-probe-fails",
        &app,
        "RUSTFLAGS",
        &flags,
    );
}

#[test]
fn an_unwritable_folder() {
    let block = r#"let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(out + "/torch-link-guard-hook", "").unwrap();"#;
    let app = workspace(&format!("{block} link();"));
    snapshot_messages("cannot-write.build-cannot-write", &app, &mut build(&app));
}

#[test]
fn the_hook() {
    let app = workspace("");
    let (own, cpu) = (
        app.libtorch.join("lib"),
        stand_in_libtorch(&app.path("cpu"), "2.10.0", None).join("lib"),
    );
    let linked_with =
        |flags: &[&str], call: &str| app.script("app", &(link_arguments(flags) + call));
    linked_with(&[&rpath(&own)], "verify();");
    snapshot_messages("backend-not-linked.hook", &app, &mut build(&app));
    snapshot_with(
        "backend-not-linked.hook-as-a-warning",
        &app,
        "TORCH_LINK_GUARD_VERIFY",
        "warn",
    );
    linked_with(&[&rpath(&cpu)], "link();");
    snapshot_messages(
        "library-shadowed.hook-earlier-rpath",
        &app,
        &mut build(&app),
    );
    linked_with(&[THROUGH_LIBTORCH, &runpath(&own)], "verify();");
    snapshot_with(
        "library-shadowed.hook-library-path",
        &app,
        "LD_LIBRARY_PATH",
        &cpu,
    );
    linked_with(&[KEEP_CUDA], "verify();");
    snapshot_with(
        "library-not-found.hook-no-rpath",
        &app,
        "TORCH_LINK_GUARD_SYSROOT",
        sysroot(&app.path("system")),
    );
}

#[test]
fn a_hook_with_a_damaged_plan() {
    let app = workspace("link();");
    succeed(&mut build(&app));
    let plans = expand(
        &app.output_folder("debug"),
        &format!("build/{}-*/out/*/*.plan", app.name),
    );
    write(&plans[0], "{");
    succeed(command("touch").args(["-d", "2001-01-01"]).arg(&plans[0]));
    app.write("app/src/main.rs", "fn main() {}");
    snapshot_messages("hook-unavailable.hook-damaged-plan", &app, &mut build(&app));
    succeed(&mut build(&app));
}

#[test]
fn an_anchor_that_does_not_compile() {
    let app = workspace("");
    let rustc = app.path("bin/picky-rustc");
    script(
        &rustc,
        "case \"$*\" in *rlib*) echo 'no anchors here' >&2; exit 1;; esac\nexec rustc \"$@\"",
    );
    app.script(
        "app",
        &format!("unsafe {{ std::env::set_var(\"RUSTC\", {rustc:?}) }} link();"),
    );
    snapshot_messages("anchor-unavailable.build", &app, &mut build(&app));
}

#[test]
fn a_path_from_a_library() {
    let app = workspace("Guard::new().rpath(Rpath::None).link();");
    let ops = shared_library(&app.path("ops/libops.so"), "void ops(void) {}", &[]);
    app.script(
        "bindings",
        &format!("Guard::new().keep({ops:?}).link_for_dependents();"),
    );
    snapshot_messages("not-relocatable.hook", &app, &mut build(&app));
}

#[test]
fn what_only_cargo_supplies() {
    let app = workspace("link();");
    let own = shared_library(&app.path("libown.so"), "int own(void) { return 0; }", &[]);
    let copy = format!(
        r#"let out = std::env::var("OUT_DIR").unwrap(); std::fs::copy({own:?}, out.clone() + "/libown.so").unwrap();"#
    );
    app.script("app", &format!(r#"{copy} println!("cargo:rustc-link-search={{out}}\ncargo:rustc-link-lib=own"); link();"#));
    app.write(
        "app/src/main.rs",
        "unsafe extern \"C\" { safe fn own() -> i32; } fn main() { own(); bindings::threads(); }",
    );
    snapshot_messages("library-in-target-folder.hook", &app, &mut build(&app));
}

#[test]
fn a_static_libtorch() {
    let app = Workspace::new("link();", |root| root.to_owned());
    let archive = |stem: &str, source: &str| {
        let object = compile(
            "gcc",
            &app.path(&format!("{stem}.o")),
            source,
            &["-c", "-fPIC"],
        );
        let archive = write(app.libtorch.join(format!("lib/lib{stem}.a")), "!<arch>\n");
        succeed(command("ar").arg("rs").arg(archive).arg(object));
    };
    script(&app.path("bin/nvidia-smi"), "exit 9");
    archive(
        "torch_cpu",
        &format!("const char type[] = \"N3c105ErrorE\"; int {NUM_THREADS}(void) {{ return 1; }}"),
    );
    archive("torch_cuda", BACKEND);
    let directives = format!(
        "cargo:rustc-link-search=native={}/lib\\ncargo:rustc-link-lib=static=torch_cpu",
        app.libtorch.display()
    );
    app.write(
        "sys/build.rs",
        &format!("fn main() {{ println!(\"{directives}\"); }}"),
    );
    snapshot_with(
        "static-backend-unverified.hook-static",
        &app,
        "LIBTORCH_STATIC",
        "1",
    );
}

#[test]
fn the_start_up_check() {
    let app = workspace("Guard::new().verification(Verify::Off).verify();");
    app.write(
        "app/src/main.rs",
        r#"fn main() { bindings::threads(); print!("{}", include!(env!("TORCH_LINK_GUARD_STARTUP")).unwrap_err()); }"#,
    );
    succeed(&mut build(&app));
    let other = stand_in_libtorch(&app.path("other"), "2.10.0", None);
    for (name, root) in [
        ("backend-not-linked.start-up", &app.libtorch),
        ("version-mismatch.start-up", &other),
    ] {
        let ran = succeed(command(app.binary()).env("LD_LIBRARY_PATH", root.join("lib")));
        snapshot(name, &portable(&app, &ran.stdout));
    }
}
