//! Jobs that link nothing, and builds in which tch is switched off.

use super::*;

#[test]
fn a_missing_model_fails_only_the_link_of_a_program() {
    let app = project("Guard::new().model(\"net.pt\").link();");
    for verb in ["check", "test"] {
        run(&mut app.cargo(verb)).warned("invalid-setting");
    }
    run(&mut app.cargo("build")).refused("invalid-setting", "net.pt");
    write(app.root.join("app/net.pt"), &returning("x")[..100]);
    run(&mut app.cargo("build")).refused("model-corrupt", "net.pt");
    write(app.root.join("app/net.pt"), returning("x"));
    run(&mut app.cargo("build")).quiet();
}

#[test]
fn a_libtorch_that_setup_has_not_installed_fails_only_the_link() {
    let app = project("link();");
    let link = app.root.join(".torch-link-guard/libtorch");
    let cargo = |verb: &str| run(app.cargo(verb).env("LIBTORCH", &link));
    cargo("build").refused("libtorch-not-found", "setup");
    cargo("check").warned("libtorch-not-found");
    std::fs::create_dir(link.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(&app.libtorch, &link).unwrap();
    cargo("build").quiet();
    assert!(has_cuda(&app.binary()));
}

/// Makes the one normal dependency of a package optional, behind the feature `ml`.
fn make_optional(app: &Workspace, package: &str, key: &str) {
    let path = format!("{package}/Cargo.toml");
    let text = std::fs::read_to_string(app.root.join(&path)).unwrap();
    let text = text.replace(
        &format!("{key} = {{"),
        &format!("{key} = {{ optional = true,"),
    );
    app.write(&path, &format!("{text}[features]\nml = ['dep:{key}']\n"));
}

const USES_TCH_IF_ON: &str = r#"fn main() {
    #[cfg(feature = "ml")]
    bindings::threads();
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
}"#;

fn loads_libtorch(app: &Workspace) -> bool {
    mapped(&app.binary(), &[])
        .unwrap()
        .keys()
        .any(|name| name.starts_with("libtorch"))
}

#[test]
fn with_an_optional_tch_off_the_guard_does_nothing_on_any_target() {
    let mut app = project("link();");
    app.name_torch_sys("0.28.0");
    make_optional(&app, "app", "bindings");
    app.write("app/src/main.rs", USES_TCH_IF_ON);
    run(&mut app.cargo("build")).quiet();
    assert!(!loads_libtorch(&app));
    run(app.cargo("build").args(["--features", "ml"])).quiet();
    assert!(has_cuda(&app.binary()));
    // The script runs before the compiler misses the target's standard library.
    for triple in [
        "wasm32-unknown-unknown",
        "aarch64-linux-android",
        "x86_64-unknown-freebsd",
        "x86_64-pc-windows-gnu",
    ] {
        app.triple = triple;
        let complaint = |features: &str| {
            run(app
                .cargo("check")
                .args(["--keep-going", "--features", features]))
            .stderr
        };
        assert!(!complaint("").contains("custom build command"), "{triple}");
        assert!(complaint("ml").contains("wrong-platform"), "{triple}");
    }
}

#[test]
fn a_wrapper_can_switch_tch_off_too() {
    let app = project("link();");
    app.name_torch_sys("0.28.0");
    make_optional(&app, "bindings", "sys");
    app.script("bindings", "link_for_dependents();");
    app.write(
        "bindings/src/lib.rs",
        "#[cfg(feature = \"ml\")] pub use sys::threads;",
    );
    app.append("app/Cargo.toml", "[features]\nml = ['bindings/ml']");
    app.write("app/src/main.rs", USES_TCH_IF_ON);
    run(app.cargo("build").env_remove("LIBTORCH")).quiet();
    run(&mut app.cargo("build")).quiet();
    assert!(!loads_libtorch(&app));
    run(app.cargo("build").args(["--features", "ml"])).quiet();
    assert!(has_cuda(&app.binary()));

    // This switches tch on behind the script's back, since no feature of its own package changes.
    app.script("bindings", "");
    app.write("app/src/main.rs", MAIN);
    let behind_its_back = || run(app.cargo("build").args(["--features", "bindings/ml"]));
    behind_its_back().refused("backend-not-linked", "build again");
    behind_its_back().quiet();
    assert!(has_cuda(&app.binary()));
}

#[test]
fn a_relative_path_in_a_variable_does_not_break_a_dependency() {
    let app = project("link();");
    app.script("bindings", "link_for_dependents();");
    write(app.root.join("app/net.pt"), returning("x"));
    shared_library(
        &app.root.join("app/ops/libops.so"),
        "int op(void) { return 0; }",
        &[],
    );
    let build = |folder: &str, model: &str| {
        let mut cargo = app.cargo("build");
        cargo
            .env("TORCH_LINK_GUARD_MODEL", model)
            .env("TORCH_LINK_GUARD_SEARCH", "ops");
        run(cargo
            .env("TORCH_LINK_GUARD_KEEP", "ops/libops.so")
            .current_dir(app.root.join(folder)))
    };
    for folder in ["", "app"] {
        app.append("bindings/build.rs", "");
        build(folder, "net.pt").quiet();
        assert!(
            mapped(&app.binary(), &[])
                .unwrap()
                .contains_key("libops.so")
        );
    }
    build("app", "typo.pt").refused("invalid-setting", "app/typo.pt");
}
