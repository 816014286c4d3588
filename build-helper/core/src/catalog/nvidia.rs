//! NVIDIA's libraries, their wheels, and the places where they get installed.

use crate::platform::Os;

/// The start of a library's stem, its wheel's name after `nvidia-`, its extra in the
/// `cuda-toolkit` wheel, and its conda package. The first match counts.
const COMPONENTS: &[(&str, &str, &str, &str)] = &[
    ("cublas", "cublas", "cublas", "libcublas"),
    ("cudart", "cuda-runtime", "cudart", "cuda-cudart"),
    ("cudnn", "cudnn", "", "libcudnn"),
    ("cudss", "cudss", "", "libcudss"),
    ("cufft", "cufft", "cufft", "libcufft"),
    ("cufile", "cufile", "cufile", "libcufile"),
    ("cupti", "cuda-cupti", "cupti", "cuda-cupti"),
    ("curand", "curand", "curand", "libcurand"),
    ("cusolver", "cusolver", "cusolver", "libcusolver"),
    ("cusparselt", "cusparselt", "", "cusparselt"),
    ("cusparse", "cusparse", "cusparse", "libcusparse"),
    ("nccl", "nccl", "", "nccl"),
    ("nvjitlink", "nvjitlink", "nvjitlink", "libnvjitlink"),
    ("nvrtc", "cuda-nvrtc", "nvrtc", "cuda-nvrtc"),
    ("nvshmem", "nvshmem", "", "libnvshmem3"),
    ("nvtoolsext", "nvtx", "nvtx", "cuda-nvtx"),
];

pub struct Component {
    pub wheel: &'static str,
    pub toolkit_extra: &'static str,
    pub conda: &'static str,
}

pub fn nvidia_component(stem: &str) -> Option<Component> {
    let &(_, wheel, toolkit_extra, conda) = COMPONENTS
        .iter()
        .find(|(start, ..)| stem.starts_with(start))?;
    Some(Component {
        wheel,
        toolkit_extra,
        conda,
    })
}

pub fn is_cudnn(stem: &str) -> bool {
    stem == "cudnn" || stem.starts_with("cudnn_")
}

pub fn driver_library(os: Os) -> &'static str {
    if os == Os::Windows {
        "nvcuda.dll"
    } else {
        "libcuda.so.1"
    }
}

/// Parts of a GPU driver: they belong to the machine, and never to a build.
pub fn is_driver(stem: &str) -> bool {
    matches!(stem, "cuda" | "nvcuda" | "nvml" | "nvcuvid" | "dxcore")
        || ["nvidia-", "nvrm_"]
            .iter()
            .any(|start| stem.starts_with(start))
}

/// `mov eax, 34` on x86-64 and `mov w0, #34` on AArch64. 34 is `CUDA_ERROR_STUB_LIBRARY`.
pub const STUB_INSTRUCTIONS: [&[u8]; 2] = [&[0xb8, 0x22, 0, 0, 0], &[0x40, 0x04, 0x80, 0x52]];

/// Constants that hold the version of a cuDNN part, one byte a number.
pub const CUDNN_VERSION_SYMBOLS: [&str; 5] = [
    "cudnn_graph_version",
    "cudnn_ops_infer_version",
    "cudnn_ops_train_version",
    "cudnn_cnn_infer_version",
    "cudnn_adv_infer_version",
];

/// Variables that name an install prefix, a library folder or a library, most specific first.
pub const PREFIX_VARIABLES: &[&str] = &[
    "CUDNN_LIB_DIR",
    "CUDNN_LIBRARY",
    "CUDNN_LIBRARY_PATH",
    "CUDNN_HOME",
    "CUDNN_PATH",
    "CUDNN_ROOT",
    "CUDNN_ROOT_DIR",
    "CUDNN_DIR",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "ROCM_PATH",
    "ONEAPI_ROOT",
    "CONDA_PREFIX",
];

/// Library folders below a prefix.
pub fn prefix_folders(os: Os) -> &'static [&'static str] {
    match os {
        Os::Windows => &[
            "",
            "bin",
            "bin/*",
            "bin/*/*",
            "Library/bin",
            "extras/CUPTI/lib64",
            "lib",
        ],
        _ => &[
            "",
            "lib64",
            "lib",
            "lib/*-linux-gnu",
            "targets/*/lib",
            "extras/CUPTI/lib64",
            "compiler/latest/lib",
            "mkl/latest/lib",
        ],
    }
}

/// Install prefixes below the root of a Linux system, or below `Program Files`.
pub fn standard_prefixes(os: Os) -> &'static [&'static str] {
    match os {
        Os::Windows => &["NVIDIA GPU Computing Toolkit/CUDA/v*", "NVIDIA/CUDNN/v*"],
        Os::Macos => &[],
        Os::Linux => &[
            "usr/local/cuda",
            "usr/local/cuda-*",
            "opt/cuda",
            "usr/lib/cuda",
            "usr/local/cudnn",
            "opt/rocm",
            "opt/intel/oneapi",
            // Jetson
            "usr/lib/aarch64-linux-gnu/nvidia",
            "usr/lib/aarch64-linux-gnu/tegra",
        ],
    }
}

/// Where WSL mounts the Windows driver and its `nvidia-smi`.
pub const WSL_DRIVER_FOLDER: &str = "/usr/lib/wsl/lib";
