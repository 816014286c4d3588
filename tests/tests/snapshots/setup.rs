//! The plans and the results of `setup`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use torch_link_guard_tests::{offer_tch, torch_sys};

use crate::scene::{Scene, script};

fn project() -> Scene {
    let scene = Scene::new();
    let tools = Path::new(env!("CARGO")).parent().unwrap().display();
    script(
        &scene.at("bin/cargo"),
        &format!("CARGO_NET_OFFLINE=true RUSTC='{tools}/rustc' exec '{tools}/cargo' \"$@\""),
    );
    scene.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'\n");
    scene.write("src/main.rs", "");
    scene
}

#[test]
fn plans() {
    let scene = project();
    // With this as Cargo's newest, the plans do not grow with each release of tch.
    offer_tch(&scene.root, "0.26.0", "");
    let download = "TORCH_LINK_GUARD_TORCH_INDEX=https://example.org/whl/ setup --dry-run --gpu T4 --driver 470";
    scene.snapshot_output("setup.download", download);
    scene.snapshot_output("setup.download-json", &format!("{download} --json"));
    scene.snapshot(
        "setup.nothing-fits",
        "setup --dry-run --gpu B200 --driver 550",
    );
    scene.nvidia_smi("exit 9");
    scene.snapshot("setup.no-gpu", "setup --dry-run");
}

#[test]
fn releases_that_the_tables_lack() {
    let scene = project();
    offer_tch(&scene.root, "0.99.0", "");
    scene.snapshot("version-unverified.setup", "setup --dry-run");
    offer_tch(&scene.root, "0.26.0", "");
    scene.snapshot(
        "version-mismatch.named-release",
        "setup --dry-run --torch 2.14",
    );
}

#[test]
fn results() {
    let scene = project();
    scene.snapshot_output("setup.no-terminal", "LIBTORCH=@/torch setup");
    scene.write("build.rs", "fn main() { std::process::abort() }");
    // Cargo's folder is empty here, so it can resolve no new dependency on a registry.
    offer_tch(&scene.root, &torch_sys(), "");
    scene.write(
        "guard/Cargo.toml",
        "[package]\nname = 'torch-link-guard'\nversion = '0.1.0'\n",
    );
    scene.write("guard/src/lib.rs", "");
    scene.snapshot_output(
        "setup.left-to-the-user",
        "LIBTORCH=@/torch LIBTORCH_STATIC=1 setup --yes --guard guard",
    );
}

#[test]
fn a_driver_that_needs_a_restart() {
    let scene = project();
    scene.nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18");
    scene.snapshot("driver-restart-needed.setup", "setup --dry-run");
}

#[test]
fn a_file_that_must_be_edited_by_hand() {
    let scene = project();
    offer_tch(&scene.root, &torch_sys(), "");
    scene.write(".gitignore", "/target\n");
    fs::set_permissions(scene.at(".gitignore"), Permissions::from_mode(0o444)).unwrap();
    scene.snapshot(
        "manual-edit-needed.read-only",
        "LIBTORCH=@/torch setup --dry-run",
    );
}

#[test]
fn edits_that_are_undone() {
    let scene = project();
    offer_tch(&scene.root, &torch_sys(), "");
    scene.write("other/Cargo.toml", "[package]\nname = 'other'\n");
    scene.write("other/src/lib.rs", "");
    scene.write(
        "Cargo.toml",
        "[package]\nname = 'app'\n[dependencies]\ntch = { package = 'other', path = 'other' }\n",
    );
    scene.snapshot("setup-undone.side-effect", "LIBTORCH=@/torch setup --yes");
}
