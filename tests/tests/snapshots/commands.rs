//! The whole output of each command where nothing is wrong, and its complaints about its arguments.

use std::fs;

use torch_link_guard_loader::files::names_in;
use torch_link_guard_tests::*;

use crate::scene::Scene;

/// A wheel's layout, with a CUDA runtime and a cuDNN that opens one part.
///
/// Its major version is one that no host has, since the other parts would be taken from there.
fn sound() -> Scene {
    let scene = Scene::new();
    scene.write(
        "torch/version.py",
        format!("__version__ = '{TORCH}+cu132'\ndebug = False\ncuda = '{CUDA}'\n"),
    );
    scene.write(
        "torch/include/caffe2/core/macros.h",
        r#"{"CUDNN_VERSION", "90.1.0"},"#,
    );
    scene.library("nvidia/lib/libcudart.so.13", "", "");
    scene.write(
        "nvidia/include/cuda_runtime_api.h",
        "#define CUDART_VERSION 13020\n",
    );
    scene.library(
        "nvidia/lib/libcudnn.so.90",
        "const char part[] = \"libcudnn_graph.so\";",
        ORIGIN,
    );
    scene.library(
        "nvidia/lib/libcudnn_graph.so.90",
        "const char cudnn_graph_version[4] = {0, 1, 90};",
        "",
    );
    scene.backend("-Wl,-rpath,$ORIGIN/../../nvidia/lib @/nvidia/lib/libcudart.so.13 @/nvidia/lib/libcudnn.so.90");
    scene.app(&format!(
        "{KEEP_CUDA} -Wl,--disable-new-dtags,-rpath,@/torch/lib"
    ));
    scene
}

#[test]
fn help() {
    let scene = Scene::empty();
    scene.snapshot_output("help.top", "--help");
    for subcommand in [
        "setup",
        "check",
        "doctor",
        "bundle",
        "explain",
        "completions",
    ] {
        scene.snapshot_output(
            &format!("help.{subcommand}"),
            &format!("{subcommand} --help"),
        );
    }
}

#[test]
fn check() {
    let scene = sound();
    scene.snapshot_output("check.passing", "check app");
    scene.snapshot_output("check.tree", "check --tree app");
    scene.snapshot_output("check.json", "check --json app");
    scene.snapshot_output(
        "check.several-files",
        "check app absent torch/lib/libtorch.so",
    );
    scene.library("away/libextra.so", "", "");
    scene.backend("@/away/libextra.so");
    scene.snapshot_output("check.tree-with-a-gap", "check --tree app");
    scene.snapshot_output("check.json-with-a-gap", "check --json app absent");
}

#[test]
fn doctor() {
    let scene = sound();
    scene.write(
        "Cargo.lock",
        format!("[[package]]\nname = \"torch-sys\"\nversion = \"{TCH}.0\"\n"),
    );
    scene.write(
        ".cargo/config.toml",
        "[env]\nLIBTORCH = { value = \"torch\", relative = true }\n",
    );
    stand_in_libtorch(&scene.at("home/libtorch"), "2.10.0", None);
    scene.write(
        "model.pt",
        torch_link_guard_tests::model_files::returning("x"),
    );
    scene.snapshot_output("doctor.passing", "doctor --model model.pt");
    scene.snapshot_output("doctor.json", "doctor --model model.pt --json");
    scene.snapshot_output(
        "doctor.named-machine",
        "doctor --gpu sm_86,9.0 --driver 595.45",
    );
}

#[test]
fn bundle() {
    let scene = sound();
    scene.snapshot_output(
        "bundle.dry-run",
        "bundle app --out dist --dry-run --verbose",
    );
    let printed = scene.transcript("bundle app --out dist");
    let manifest = fs::read_to_string(scene.at("dist/torch-link-guard-bundle.json")).unwrap();
    let names = names_in(&scene.at("dist"));
    scene.snapshot_text(
        "bundle.written",
        &format!("{printed}\n--- files\n{names:#?}\n--- manifest\n{manifest}"),
    );
    scene.snapshot_output("bundle.checked", "check --tree dist/app");
    scene.snapshot_output("bundle.checked-whole", "check dist");
    scene.write("dist/notes.txt", "");
    scene.write("dist/app", "#!/bin/sh\n");
    fs::remove_file(scene.at("dist/libtorch.so")).unwrap();
    scene.snapshot("bundle.damaged", "check dist");
    scene.snapshot_output("bundle.again", "bundle app --out dist --lib-dir lib");
    let printed = scene.run("bundle app --out dist --lib-dir lib --json");
    let mut json: serde_json::Value = serde_json::from_str(&printed.stdout).unwrap();
    json["contents"].as_array_mut().unwrap().truncate(1);
    for host in [
        "/contents/0/size",
        "/needs/glibc/set_by",
        "/needs/glibc/to_lower",
        "/needs/glibc/version",
        "/sizes/total",
        "/sizes/without_gpu_part",
    ] {
        *json.pointer_mut(host).unwrap() = "[HOST]".into();
    }
    scene.snapshot_text("bundle.json", &format!("{json:#}"));
    scene.snapshot_output(
        "bundle.for-cpu",
        "bundle app --out cpu --backend cpu --include bin --dry-run",
    );
    let printed = scene.run("bundle app --out cpu --backend cpu --dry-run --json");
    let json: serde_json::Value = serde_json::from_str(&printed.stdout).unwrap();
    scene.snapshot_text("bundle.for-cpu-json", &format!("{:#}", json["diagnostics"]));
    scene.write(
        "cut/torch-link-guard-bundle.json",
        r#"{"format": 1, "unfinished": {}}"#,
    );
    scene.snapshot("bundle.unfinished", "check cut");
    let refusals = ["nvidia", "bin", "bin/nvidia-smi", "."]
        .map(|out| scene.transcript(&format!("bundle app --out {out}")));
    scene.snapshot_text("bundle.refused-folders", &refusals.join("\n"));
    scene.app("-ltorch_cpu -Wl,--disable-new-dtags,-rpath,@/torch/lib");
    scene.snapshot_output("bundle.broken-input", "bundle app --out other");
}

#[test]
fn bad_usage() {
    let scene = Scene::empty();
    scene.write("empty", "");
    scene.write(
        "notes.txt",
        "Not a program, and long enough to hold the header of one, were it one.\n",
    );
    let lines = [
        "check",
        "check empty notes.txt bin bin/nvidia-smi",
        "check --backend tpu app",
        "check --allow everything app",
        "check --sysroot absent app",
        "check --json --tree app",
        "TORCH_LINK_GUARD_BACKEND=tpu check app",
        "doctor --gpu A1001",
        "doctor --driver 12.4",
        "doctor --target wasm32-wasip1",
        "doctor --model absent.pt",
        "bundle app",
    ];
    scene.snapshot_text(
        "usage.errors",
        &lines.map(|line| scene.transcript(line)).join("\n"),
    );
}
