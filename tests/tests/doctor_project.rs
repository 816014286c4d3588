//! `doctor` sees the project as Cargo does, which is the oracle here. Nothing is compiled.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_core::files;
use torch_link_guard_tests::*;

const FOR_DEPENDENTS: &str = "fn main() { torch_link_guard::link_for_dependents(); }";
const LINK: &str = "fn main() { torch_link_guard::link(); } // not link_for_dependents()";
const NONE: [&str; 0] = [];

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        // Not `scratch()`, which lies inside this repository's workspace.
        let desk = Self(tempfile::tempdir().unwrap());
        cuda_stand_in(&desk.path("torch"));
        desk
    }

    fn path(&self, relative: &str) -> PathBuf {
        files::real(self.0.path()).join(relative)
    }

    fn put(&self, relative: &str, text: &str) {
        write(
            self.path(relative),
            text.replace('@', self.path("").to_str().unwrap()),
        );
    }

    /// Named after its folder. In `rest`, `@` stands for the desk.
    fn package(&self, folder: &str, source: &str, rest: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.put(&format!("{folder}/src/{source}"), "");
        self.put(
            &format!("{folder}/Cargo.toml"),
            &format!("[package]\nname = '{name}'\nversion = '0.27.0'\nedition = '2021'\n{rest}"),
        );
    }

    fn prepare(&self, mut command: Command, folder: &str) -> Command {
        command
            .current_dir(self.path(folder))
            .env("CARGO_HOME", self.path("cargo-home"));
        command
    }

    fn shell(&self, folder: &str, line: &str) -> String {
        succeed(self.prepare(command("sh"), folder).args(["-ec", line])).stdout
    }

    fn doctor(&self, folder: &str) -> Command {
        let mut doctor = self.prepare(cli("doctor"), folder);
        doctor.env("LIBTORCH", self.path("torch"));
        doctor
    }

    fn unguarded(&self, folder: &str) -> Vec<String> {
        unguarded(&mut self.doctor(folder))
    }

    /// A repository in which `wrapper` reaches torch-sys through `model`, which has this script.
    fn repository(&self, script: &str) {
        self.put("git/Cargo.toml", "[workspace]\nmembers = ['crates/*']");
        self.package("git/crates/torch-sys", "lib.rs", "");
        self.package("git/crates/torch-link-guard", "lib.rs", "");
        self.package(
            "git/crates/model",
            "lib.rs",
            "[dependencies]\ntorch-sys.path = '../torch-sys'\n\
             [build-dependencies]\ntorch-link-guard.path = '../torch-link-guard'",
        );
        self.put("git/crates/model/build.rs", script);
        for (name, table) in [
            ("wrapper", "dependencies"),
            ("generated", "build-dependencies"),
        ] {
            let rest = format!("[{table}]\nmodel.path = '../model'");
            self.package(&format!("git/crates/{name}"), "lib.rs", &rest);
        }
        self.package(
            "git/crates/macros",
            "lib.rs",
            "[lib]\nproc-macro = true\n[dependencies]\nmodel.path = '../model'",
        );
        self.shell(
            "git",
            "git init -q; git add .; git -c user.name=x -c user.email=x@example.com commit -qm x",
        );
    }

    /// Returns whether Cargo links torch-sys into the program.
    fn app(&self, rest: &str) -> bool {
        self.package("app", "main.rs", rest);
        self.shell(
            "app",
            "rm -f Cargo.lock; cargo tree --edges normal,no-proc-macro",
        )
        .contains("torch-sys")
    }
}

/// The folder names of the packages that are told to call the guard.
fn unguarded(doctor: &mut Command) -> Vec<String> {
    let json = answer(doctor).json;
    let all = json["diagnostics"].as_array().unwrap().iter();
    let mut names: Vec<String> = all
        .filter(|found| found["code"] == "guard-not-called")
        .map(|found| found["evidence"][0]["text"].as_str().unwrap())
        .map(|folder| folder.rsplit('/').next().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

fn from_git(table: &str, name: &str) -> String {
    format!("[{table}]\nused = {{ package = '{name}', git = 'file://@git' }}\n")
}

#[test]
fn torch_sys_is_seen_behind_a_git_dependency_where_cargo_links_it() {
    let desk = Desk::new();
    desk.repository(LINK);
    for (table, name, is_linked) in [
        ("dependencies", "wrapper", true),
        ("dependencies", "generated", false),
        ("dependencies", "macros", false),
        ("build-dependencies", "wrapper", false),
        ("dev-dependencies", "wrapper", false),
    ] {
        assert_eq!(desk.app(&from_git(table, name)), is_linked);
        assert_eq!(
            desk.unguarded("app") == ["app"],
            is_linked,
            "{name} in {table}"
        );
    }
}

#[test]
fn a_library_may_guard_its_dependents() {
    const BY_PATH: &str = "[dependencies]\nwrapper.path = '../git/crates/wrapper'";
    const PATCHED: &str =
        "[dependencies]\nmodel = '0.27'\n[patch.crates-io]\nmodel.path = '../git/crates/model'";
    for (script, expected) in [(LINK, &["app"][..]), (FOR_DEPENDENTS, &[])] {
        let desk = Desk::new();
        desk.repository(script);
        desk.put(
            "cargo-home/config.toml",
            "[source]\ncrates-io.replace-with = 'none'\nnone.directory = 'cargo-home/none'",
        );
        desk.shell("", "mkdir cargo-home/none");
        for dependency in [BY_PATH, PATCHED, &from_git("dependencies", "wrapper")] {
            assert!(desk.app(dependency));
            assert_eq!(desk.unguarded("app"), expected, "{dependency}");
            let relative = unguarded(
                desk.doctor("app")
                    .env("TORCH_LINK_GUARD_RPATH", "origin:lib"),
            );
            assert_eq!(relative, ["app"]);
        }
        assert_eq!(
            unguarded(desk.doctor("app").arg("--rpath=origin:lib")),
            ["app"]
        );

        let vendoring = desk.shell("app", "cargo vendor --respect-source-config");
        desk.shell("", "rm -r cargo-home/git");
        // The script cannot be read, and the lock file shows that it may make the call.
        assert_eq!(desk.unguarded("app"), NONE);
        desk.put("app/.cargo/config.toml", &vendoring);
        assert_eq!(desk.unguarded("app"), expected);
    }
}

#[test]
fn a_library_that_only_a_build_script_uses_guards_nothing() {
    let desk = Desk::new();
    desk.repository(FOR_DEPENDENTS);
    let torch_sys = "torch-sys.git = 'file://@git'";
    assert!(desk.app(&(from_git("dependencies", "generated") + torch_sys)));
    assert_eq!(desk.unguarded("app"), ["app"]);
    assert!(desk.app(&(from_git("dependencies", "model") + torch_sys)));
    assert_eq!(desk.unguarded("app"), NONE);
}

#[test]
fn a_registry_package_is_read_where_cargo_unpacked_it() {
    for (script, expected) in [(LINK, &["app"][..]), (FOR_DEPENDENTS, &[])] {
        let desk = Desk::new();
        let publish = |name: &str, used: &[(&str, &str, &str)]| {
            let tables = used
                .iter()
                .map(|(name, table, _)| format!("[{table}]\n{name} = '0.27'\n"));
            desk.package(name, "lib.rs", &tables.collect::<String>());
            let archive = format!("registry/{name}-0.27.0.crate");
            let sum = desk.shell("", &format!(
                "mkdir -p registry; mv {name} {name}-0.27.0; tar czf {archive} {name}-0.27.0; sha256sum {archive}"
            ));
            let used = used.iter().map(|(name, _, kind)| serde_json::json!({
                "name": name, "req": "0.27", "kind": kind, "features": [], "optional": false, "default_features": true
            }));
            let entry = serde_json::json!({
                "name": name, "vers": "0.27.0", "cksum": &sum[..64], "features": {}, "deps": used.collect::<Vec<_>>()
            });
            desk.put(
                &format!("registry/index/{}/{}/{name}", &name[..2], &name[2..4]),
                &entry.to_string(),
            );
        };
        publish("torch-sys", &[]);
        publish("torch-link-guard", &[]);
        desk.put("model/build.rs", script);
        publish(
            "model",
            &[
                ("torch-sys", "dependencies", "normal"),
                ("torch-link-guard", "build-dependencies", "build"),
            ],
        );
        desk.put(
            "cargo-home/config.toml",
            "[source]\ncrates-io.replace-with = 'mine'\nmine.local-registry = '@registry'",
        );
        assert!(desk.app("[dependencies]\nmodel = '0.27'"));
        assert_eq!(desk.unguarded("app"), expected);
        desk.shell("", "rm -r cargo-home/registry");
        assert_eq!(desk.unguarded("app"), NONE);
        // Without the guard among its dependencies, an unread library cannot make the call.
        desk.shell("app", "sed -i '/^ \"torch-link-guard\",/d' Cargo.lock");
        assert_eq!(desk.unguarded("app"), ["app"]);
    }
}

#[test]
fn the_members_are_those_that_cargo_lists() {
    let desk = Desk::new();
    desk.put(
        "ws/Cargo.toml",
        "[workspace]\nmembers = ['app?', 'tools/[a-c]*', 'deep/*/x*']\nexclude = ['tools/bad']",
    );
    let uses_tch = "[dependencies]\ntch = '0.27'\n";
    for folder in [
        "app10",
        "tools/cut",
        "tools/bad",
        "tools/zip",
        "deep/er/xy",
        "near",
    ] {
        desk.package(&format!("ws/{folder}"), "main.rs", uses_tch);
    }
    desk.package(
        "ws/app1",
        "main.rs",
        &format!("{uses_tch}near.path = '../near'"),
    );
    let metadata: serde_json::Value =
        serde_json::from_str(&desk.shell("ws", "cargo metadata --no-deps")).unwrap();
    let members = metadata["packages"].as_array().unwrap().iter();
    let mut members: Vec<&str> = members
        .map(|member| member["name"].as_str().unwrap())
        .collect();
    members.sort();
    assert_eq!(members, ["app1", "cut", "near", "xy"]);
    assert_eq!(desk.unguarded("ws"), members);
    assert_eq!(desk.unguarded("ws/tools/bad/src"), ["bad"]);
}

#[test]
fn only_the_workspaces_own_lock_file_counts() {
    let desk = Desk::new();
    let lock = |folder: &str, version: &str| {
        desk.put(
            &format!("{folder}/Cargo.lock"),
            &format!("[[package]]\nname = 'torch-sys'\nversion = '{version}'"),
        )
    };
    desk.put(
        "ws/Cargo.toml",
        "[workspace]\nmembers = ['app']\nexclude = ['apart']",
    );
    desk.package("ws/app", "main.rs", "");
    desk.package("ws/apart", "main.rs", "");
    lock("ws/app", "0.22.0");
    let seen = |folder: &str| {
        let with_cargo = answer(&mut desk.doctor(folder)).json["torch_sys"].clone();
        let without = answer(desk.doctor(folder).env("CARGO", "/absent")).json["torch_sys"].clone();
        assert_eq!(with_cargo, without);
        with_cargo
    };
    assert!(seen("ws/app").is_null());
    lock("ws", "0.27.0");
    assert_eq!(seen("ws/app"), "0.27.0");
    assert!(seen("ws/apart").is_null());
    lock("ws/apart", "0.22.0");
    assert_eq!(seen("ws/apart"), "0.22.0");
}

#[test]
fn every_target_of_an_array_is_judged() {
    let desk = Desk::new();
    desk.package("app", "main.rs", "");
    let with = |file: &str, targets: &str| {
        desk.put(
            &format!("app/.cargo/{file}"),
            &format!("build.target = [{targets}]"),
        );
        answer(&mut desk.doctor("app"))
    };
    with("config.toml", "'host-tuple'").passes();
    for targets in [
        "'x86_64-pc-windows-msvc'",
        "'host-tuple', 'x86_64-pc-windows-msvc'",
    ] {
        with("config.toml", targets).fails("wrong-platform", "Windows");
    }
    desk.put("app/.cargo/config.toml", "include = ['more.toml']");
    with("more.toml", "'x86_64-pc-windows-msvc'").fails("wrong-platform", "Windows");
}

#[test]
fn the_download_is_found_in_the_folders_that_cargo_builds_in() {
    let desk = Desk::new();
    desk.package("app", "main.rs", "");
    let found =
        || answer(desk.doctor("app/src").env_remove("LIBTORCH")).json["libtorch"]["root"].clone();
    for (key, written, folder) in [
        ("target-dir", "../out", "out"),
        ("build-dir", "{workspace-root}/work", "app/work"),
    ] {
        let download = desk
            .path(folder)
            .join("debug/build/torch-sys-0a/out/libtorch/libtorch");
        cuda_stand_in(&download);
        let is_download = || {
            found()
                .as_str()
                .is_some_and(|root| files::same_file(root.as_ref(), &download))
        };
        assert!(!is_download());
        desk.put(
            "app/.cargo/config.toml",
            &format!("build.{key} = '{written}'"),
        );
        assert!(is_download(), "{key}");
    }
}

#[test]
fn a_bad_manifest_is_reported_with_its_cause() {
    let desk = Desk::new();
    desk.put("ws/Cargo.toml", "[workspace]\nmembers = ['app', 'other']");
    desk.package("ws/app", "main.rs", "[dependencies]\ntch = '0.27'");
    desk.package("ws/other", "lib.rs", "");
    let sound = answer(&mut desk.doctor("ws/app")).passes();
    assert!(!sound.codes("warning").contains(&"invalid-setting"));

    desk.package("ws/other", "lib.rs", "[dependencies\n");
    let cause = "other/Cargo.toml is not valid TOML, at line 5";
    for folder in ["ws", "ws/app/src", "ws/other"] {
        answer(&mut desk.doctor(folder)).fails("invalid-setting", cause);
    }
    answer(desk.doctor("ws/other").env("CARGO", "/absent")).fails("invalid-setting", cause);

    desk.package(
        "ws/other",
        "lib.rs",
        "[dependencies]\nserde.workspace = true",
    );
    let refused = answer(&mut desk.doctor("ws/app"));
    refused.warns("invalid-setting", "error inheriting `serde`");
    refused.warns("guard-not-called", "app");
}

#[test]
fn relative_paths_start_at_the_package_and_in_flags_at_the_current_folder() {
    let desk = Desk::new();
    desk.put("ws/Cargo.toml", "[workspace]\nmembers = ['another', 'app']");
    desk.package("ws/another", "main.rs", "");
    desk.package("ws/app", "main.rs", "");
    desk.put("ws/app/build.rs", LINK);
    let dependency = shared_library(&desk.path("ws/app/extra/libextra.so"), "", &[]);
    shared_library(
        &desk.path("ws/app/ops/libops.so"),
        "",
        &[dependency.to_str().unwrap()],
    );
    for folder in ["ws", "ws/app", "ws/app/src"] {
        let mut doctor = desk.doctor(folder);
        doctor
            .env("TORCH_LINK_GUARD_KEEP", "ops/libops.so")
            .env("TORCH_LINK_GUARD_SEARCH", "extra");
        answer(&mut doctor).passes();
    }
    let doctor = |arguments: &[&str]| answer(desk.doctor("ws/app/src").args(arguments));
    doctor(&["--keep=../ops/libops.so"]).fails("library-not-found", "libextra.so");
    doctor(&["--keep=../ops/libops.so", "--search=../extra"]).passes();
    doctor(&["--search=extra"]).fails("invalid-setting", "app/src/extra is not a folder");

    let mut doctor = desk.doctor("ws/app/src");
    for (name, value) in [
        ("KEEP", "build.rs"),
        ("SEARCH", "gone"),
        ("SYSROOT", "root"),
    ] {
        doctor.env(format!("TORCH_LINK_GUARD_{name}"), value);
    }
    let bad = answer(&mut doctor);
    for message in [
        "app/build.rs cannot be kept",
        "app/gone is not a folder",
        "app/root is not a folder",
    ] {
        bad.fails("invalid-setting", message);
    }
}

fn stamps(folder: &Path, all: &mut BTreeMap<PathBuf, Option<String>>) {
    all.insert(folder.to_owned(), files::stamp(folder));
    for name in files::names_in(folder) {
        stamps(&folder.join(name), all);
    }
}

#[test]
fn no_file_changes_and_no_server_is_asked() {
    let desk = Desk::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let address = server.local_addr().unwrap();
    desk.put("cargo-home/config.toml", &format!(
        "[source]\ncrates-io.replace-with = 'mock'\nmock.registry = 'sparse+http://{address}/'\n\
         [net]\nretry = 0\n[http]\ntimeout = 1\nproxy = ''"
    ));
    desk.repository(LINK);
    desk.app(&from_git("dependencies", "wrapper"));
    // One lock file is now out of date and the other absent, and both need the registry.
    desk.package(
        "app",
        "main.rs",
        &(from_git("dependencies", "wrapper") + "tch = '0.27'"),
    );
    desk.package(
        "new",
        "main.rs",
        "[dependencies]\ntch = '0.27'\nmodel.path = '../git/crates/model'",
    );
    let state = || {
        let mut all = BTreeMap::new();
        stamps(&desk.path(""), &mut all);
        all
    };
    let before = state();
    for folder in ["app", "new"] {
        assert_eq!(desk.unguarded(folder), [folder]);
        answer(desk.doctor(folder).env("CARGO_HOME", desk.path("no-home")));
    }
    assert!(state() == before && server.accept().is_err());

    run(desk.prepare(command("cargo"), "new").arg("metadata"));
    assert!(state() != before && server.accept().is_ok());
}
