//! `doctor --model`.

use torch_link_guard_tests::model_files::{forward, returning, torchscript, zip};
use torch_link_guard_tests::{FOR_TRIAL, ORIGIN};

use crate::scene::{LFS_POINTER, Scene};

const DOCTOR: &str = "LIBTORCH=@/torch doctor --model model.pt";

/// Its libtorch has a few operators.
fn scene() -> Scene {
    let scene = Scene::new();
    let source = format!(
        "int {}(void) {{ return 1; }} const char *names[] = {{\"\", \"aten::add\", \"aten::device\", \"aten::dropout\", \"aten::to\", \"add(Tensor self) -> Tensor\"}}; {FOR_TRIAL}",
        torch_link_guard_tests::NUM_THREADS
    );
    scene.library(
        "torch/lib/libtorch_cpu.so",
        &source,
        &format!("{ORIGIN} -lc10"),
    );
    scene
}

#[test]
fn models() {
    let scene = scene();
    scene.write(
        "torch/include/caffe2/serialize/versions.h",
        "constexpr uint64_t kMaxSupportedFileFormatVersion = 0xAL;",
    );
    for (name, contents) in [
        ("model-not-torchscript.git-lfs", LFS_POINTER.into()),
        ("model-not-torchscript.pickle", b"\x80\x02}.".to_vec()),
        (
            "model-not-torchscript.safetensors",
            b"\x02\0\0\0\0\0\0\0{}".to_vec(),
        ),
        (
            "model-not-torchscript.web-page",
            b"<!DOCTYPE html>".to_vec(),
        ),
        ("model-not-torchscript.unknown", b"weights".to_vec()),
        (
            "model-not-torchscript.export",
            zip(&[("archive_format", b"pt2")], 0),
        ),
        (
            "model-not-torchscript.state-dict",
            zip(&[("data.pkl", b".")], 0),
        ),
        (
            "model-not-torchscript.other-zip",
            zip(&[("README", b".")], 0),
        ),
        ("model-corrupt.empty", Vec::new()),
        ("model-corrupt.cut-short", returning("x")[..100].to_vec()),
        ("model-corrupt.checksum", zip(&[("data/0", b"weights")], 1)),
        (
            "model-too-new.format",
            torchscript("11", false, &forward("x")),
        ),
        (
            "model-in-training-mode.saved",
            torchscript("3", true, &forward("torch.dropout(x, 0.5, self.training)")),
        ),
        (
            "model-in-training-mode.traced",
            returning("torch.dropout(x, 0.5, True)"),
        ),
        (
            "model-not-torchscript.legacy",
            zip(&[("version", b"1"), ("model.json", b"{}")], 0),
        ),
        (
            "model-operator-missing.mobile",
            returning("ops.prepacked.linear_clamp_run(x)"),
        ),
        ("model-corrupt.past-limit", returning(&"(".repeat(200))),
        (
            "model-device-baked.second-gpu",
            returning("torch.to(x, torch.device(\"cuda:1\"))"),
        ),
        (
            "model-without-forward.other-method",
            torchscript("3", false, &forward("x").replace("forward", "encode")),
        ),
        (
            "model-operator-missing.too-old",
            returning("torch.add(torch.later(x), scale=2)"),
        ),
        (
            "model-operator-missing.not-installed",
            returning("ops.torchvision.nms(x)"),
        ),
        (
            "model-operator-missing.untraced",
            returning("ops.acme.twice(x)"),
        ),
    ] {
        scene.write("model.pt", contents);
        scene.snapshot(name, DOCTOR);
    }
}

#[test]
fn providers() {
    let scene = scene();
    scene.write("model.pt", returning("ops.acme.twice(x)"));
    scene.write(
        "export.py",
        "@torch.library.custom_op('acme::twice', mutates_args=())",
    );
    scene.snapshot("model-operator-missing.python", DOCTOR);
    scene.snapshot(
        "invalid-setting.package",
        "LIBTORCH=@/torch doctor --keep acme",
    );

    let library = "torch/lib/python3.11/site-packages/acme/_C.so";
    let source = "int aoti_torch_library_def(const char *); int add(void) { return aoti_torch_library_def(\"acme::twice(Tensor x) -> Tensor\"); }";
    scene.library(library, source, "-L@/torch/lib -ltorch_cpu");
    scene.good_app("");
    scene.snapshot(
        "model-operator-missing.not-loaded",
        "check app --model model.pt",
    );
    scene.snapshot("version-mismatch.package", DOCTOR);
}

#[test]
fn packages() {
    let scene = scene();
    scene.library(
        "model.so",
        "int aoti_torch_later(void); int run(void) { return aoti_torch_later(); }",
        "",
    );
    let library = std::fs::read(scene.at("model.so")).unwrap();
    for (name, metadata) in [
        ("version-mismatch.compiled", r#"{"AOTI_DEVICE_KEY": "cpu"}"#),
        (
            "gpu-arch-unsupported.compiled",
            r#"{"AOTI_DEVICE_KEY": "cuda", "AOTI_COMPUTE_CAPABILITY": "89"}"#,
        ),
        (
            "libtorch-cpu-only.compiled",
            r#"{"AOTI_DEVICE_KEY": "xpu"}"#,
        ),
    ] {
        let entries: [(&str, &[u8]); 2] = [
            ("data/aotinductor/model/a.wrapper.so", &library),
            (
                "data/aotinductor/model/a.wrapper_metadata.json",
                metadata.as_bytes(),
            ),
        ];
        scene.write("model.pt", zip(&entries, 0));
        scene.snapshot(name, &format!("{DOCTOR} --gpu 8.6"));
    }
}
