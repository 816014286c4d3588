//! This machine's driver and GPUs.

use super::*;

#[test]
fn this_machines_driver_and_gpus_are_judged() {
    let desk = Desk::new();
    write(
        desk.libtorch.join("include/caffe2/core/macros.h"),
        "{\"CUDA_VERSION\", \"13.2\"},",
    );
    let flags = "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_90a,code=sm_90a;-gencode;arch=compute_100,code=[sm_100,compute_100]";
    write(
        desk.libtorch.join("include/ATen/cuda/CUDAConfig.h"),
        format!("#define NVCC_FLAGS_EXTRA \"{flags}\""),
    );
    let machine = |script: &str, visible: &str| {
        answer(
            desk.doctor()
                .env("PATH", desk.path_with("nvidia-smi", script))
                .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
                .env("CUDA_VISIBLE_DEVICES", visible),
        )
    };
    let two =
        "echo '580.65.06, GPU-aa, NVIDIA A10, 8.6'; echo '580.65.06, GPU-bb, Tesla V100, 7.0'";
    let fine = machine(two, "0").passes();
    assert!(fine.codes("warning").is_empty() && fine.json["driver"]["version"] == "580.65.06");
    machine(two, "0,1").warns("gpu-arch-unsupported", "V100");
    machine(two, "GPU-bb").fails("gpu-arch-unsupported", "V100");
    machine(two, "").warns("gpu-hidden", "CUDA_VISIBLE_DEVICES");
    machine(two, "-1,0").warns("gpu-hidden", "-1,0");
    machine("echo '535.104.05, GPU-aa, NVIDIA A10, 8.6'", "0").fails("driver-too-old", "580");
    machine("echo 'Failed to initialize NVML'; exit 9", "0").warns("driver-missing", "NVML");
    assert!(
        answer(
            desk.doctor()
                .env("PATH", desk.path("bin"))
                .env("container", "docker")
        )
        .warns("driver-missing", "")
        .contains("--gpus all")
    );
    for (gpu, runs) in [
        ("8.9", true),
        ("9.0", true),
        ("9.1", false),
        ("12.0", true),
        ("7.5", false),
    ] {
        assert_eq!(
            answer(desk.doctor().args(["--gpu", gpu])).status == 0,
            runs,
            "{gpu}"
        );
    }
    for arguments in [
        ["--gpu", "A1001"],
        ["--driver", "12.4"],
        ["--target", "wasm32-wasip1"],
        ["--model", "absent.pt"],
    ] {
        let ran = run(desk.doctor().args(arguments));
        assert!(
            ran.status == Some(2) && ran.stderr.contains(arguments[1]),
            "{ran:?}"
        );
    }
}
