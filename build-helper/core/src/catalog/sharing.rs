//! The symbols and libraries that one process may have twice without harm.

use torch_link_guard_loader::libraries::{is_glibc, is_language_runtime, is_shared_cxx_symbol};

use super::nvidia::is_driver;

/// The symbols that identify a BLAS library. Callers of one BLAS work with any other.
pub(crate) const BLAS_MARKERS: [&str; 3] = ["dgemm_", "cblas_dgemm", "dgesv_"];

/// Whether a library is LLVM's OpenMP runtime or Intel's build of it. Both abort when a second copy starts.
pub(crate) fn is_llvm_openmp(stem: &str) -> bool {
    matches!(
        stem.trim_start_matches("lib"),
        "omp" | "omp140" | "iomp5" | "iomp5md"
    )
}

/// Whether a library is designed to replace another one's symbols, or is supplied by the machine.
pub(crate) fn is_common_runtime(stem: &str) -> bool {
    let is_sanitizer_or_allocator = [
        "asan",
        "tsan",
        "lsan",
        "ubsan",
        "clang_rt",
        "jemalloc",
        "tcmalloc",
        "mimalloc",
        "tbbmalloc",
    ]
    .iter()
    .any(|start| stem.starts_with(start));
    is_sanitizer_or_allocator
        || is_glibc(stem)
        || is_language_runtime(stem)
        || is_driver(stem)
        || is_llvm_openmp(stem)
        || matches!(stem, "gomp" | "c++" | "c++abi" | "unwind")
}

/// Whether the first definition of a symbol is meant to be used by the whole process.
pub(crate) fn is_meant_to_be_shared(symbol: &[u8]) -> bool {
    // Type data, guards and local statics; `new` and `delete`; the C++ runtime; hooks of BLAS and MKL.
    const PREFIXES: &str = "_ZT _ZG _ZZ _Znw _Zna _Zdl _Zda __cxa_ _Unwind_ __gxx_ _ZN10__cxxabiv1 xerbla cblas_xerbla mkl_serv_intel_cpu";
    const NAMES: &str = "malloc calloc realloc reallocarray free cfree memalign posix_memalign aligned_alloc valloc pvalloc \
        malloc_usable_size _init _fini __jit_debug_descriptor __jit_debug_register_code";
    is_shared_cxx_symbol(symbol)
        || PREFIXES
            .split(' ')
            .any(|start| symbol.starts_with(start.as_bytes()))
        || NAMES.split(' ').any(|name| symbol == name.as_bytes())
}

/// Whether a symbol is one of the profiler functions that MKL exported before 2024.1. conda's older libtorch needs
/// them.
pub(crate) fn was_dropped_by_mkl(symbol: &str) -> bool {
    symbol.starts_with("iJIT_")
}
