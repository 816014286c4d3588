//! What the commands say about a program that loads its backend late.
//!
//! The program is C with a hand-written load list, so these tests also hold the list's format.

use crate::scene::Scene;

const LOAD_LIST: &str = r#"
    __attribute__((used, retain, section(".gpuload"))) const char list[8192] =
        "torch-link-guard=1\0" "backend=CUDA\0" "core=libtorch_cpu.so\0" "hooks=\0" "folder=\0"
        "driver=libcuda.so.1\0" "library=./libtorch_cuda.so\0";
    int main(void) {}"#;

fn scene_with_app(flags: &str) -> Scene {
    let scene = Scene::new();
    let libtorch =
        "-L@/torch/lib -Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN/torch/lib -ltorch_cpu";
    scene.library("torch/lib/libops.so", "int ops;", "-ltorch");
    scene.library("torch/lib/libvision.so", "int vision;", "-ltorch_cuda");
    scene.plain_app(LOAD_LIST, &format!("{libtorch} {flags}"));
    scene
}

#[test]
fn a_bundle_with_and_without_its_gpu_part() {
    let scene = scene_with_app("");
    scene.snapshot_output("late.checked", "check --tree app");
    scene.snapshot_output(
        "late.bundled",
        "bundle app --gpu-dir cuda --out dist --trial off",
    );
    scene.snapshot_output("late.checked-whole", "check dist");
    let backend = std::fs::read(scene.at("dist/cuda/libtorch_cuda.so")).unwrap();
    scene.write(
        "dist/cuda/libtorch_cuda.so",
        [&backend[..], b"more"].concat(),
    );
    scene.snapshot("bundle-file-changed.gpu-part", "check dist/app");
    scene.remove("dist/cuda");
    scene.snapshot("bundle-file-missing.gpu-part", "check dist");
    scene.snapshot(
        "bundle-file-missing.gpu-part-for-gpu",
        "check dist --gpu L4",
    );
}

#[test]
fn a_library_that_brings_the_backend_back() {
    scene_with_app("-lops").snapshot("backend-always-loaded.top-library", "check app");
    scene_with_app("-lvision").snapshot("backend-always-loaded.library", "check app");
}
