//! The project in the working folder.

use super::*;

#[test]
fn the_lock_file_is_held_against_libtorch() {
    let desk = Desk::new();
    let lock = |version: &str, source: &str| {
        write(
            desk.path("Cargo.lock"),
            format!(
                "version = 4\r\n\r\n[[package]]\r\nname = \"torch-sys\"\r\nversion = \"{version}\"\r\n{source}"
            ),
        );
        answer(&mut desk.doctor())
    };
    assert!(
        lock("0.22.0", "")
            .fails("version-mismatch", "2.9.0")
            .contains(&format!("tch {TCH}"))
    );
    answer(desk.doctor().env("LIBTORCH_BYPASS_VERSION_CHECK", "1")).passes();
    lock("0.22.0", "source = \"git+file:///tch-rs#0\"").warns("version-mismatch", "2.9.0");
    lock(&torch_sys(), "").quiet();
    lock("0.99.0", "").warns("version-unverified", "0.99.0");
}

#[test]
fn a_project_that_never_calls_the_guard_is_noticed() {
    let desk = Desk::new();
    write(
        desk.path("project/Cargo.toml"),
        format!("[package]\nname = \"app\"\n[dependencies]\ntch = \"{TCH}\"\n"),
    );
    answer(&mut desk.doctor()).warns("guard-not-called", "does not call");
    let misplaced = write(
        desk.path("project/src/build.rs"),
        "fn main() { torch_link_guard::link(); }",
    );
    answer(&mut desk.doctor()).warns("guard-not-called", "under src/");
    std::fs::rename(misplaced, desk.path("project/build.rs")).unwrap();
    assert!(
        !answer(&mut desk.doctor())
            .codes("warning")
            .contains(&"guard-not-called")
    );
}

#[test]
fn in_a_workspace_the_final_program_needs_the_call() {
    let desk = Desk::new();
    let put = |path: &str, text: &str| write(desk.path("project").join(path), text);
    let package = |name: &str, source: &str, rest: &str| {
        put(&format!("crates/{name}/{source}"), "");
        put(
            &format!("crates/{name}/Cargo.toml"),
            &format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n{rest}"),
        );
    };
    let shared = format!(
        "torch = {{ package = \"tch\", version = \"{TCH}\" }}\nmodel.path = \"crates/model\""
    );
    put(
        "Cargo.toml",
        &format!("[workspace]\nmembers = [\"crates/*\"]\n[workspace.dependencies]\n{shared}"),
    );
    package(
        "model",
        "src/lib.rs",
        "[dependencies]\ntorch.workspace = true",
    );
    let named = |folder: &str| -> Vec<String> {
        let json = answer(desk.doctor().current_dir(desk.path("project").join(folder))).json;
        let all = json["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|found| found["code"] == "guard-not-called");
        all.map(|found| {
            found["evidence"][0]["text"]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
                .to_owned()
        })
        .collect()
    };
    assert_eq!(named(""), ["model"]);
    package(
        "app",
        "src/bin/serve.rs",
        "[dependencies]\nmodel.workspace = true",
    );
    package("tool", "src/main.rs", "");
    assert_eq!(
        [named(""), named("crates/app"), named("crates/model")],
        [&["app"][..], &["app"], &[]]
    );
    put(
        "crates/model/build.rs",
        "fn main() { torch_link_guard::link(); }",
    );
    assert_eq!(named(""), ["app"]);
    put(
        "crates/app/build.rs",
        "fn main() { torch_link_guard::link(); }",
    );
    assert!(named("").is_empty());
    assert!(!desk.path("project/Cargo.lock").exists() && !desk.path("project/target").exists());
}
