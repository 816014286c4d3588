//! Programs for macOS, linked here and inspected. Nothing can run them, so dyld's manual is the oracle.

mod building;
mod bundling;
mod dyld;
mod real_wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::platforms::macos::{DARWIN, Mac, apple, stub};
use torch_link_guard_tests::platforms::{quietly, text};
use torch_link_guard_tests::*;

const VALUE: &str = "int value(void) { return 1; }";
const CALLS_VALUE: &str = "int value(void); int main(void) { return value(); }";

fn check(file: &Path) -> Command {
    let mut check = cli("check");
    check.args(["--backend", "auto"]).arg(file);
    check
}

#[track_caller]
fn assert_loads(check: &mut Command, file: &Path) {
    let found = answer(check).passes().json;
    let libraries = found["libraries"].as_array().unwrap();
    assert!(
        libraries
            .iter()
            .any(|library| library["path"] == text(file)),
        "{libraries:#?}"
    );
}

fn universal(slices: &[&Path], path: &Path) -> PathBuf {
    let draft = tempfile::NamedTempFile::new().unwrap();
    succeed(
        apple("lipo")
            .arg("-create")
            .args(slices)
            .arg("-output")
            .arg(draft.path()),
    );
    write(path, fs::read(draft.path()).unwrap())
}

fn workspace(mac: &Mac, libtorch: impl FnOnce(&Path) -> PathBuf) -> Workspace {
    let app = mac.0.workspace(DARWIN, "", libtorch);
    mac.sdk(&app.path("MacOSX.sdk"));
    app
}

/// clang runs Apple's linker, as on a Mac.
fn cargo(mac: &Mac, app: &Workspace, verb: &str, linker: &str) -> Command {
    let toolchain = format!("-B{}", text(&mac.toolchain()));
    let flags: &[&str] = match linker {
        "clang" => &[
            "-Wl,-dead_strip_dylibs",
            "--target=arm64-apple-macos14",
            "-mlinker-version=956",
            &toolchain,
        ],
        _ => &["-dead_strip_dylibs"],
    };
    let flags: Vec<String> = flags
        .iter()
        .map(|flag| format!("-Clink-arg={flag}"))
        .collect();
    let mut cargo = mac.0.cargo(app, verb, linker);
    cargo
        .env("SDKROOT", app.path("MacOSX.sdk"))
        .env("MACOSX_DEPLOYMENT_TARGET", "14.0")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo
}
