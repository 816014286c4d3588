//! Data files that a backend's libraries read from paths relative to themselves. docs/reference/bundle.md gives the
//! source.

use super::backends::Backend::{self, Rocm, Xpu};

#[derive(Debug)]
pub struct Data {
    pub backend: Backend,
    /// The stem of the library that reads the data.
    pub reader: &'static str,
    /// The path from that library's folder. A component may contain one `*`.
    pub pattern: &'static str,
    /// The environment variable that names another location. It is given only for data that common operations fail
    /// without.
    pub variable: Option<&'static str>,
}

const fn data(
    backend: Backend,
    reader: &'static str,
    pattern: &'static str,
    variable: Option<&'static str>,
) -> Data {
    Data {
        backend,
        reader,
        pattern,
        variable,
    }
}

/// The data files of each backend. The libraries for CUDA and for macOS need none, since their kernels are built in.
#[rustfmt::skip]
pub const DATA: &[Data] = &[
    data(Rocm, "rocblas",     "rocblas",                        Some("ROCBLAS_TENSILE_LIBPATH")),
    data(Rocm, "hipblaslt",   "hipblaslt",                      Some("HIPBLASLT_TENSILE_LIBPATH")),
    data(Rocm, "hipsparselt", "hipsparselt",                    None),
    data(Rocm, "aotriton_v2", "aotriton.images",                None),
    data(Rocm, "miopen",      "../share/miopen/db",             Some("MIOPEN_SYSTEM_DB_PATH")),
    data(Rocm, "rccl",        "../share/rccl/msccl-algorithms", None),
    data(Rocm, "drm_amdgpu",  "../share/libdrm/amdgpu.ids",     None),
    data(Xpu,  "sycl",        "libsycl-*.spv",                  None),
];

/// Whether the tables have been checked against every file that a real build of this backend opens.
pub fn are_parts_verified(backend: Backend) -> bool {
    backend == Backend::Cuda
}
