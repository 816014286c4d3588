//! NVIDIA's libraries, their wheels, and the places where they get installed.

use torch_link_guard_loader::version::Version;

use super::gpus::{LINUX_DRIVERS, WINDOWS_DRIVERS};

/// NVIDIA's components. The columns are: the start of a library's stem, its wheel's name after `nvidia-`, its extra in
/// the `cuda-toolkit` wheel, and its conda package. The first row that matches is used.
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

/// The packages that provide one of NVIDIA's libraries.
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

/// Returns the libraries that one of NVIDIA's libraries needs. While it is missing, they cannot be read from its file.
pub(crate) fn nvidia_dependencies(stem: &str) -> &'static [&'static str] {
    match stem {
        "cusparse" | "cufft" => &["nvjitlink"],
        "cusolver" => &["nvjitlink", "cusparse", "cublas"],
        _ => &[],
    }
}

pub(crate) fn is_cudnn(stem: &str) -> bool {
    stem == "cudnn" || stem.starts_with("cudnn_")
}

/// Whether a library is part of a GPU driver. Such a library belongs to the machine, and never to a build.
pub fn is_driver(stem: &str) -> bool {
    matches!(stem, "cuda" | "nvcuda" | "nvml" | "nvcuvid" | "dxcore")
        || ["nvidia-", "nvrm_"]
            .iter()
            .any(|start| stem.starts_with(start))
}

/// The instruction with which the stub driver returns `CUDA_ERROR_STUB_LIBRARY`, which is 34: `mov eax, 34` on x86-64
/// and `mov w0, #34` on AArch64.
pub(crate) const STUB_INSTRUCTIONS: [&[u8]; 2] =
    [&[0xb8, 0x22, 0, 0, 0], &[0x40, 0x04, 0x80, 0x52]];

/// The exported constants that hold the version of a cuDNN part, with one byte for each number.
pub(crate) const CUDNN_VERSION_SYMBOLS: [&str; 5] = [
    "cudnn_graph_version",
    "cudnn_ops_infer_version",
    "cudnn_ops_train_version",
    "cudnn_cnn_infer_version",
    "cudnn_adv_infer_version",
];

/// The environment variables that name an install prefix, a library folder or a library, most specific first.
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

/// How NVIDIA's software is named and installed on one system.
pub struct NvidiaLayout {
    pub driver_library: &'static str,
    /// Each CUDA major version, with the oldest driver that runs any release of it.
    minimum_drivers: &'static [(u32, &'static str)],
    /// The folders below a prefix that may hold libraries.
    pub prefix_folders: &'static [&'static str],
    /// The usual install prefixes, relative to the folder in `base_variable`, or else to the system's root.
    pub standard_prefixes: &'static [&'static str],
    pub base_variable: Option<&'static str>,
    /// The library folders that have a subfolder for each major version of CUDA, relative to the same base as
    /// `standard_prefixes`.
    pub folders_by_release: &'static [&'static str],
    /// Whether the torch on PyPI is a CUDA build, with NVIDIA's libraries in separate wheels.
    pub is_on_pypi: bool,
}

impl NvidiaLayout {
    pub fn minimum_driver(&self, cuda: &Version) -> Option<Version> {
        let (_, driver) = self
            .minimum_drivers
            .iter()
            .find(|(major, _)| *major == cuda.major())?;
        Version::leading(driver)
    }

    /// Returns a lower bound on the driver for a CUDA that is newer than the table: the last driver in the table.
    pub(crate) fn minimum_driver_for_unlisted(&self, cuda: &Version) -> Option<Version> {
        let (last, driver) = self.minimum_drivers.last()?;
        Version::leading(driver).filter(|_| cuda.major() > *last)
    }
}

pub(crate) const NVIDIA_ON_LINUX: NvidiaLayout = NvidiaLayout {
    driver_library: "libcuda.so.1",
    minimum_drivers: LINUX_DRIVERS,
    prefix_folders: &[
        "",
        "lib64",
        "lib",
        "lib/*-linux-gnu",
        "targets/*/lib",
        "extras/CUPTI/lib64",
        "compiler/latest/lib",
        "mkl/latest/lib",
    ],
    standard_prefixes: &[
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
    base_variable: None,
    folders_by_release: &[
        "usr/lib/*-linux-gnu/nvshmem",
        "usr/lib/*-linux-gnu/libcusparseLt",
        "usr/lib/*-linux-gnu/libcudss",
        "usr/lib64/nvshmem",
        "usr/lib64/libcusparseLt",
        "usr/lib64/libcudss",
    ],
    is_on_pypi: true,
};

pub(crate) const NVIDIA_ON_WINDOWS: NvidiaLayout = NvidiaLayout {
    driver_library: "nvcuda.dll",
    minimum_drivers: WINDOWS_DRIVERS,
    prefix_folders: &[
        "",
        "bin",
        "bin/*",
        "bin/*/*",
        "Library/bin",
        "extras/CUPTI/lib64",
        "lib",
    ],
    standard_prefixes: &["NVIDIA GPU Computing Toolkit/CUDA/v*", "NVIDIA/CUDNN/v*"],
    base_variable: Some("ProgramFiles"),
    folders_by_release: &[],
    is_on_pypi: false,
};

/// There is no CUDA for macOS, but the folders that a user names are still searched.
pub(crate) const NVIDIA_ON_MACOS: NvidiaLayout = NvidiaLayout {
    standard_prefixes: &[],
    folders_by_release: &[],
    is_on_pypi: false,
    ..NVIDIA_ON_LINUX
};

/// The folder where WSL mounts the Windows driver and its `nvidia-smi`.
pub(crate) const WSL_DRIVER_FOLDER: &str = "/usr/lib/wsl/lib";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longer_of_two_similar_names_is_not_hidden() {
        for (start, wheel, ..) in COMPONENTS {
            assert_eq!(nvidia_component(start).unwrap().wheel, *wheel);
        }
        assert!(nvidia_component("cuda").is_none());
    }

    #[test]
    fn minimum_drivers_go_by_system_and_major_version() {
        let minimum =
            |layout: &NvidiaLayout, major| layout.minimum_driver(&Version::new(major, 4, 0));
        assert_eq!(minimum(&NVIDIA_ON_LINUX, 12).unwrap().as_str(), "525.60.13");
        assert_eq!(minimum(&NVIDIA_ON_WINDOWS, 12).unwrap().as_str(), "527.41");
        assert_eq!(minimum(&NVIDIA_ON_LINUX, 99), None);
    }
}
