//! Files that a backend's libraries read from beside themselves. docs/reference/bundle.md gives the source.

use super::backends::Backend::{self, Rocm, Xpu};

#[derive(Debug)]
pub struct Data {
    pub backend: Backend,
    /// The stem of the library that reads it.
    pub reader: &'static str,
    /// From that library's folder. A part may hold one `*`.
    pub pattern: &'static str,
    /// What names another place for it. Given for the data without which common work fails.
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

/// CUDA's libraries and those for macOS hold their kernels themselves.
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

/// Whether the tables have been held against all that a real build opens.
pub fn has_known_parts(backend: Backend) -> bool {
    backend == Backend::Cuda
}
