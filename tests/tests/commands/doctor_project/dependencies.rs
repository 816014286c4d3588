//! Which packages reach torch-sys, and whether a library guards them.

use super::*;

const FOR_DEPENDENTS: &str = "fn main() { torch_link_guard::link_for_dependents(); }";
const NONE: [&str; 0] = [];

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
    let patched = &format!(
        "[dependencies]\nmodel = '{TCH}'\n[patch.crates-io]\nmodel.path = '../git/crates/model'"
    );
    for (script, expected) in [(LINK, &["app"][..]), (FOR_DEPENDENTS, &[])] {
        let desk = Desk::new();
        desk.repository(script);
        desk.put(
            "cargo-home/config.toml",
            "[source]\ncrates-io.replace-with = 'none'\nnone.directory = 'cargo-home/none'",
        );
        desk.shell("", "mkdir cargo-home/none");
        for dependency in [BY_PATH, patched, &from_git("dependencies", "wrapper")] {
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
                .map(|(name, table, _)| format!("[{table}]\n{name} = '{TCH}'\n"));
            desk.package(name, "lib.rs", &tables.collect::<String>());
            let archive = format!("registry/{name}-{TCH}.0.crate");
            let sum = desk.shell("", &format!(
                "mkdir -p registry; mv {name} {name}-{TCH}.0; tar czf {archive} {name}-{TCH}.0; sha256sum {archive}"
            ));
            let used = used.iter().map(|(name, _, kind)| serde_json::json!({
                "name": name, "req": TCH, "kind": kind, "features": [], "optional": false, "default_features": true
            }));
            let entry = serde_json::json!({
                "name": name, "vers": &torch_sys(), "cksum": &sum[..64], "features": {}, "deps": used.collect::<Vec<_>>()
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
        assert!(desk.app(&format!("[dependencies]\nmodel = '{TCH}'")));
        assert_eq!(desk.unguarded("app"), expected);
        desk.shell("", "rm -r cargo-home/registry");
        assert_eq!(desk.unguarded("app"), NONE);
        // Without the guard among its dependencies, an unread library cannot make the call.
        desk.shell("app", "sed -i '/^ \"torch-link-guard\",/d' Cargo.lock");
        assert_eq!(desk.unguarded("app"), ["app"]);
    }
}
