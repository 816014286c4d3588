//! NVIDIA's libraries. The scene is the sysroot, so that a host's own CUDA plays no part.

use torch_link_guard_tests::*;

use crate::scene::{BACKEND, Scene};

const CHECK: &str = "check --sysroot @ app";
const ON_PATH: &str = "check --sysroot @ --library-path @/other/lib app";

fn scene() -> Scene {
    let scene = Scene::new();
    scene.add_glibc();
    scene.remove("torch/lib/libcuda.so.1");
    scene.good_app("");
    scene
}

fn cudnn_part(scene: &Scene, folder: &str, part: &str, minor: u8) {
    let stamp = format!("const char cudnn_graph_version[4] = {{0, {minor}, 9}};");
    scene.library(&format!("{folder}/libcudnn_{part}.so.9"), &stamp, "");
}

#[test]
fn runtime() {
    let scene = scene();
    scene.library("other/lib/libcudart.so.13", "", "");
    scene.backend("@/other/lib/libcudart.so.13");
    scene.snapshot("library-not-found.cuda-runtime", CHECK);
    scene.library("torch/lib/libcudart.so.12", "", "");
    scene.snapshot("cuda-version-mismatch.other-major", CHECK);
    scene.write(
        "other/include/cuda_runtime_api.h",
        "#define CUDART_VERSION 13000\n",
    );
    scene.snapshot("cuda-version-mismatch.older-on-the-library-path", ON_PATH);
    scene.backend("@/other/lib/libcudart.so.13 -Wl,-rpath,$ORIGIN/../../other/lib");
    scene.snapshot("cuda-version-mismatch.older-minor", CHECK);
}

#[test]
fn cudnn() {
    let scene = scene();
    scene.library(
        "other/lib/libcudnn.so.9",
        "const char part[] = \"libcudnn_ops.so\";",
        "",
    );
    scene.backend("@/other/lib/libcudnn.so.9");
    scene.snapshot("library-not-found.cudnn", CHECK);
    scene.library("torch/lib/libcudnn.so.8", "", "");
    scene.snapshot("cudnn-version-mismatch.other-major", CHECK);
    scene.remove("torch/lib/libcudnn.so.8");
    scene.copy("other/lib/libcudnn.so.9", "torch/lib/libcudnn.so.9");
    cudnn_part(&scene, "torch/lib", "graph", 20);
    scene.snapshot("companion-missing.cudnn-part", CHECK);
    cudnn_part(&scene, "other/lib", "ops", 1);
    scene.snapshot("cudnn-version-mismatch.part-on-the-library-path", ON_PATH);
    cudnn_part(&scene, "torch/lib", "ops", 1);
    scene.snapshot("cudnn-version-mismatch.two-releases", CHECK);
    cudnn_part(&scene, "torch/lib", "graph", 1);
    scene.snapshot("cudnn-version-mismatch.older", CHECK);
}

#[test]
fn other_companions() {
    let scene = scene();
    scene.library(
        "torch/lib/libnvrtc.so.13",
        "const char name[] = \"libnvrtc-builtins.so.13.1\";",
        "",
    );
    scene.backend("@/torch/lib/libnvrtc.so.13");
    scene.snapshot("companion-missing.nvrtc-builtins", CHECK);
    let source = format!("{BACKEND} const char name[] = \"libtorch_cuda_linalg.so\";");
    scene.library("torch/lib/libtorch_cuda.so", &source, ORIGIN);
    scene.snapshot("companion-missing.linalg", CHECK);
}

#[test]
fn driver() {
    let scene = scene();
    scene.library(
        "other/lib/libcuda.so.1",
        "int cuInit(void) { return 34; }",
        "",
    );
    scene.snapshot("driver-stub.library-path", ON_PATH);
    scene.snapshot(
        "driver-stub.doctor",
        "LD_LIBRARY_PATH=@/other/lib LIBTORCH=@/torch doctor",
    );
    scene.copy("other/lib/libcuda.so.1", "toolkit/stubs/libcuda.so.1");
    scene.good_app("-Wl,-rpath,$ORIGIN/toolkit/stubs");
    scene.snapshot("driver-stub.stubs-folder", CHECK);
    scene.good_app("-Wl,-rpath,$ORIGIN/other/lib");
    scene.snapshot("driver-stub.copied", CHECK);
    scene.good_app("@/other/lib/libcuda.so.1");
    scene.snapshot("driver-missing.needed-at-start", CHECK);
}
