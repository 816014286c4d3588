//! The libraries that make up libtorch.

use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::stored;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Cuda,
    Rocm,
    Xpu,
}

stored! { enum Backend { Cuda, Rocm, Xpu } }

pub struct BackendNames {
    /// The backend's name in settings and JSON.
    pub word: &'static str,
    /// The backend's name in messages.
    pub title: &'static str,
    /// The device type that `torch.device` takes.
    pub device: &'static str,
    /// The library that registers the backend from a constructor.
    pub library: &'static str,
    /// The libraries that hold the code in a split build, where `library` is nearly empty.
    pub split_into: &'static [&'static str],
    /// A C++ type name, which stays in a statically linked binary even after `strip`.
    pub static_marker: &'static str,
    /// The name under which the backend registers its hooks, as in `at::detail::getCUDAHooks`.
    pub hooks: &'static str,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Cuda, Self::Rocm, Self::Xpu];

    pub fn names(self) -> &'static BackendNames {
        const CUDA_HOOKS: &str = "N2at4cuda6detail9CUDAHooksE";
        match self {
            Self::Cuda => &BackendNames {
                word: "cuda",
                title: "CUDA",
                device: "cuda",
                library: "torch_cuda",
                split_into: &["torch_cuda_cpp", "torch_cuda_cu"],
                static_marker: CUDA_HOOKS,
                hooks: "CUDA",
            },
            // ROCm's sources are translated from CUDA's, and keep its namespaces.
            Self::Rocm => &BackendNames {
                word: "rocm",
                title: "ROCm",
                device: "cuda",
                library: "torch_hip",
                split_into: &[],
                static_marker: CUDA_HOOKS,
                hooks: "CUDA",
            },
            Self::Xpu => &BackendNames {
                word: "xpu",
                title: "XPU",
                device: "xpu",
                library: "torch_xpu",
                split_into: &[],
                static_marker: "N2at3xpu6detail8XPUHooksE",
                hooks: "XPU",
            },
        }
    }

    /// Returns the libraries and device files that show that a machine has this backend's driver. One is enough.
    ///
    /// The device files count because ROCm's wheels bring their own copies of its libraries, and because NixOS keeps
    /// libcuda where only NVIDIA's libraries look.
    pub(crate) fn driver_files(self, os: Os) -> &'static [&'static str] {
        match (self, os) {
            (_, Os::Macos) => &[],
            (Self::Cuda, Os::Linux) => &["libcuda.so.1", "/dev/nvidiactl"],
            (Self::Cuda, Os::Windows) => &["nvcuda.dll"],
            (Self::Rocm, Os::Linux) => &["libhsa-runtime64.so.1", "/dev/kfd"],
            (Self::Rocm, Os::Windows) => &["amdhip64_7.dll", "amdhip64_6.dll"],
            (Self::Xpu, Os::Linux) => &["libze_intel_gpu.so.1"],
            (Self::Xpu, Os::Windows) => &["ze_loader.dll"],
        }
    }

    /// Returns the mangled name of the function in libtorch_cpu that returns this backend's hooks.
    pub(crate) fn hooks_symbol(self, os: Os) -> String {
        let hooks = self.names().hooks;
        let function = format!("get{hooks}Hooks");
        match os {
            Os::Windows => format!("?{function}@detail@at@@YAAEBU{hooks}HooksInterface@2@XZ"),
            Os::Linux | Os::Macos => format!("_ZN2at6detail{}{function}Ev", function.len()),
        }
    }
}

/// Whether a library is a GPU backend, or one half of a split one.
pub fn is_backend(stem: &str) -> bool {
    let mut all = Backend::ALL.into_iter().map(Backend::names);
    all.any(|names| names.library == stem || names.split_into.contains(&stem))
}

/// The libraries that every libtorch has. The first one that is present represents the install.
pub(crate) const CORE_LIBRARIES: [&str; 3] = ["torch_cpu", "c10", "torch"];

/// The only file by which torch-sys detects a system libtorch, so it misses Debian's multiarch folder.
pub(crate) const SYSTEM_LIBTORCH: &str = "/usr/lib/libtorch.so";

/// The type name of `c10::Error`, which every statically linked libtorch holds.
pub(crate) const STATIC_CORE_MARKER: &str = "N3c105ErrorE";

/// `at::get_num_threads` in the Itanium, Mach-O and MSVC manglings.
const GET_NUM_THREADS: [&str; 3] = [
    "_ZN2at15get_num_threadsEv",
    "__ZN2at15get_num_threadsEv",
    "?get_num_threads@at@@YAHXZ",
];

/// Ordinary functions that make good anchors, in the Itanium, Mach-O and MSVC manglings. An anchor is a symbol that a
/// program refers to so that the linker keeps its library.
pub(crate) const PREFERRED_ANCHORS: [&str; 7] = [
    "_ZN2at4cuda9warp_sizeEv",
    "__ZN2at4cuda9warp_sizeEv",
    "?warp_size@cuda@at@@YAHXZ",
    GET_NUM_THREADS[0],
    GET_NUM_THREADS[1],
    GET_NUM_THREADS[2],
    // Rust has its own copy of most of what libgcc_s exports.
    "__gcc_personality_v0",
];

/// The symbols that identify a `torch` library that needs no other part of libtorch. It exports `at::get_num_threads`
/// if it holds all the code. Windows's torch.dll exports only a placeholder.
pub(crate) const TOP_LIBRARY_EXPORTS: [&str; 4] = [
    GET_NUM_THREADS[0],
    GET_NUM_THREADS[1],
    GET_NUM_THREADS[2],
    "?ignore_this_library_placeholder@@YAHXZ",
];

/// Two functions that only libtorch_cpu exports among libtorch's libraries, each in three manglings. The second is
/// `at::detail::getCUDAHooks`.
pub(crate) const CORE_EXPORTS: [[&str; 3]; 2] = [
    GET_NUM_THREADS,
    [
        "_ZN2at6detail12getCUDAHooksEv",
        "__ZN2at6detail12getCUDAHooksEv",
        "?getCUDAHooks@detail@at@@YAAEBUCUDAHooksInterface@2@XZ",
    ],
];

/// The symbol of `c10::detail::torchCheckFail(…, const std::string&)` under each C++ ABI, paired with whether that is
/// the C++11 ABI.
pub(crate) const ABI_MARKERS: [(&str, bool); 2] = [
    (
        "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
        true,
    ),
    ("_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", false),
];

/// Whether a library is part of libtorch. All the parts must come from one install.
pub fn is_torch(stem: &str) -> bool {
    matches!(
        stem,
        "c10"
            | "c10_cuda"
            | "c10_hip"
            | "c10_xpu"
            | "caffe2_nvrtc"
            | "torch"
            | "torch_cpu"
            | "torch_cuda"
            | "torch_cuda_cpp"
            | "torch_cuda_cu"
            | "torch_cuda_linalg"
            | "torch_hip"
            | "torch_nvshmem"
            | "torch_python"
            | "torch_xpu"
    )
}

/// Whether a mangled name is in one of libtorch's namespaces.
pub(crate) fn is_torch_symbol(symbol: &str) -> bool {
    let nested = symbol
        .trim_start_matches('_')
        .strip_prefix('Z')
        .map(|rest| rest.trim_start_matches(char::is_uppercase));
    nested.is_some_and(|rest| {
        ["2at", "3c10", "5torch", "6caffe2"]
            .iter()
            .any(|namespace| rest.starts_with(namespace))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_library_of_a_backend_counts_as_libtorch() {
        for names in Backend::ALL.map(Backend::names) {
            assert!(is_torch(names.library) && names.split_into.iter().all(|stem| is_torch(stem)));
        }
        assert!(!is_torch("torchvision"));
    }

    #[test]
    fn a_symbol_belongs_to_libtorch_by_its_namespace() {
        assert!(
            is_torch_symbol("_ZN2at15get_num_threadsEv")
                && is_torch_symbol("__ZNK3c105Error4whatEv")
        );
        assert!(!is_torch_symbol("_ZNSt6vectorIN2at6TensorEE5clearEv") && !is_torch_symbol("at"));
    }
}
