//! Finding libtorch, and holding it against the target, the settings and the project.

use torch_link_guard_tests::*;

use crate::scene::{Scene, script};

const DOCTOR: &str = "LIBTORCH=@/torch doctor";

fn lock(scene: &Scene, version: &str, rest: &str) {
    scene.write(
        "Cargo.lock",
        format!("[[package]]\nname = \"torch-sys\"\nversion = \"{version}\"\n{rest}"),
    );
}

#[test]
fn nothing_is_set() {
    // For this target, a libtorch that the host has in /usr does not count.
    let (scene, doctor) = (Scene::empty(), "doctor --target x86_64-pc-windows-msvc");
    scene.snapshot("libtorch-not-found.unset", doctor);
    scene.snapshot(
        "libtorch-not-found.mistyped",
        &format!("LIBTORCH=@/torhc {doctor}"),
    );
    scene.snapshot_output("doctor.json-without-libtorch", &format!("{doctor} --json"));
    lock(&scene, &torch_sys(), "");
    scene.snapshot("libtorch-not-found.unset-with-torch-sys", doctor);
}

#[test]
fn a_wrong_path() {
    let scene = Scene::new();
    scene.copy("torch", "home/libtorch");
    scene.copy("torch", "it's");
    scene.write("static/lib/libtorch_cpu.a", "!<arch>\n");
    for (case, variables) in [
        ("empty", "LIBTORCH="),
        ("quoted", "LIBTORCH=\"@/torch\""),
        ("tilde", "LIBTORCH=~/libtorch"),
        ("relative", "LIBTORCH=torch"),
        ("absent", "LIBTORCH=@/absent"),
        ("lib-folder", "LIBTORCH=@/torch/lib"),
        ("lib-variable", "LIBTORCH_LIB=@/torch/lib"),
        (
            "include-variable",
            "LIBTORCH=@/torch LIBTORCH_INCLUDE=@/torch/include",
        ),
        ("only-shared", "LIBTORCH=@/torch LIBTORCH_STATIC=1"),
        ("only-static", "LIBTORCH=@/static"),
        ("needs-quoting", "LIBTORCH=@/it's/lib"),
    ] {
        scene.snapshot(
            &format!("libtorch-not-found.{case}"),
            &format!("{variables} doctor"),
        );
    }
}

#[test]
fn through_python() {
    let (scene, doctor) = (Scene::new(), "LIBTORCH_USE_PYTORCH=1 doctor");
    let python = |body: &str| script(&scene.at("bin/python3"), body);
    scene.snapshot("libtorch-not-found.no-python", doctor);
    python("echo 'torch is not installed' >&2; exit 1");
    scene.snapshot("libtorch-not-found.python-without-torch", doctor);
    python("echo \"torch at $HOME\"");
    scene.snapshot("libtorch-not-found.torch-without-libraries", doctor);
    python(&format!("echo 'torch at {}'", scene.at("torch").display()));
    scene.snapshot(
        "libtorch-conflict.python-wins",
        &format!("LIBTORCH=@/other {doctor}"),
    );
}

#[test]
fn headers() {
    let scene = Scene::new();
    stand_in_libtorch(&scene.at("other"), "2.10.0", None);
    scene.snapshot(
        "libtorch-conflict.headers",
        &format!("LIBTORCH_INCLUDE=@/other {DOCTOR}"),
    );
    lock(&scene, &torch_sys(), "");
    scene.remove("torch/include/torch");
    scene.snapshot("libtorch-not-found.no-headers", DOCTOR);
}

#[test]
fn wrong_platform() {
    let scene = Scene::new();
    for (case, target) in [
        ("mingw", "x86_64-pc-windows-gnu"),
        ("musl", "x86_64-unknown-linux-musl"),
        ("other-cpu", "aarch64-unknown-linux-gnu"),
        ("other-system", "aarch64-apple-darwin"),
    ] {
        scene.snapshot(
            &format!("wrong-platform.{case}"),
            &format!("{DOCTOR} --target {target}"),
        );
    }
}

#[test]
fn version_mismatch() {
    let scene = Scene::new();
    lock(&scene, "0.22.0", "");
    scene.snapshot("version-mismatch.other-series", DOCTOR);
    lock(&scene, "0.22.0", "source = \"git+file:///tch-rs#0\"");
    scene.snapshot("version-mismatch.from-git", DOCTOR);
    lock(&scene, &torch_sys(), "");
    write_version(&scene.at("torch"), &next_patch());
    scene.snapshot("version-mismatch.other-patch", DOCTOR);
}

#[test]
fn version_unverified() {
    let scene = Scene::new();
    lock(
        &scene,
        "0.99.0",
        "source = \"registry+https://example.org\"",
    );
    scene.snapshot("version-unverified.not-fetched", DOCTOR);
    let source = "home/.cargo/registry/src/example/torch-sys-0.99.0";
    scene.write(
        &format!("{source}/Cargo.toml"),
        "package.name = 'torch-sys'",
    );
    scene.write(&format!("{source}/build.rs"), "fn main() {}");
    scene.snapshot("version-unverified.script-silent", DOCTOR);
    scene.write(
        &format!("{source}/build.rs"),
        "const TORCH_VERSION: &str = \"2.99.0\";",
    );
    scene.snapshot("version-mismatch.read-from-source", DOCTOR);
    scene.remove("torch/share");
    scene.snapshot("version-unverified.libtorch-silent", DOCTOR);
}

#[test]
fn cxx_abi() {
    let scene = Scene::new();
    let c10_taking = |string: &str| {
        let source = format!(
            "void c10(void) {{}} void _ZN3c106detail14torchCheckFailEPKcS2_jRK{string}(void) {{}}"
        );
        scene.library("torch/lib/libc10.so", &source, "");
    };
    c10_taking("NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
    scene.snapshot(
        "abi-mismatch.new",
        &format!("LIBTORCH_CXX11_ABI=0 {DOCTOR}"),
    );
    c10_taking("Ss");
    scene.snapshot("abi-mismatch.old-without-torch-sys", DOCTOR);
    lock(&scene, &torch_sys(), "");
    scene.snapshot("abi-mismatch.old", DOCTOR);
}

#[test]
fn invalid_setting() {
    let scene = Scene::new();
    for (case, setting) in [
        ("backend", "BACKEND=tpu"),
        ("rpath", "RPATH=origin:/lib"),
        ("verify", "VERIFY=maybe"),
        ("allow", "ALLOW=everything"),
        ("gpu", "GPU=A1001"),
        ("driver", "DRIVER=12.4"),
        ("msvc-hook", "MSVC_HOOK=maybe"),
        ("unknown-name", "GPUS=sm_86"),
    ] {
        scene.snapshot(
            &format!("invalid-setting.{case}"),
            &format!("TORCH_LINK_GUARD_{setting} {DOCTOR}"),
        );
    }
}

#[test]
fn guard_not_called() {
    let scene = Scene::new();
    scene.write(
        "Cargo.toml",
        format!("[package]\nname = \"app\"\n[dependencies]\ntch = \"{TCH}\"\n"),
    );
    scene.snapshot("guard-not-called.no-script", DOCTOR);
    scene.write("src/build.rs", "fn main() { torch_link_guard::link(); }");
    scene.snapshot("guard-not-called.script-under-src", DOCTOR);
}

#[test]
fn bad_manifest() {
    let scene = Scene::new();
    scene.write("Cargo.toml", "[package]\nname = app\n");
    scene.snapshot("invalid-manifest.not-toml", DOCTOR);
    scene.write("Cargo.toml", "[package]\nname = \"app\"\n");
    let complaint = "error: failed to parse manifest\n\nCaused by:\n  no targets specified";
    script(
        &scene.at("bin/cargo"),
        &format!("echo '{complaint}' >&2; exit 101"),
    );
    scene.snapshot("invalid-manifest.refused", DOCTOR);
}

#[test]
fn compiler_unsuitable() {
    let scene = Scene::new();
    lock(&scene, &torch_sys(), "");
    scene.snapshot(
        "compiler-unsuitable.absent",
        &format!("CXX=g++-13 {DOCTOR}"),
    );
    scene.write("torch/include/ATen/ATen.h", "#if __cplusplus < 202002L");
    scene.compiler("echo '#define __cplusplus 201709L'");
    scene.snapshot("compiler-unsuitable.too-old", DOCTOR);
    scene.compiler("echo 'c++: error: unrecognized option -std=c++20' >&2; exit 1");
    scene.snapshot("compiler-unsuitable.complains", DOCTOR);
}
