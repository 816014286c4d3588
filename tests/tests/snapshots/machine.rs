//! Drivers and GPUs, as named or as a stand-in for `nvidia-smi` reports them.

use crate::scene::{Scene, sysroot};

const DOCTOR: &str = "LIBTORCH=@/torch doctor";

#[test]
fn a_named_machine() {
    let scene = Scene::new();
    scene.snapshot(
        "driver-too-old.named",
        &format!("{DOCTOR} --driver 535.104"),
    );
    scene.snapshot(
        "gpu-arch-unsupported.named",
        &format!("{DOCTOR} --gpu sm_61"),
    );
    sysroot(&scene.at("system"));
    scene.library(
        "torch/lib/libcudnn.so.9",
        "const char cudnn_graph_version[4] = {0, 20, 9};",
        "",
    );
    scene.backend("@/torch/lib/libcudnn.so.9");
    scene.snapshot(
        "gpu-arch-unsupported.dropped-by-cudnn",
        &format!("TORCH_LINK_GUARD_SYSROOT=@/system {DOCTOR} --gpu sm_70"),
    );
    scene.backend("");
    scene.remove("torch/include");
    scene.snapshot(
        "machine-unverified.driver-and-gpu",
        &format!("{DOCTOR} --gpu sm_86 --driver 580.65"),
    );
}

#[test]
fn this_machine() {
    let scene = Scene::new();
    scene.nvidia_smi(
        "echo '580.65.06, GPU-aa, NVIDIA A10, 8.6'; echo '580.65.06, GPU-bb, Tesla P4, 6.1'",
    );
    scene.snapshot("gpu-arch-unsupported.one-of-two", DOCTOR);
    scene.snapshot(
        "gpu-arch-unsupported.only-visible",
        &format!("CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1 {DOCTOR}"),
    );
    scene.snapshot(
        "gpu-hidden.all",
        &format!("CUDA_VISIBLE_DEVICES=-1 {DOCTOR}"),
    );
    scene.nvidia_smi("echo '535.104.05, GPU-aa, NVIDIA A10, 8.6'");
    scene.snapshot("driver-too-old.installed", DOCTOR);
    // No variable can make a container pass for a bare machine, so only this wording has a snapshot.
    let in_container = format!("container=docker {DOCTOR}");
    scene.nvidia_smi("echo 'Failed to initialize NVML'; exit 9");
    scene.snapshot("driver-missing.complaint", &in_container);
    scene.nvidia_smi("");
    scene.snapshot("driver-missing.library-without-a-version", &in_container);
}
