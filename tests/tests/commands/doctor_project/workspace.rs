//! The workspace's members, lock file, configuration and paths.

use super::*;

#[test]
fn the_members_are_those_that_cargo_lists() {
    let desk = Desk::new();
    desk.put(
        "ws/Cargo.toml",
        "[workspace]\nmembers = ['app?', 'tools/[a-c]*', 'deep/*/x*']\nexclude = ['tools/bad']",
    );
    let uses_tch = &format!("[dependencies]\ntch = '{TCH}'\n");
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
    lock("ws", &torch_sys());
    assert_eq!(seen("ws/app"), torch_sys());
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
    desk.package(
        "ws/app",
        "main.rs",
        &format!("[dependencies]\ntch = '{TCH}'"),
    );
    desk.package("ws/other", "lib.rs", "");
    let sound = answer(&mut desk.doctor("ws/app")).passes();
    assert!(!sound.codes("warning").contains(&"invalid-manifest"));

    desk.package("ws/other", "lib.rs", "[dependencies\n");
    let cause = "other/Cargo.toml is not valid TOML, at line 5";
    for folder in ["ws", "ws/app/src", "ws/other"] {
        answer(&mut desk.doctor(folder)).fails("invalid-manifest", cause);
    }
    answer(desk.doctor("ws/other").env("CARGO", "/absent")).fails("invalid-manifest", cause);

    desk.package(
        "ws/other",
        "lib.rs",
        "[dependencies]\nserde.workspace = true",
    );
    let refused = answer(&mut desk.doctor("ws/app"));
    refused.warns("invalid-manifest", "error inheriting `serde`");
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
