//! Companions: libraries that another library, the opener, loads by name on first use. `ldd` never shows them.

/// How a companion's file name is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// The name has no version.
    Plain,
    /// The name has the opener's version suffix.
    LikeOpener,
    /// The opener tries its full version first, then major.minor, and then its own version suffix.
    CudnnPart,
    /// The full name is a string in the opener's constant data.
    InOpener,
    /// The name is the driver library's, which is fixed.
    Driver,
}

/// A group of libraries that one opener loads in the same way.
pub(crate) struct Companions {
    pub opener: &'static str,
    pub stems: &'static [&'static str],
    pub naming: Naming,
    /// Whether the opener picks among these libraries or works without them. They are then bundled but not required.
    pub optional: bool,
    /// Whether the first of these optional libraries is the opener's last resort, which makes its absence a problem.
    pub has_last_resort: bool,
    /// The first cuDNN release that requires these libraries. Earlier ones may name a part that they do not ship, as
    /// 9.20 does.
    pub since: Option<(u32, u32)>,
}

const fn needed(
    opener: &'static str,
    naming: Naming,
    stems: &'static [&'static str],
) -> Companions {
    Companions {
        opener,
        stems,
        naming,
        optional: false,
        has_last_resort: false,
        since: None,
    }
}

const fn optional(
    opener: &'static str,
    naming: Naming,
    stems: &'static [&'static str],
) -> Companions {
    Companions {
        optional: true,
        ..needed(opener, naming, stems)
    }
}

const fn one_of(opener: &'static str, stems: &'static [&'static str]) -> Companions {
    Companions {
        has_last_resort: true,
        ..optional(opener, Naming::LikeOpener, stems)
    }
}

/// Returns the libraries among which an opener picks, if `stem` is the last resort among them.
pub(crate) fn alternatives_to_last_resort(stem: &str) -> Option<&'static [&'static str]> {
    let list = COMPANIONS
        .iter()
        .find(|list| list.has_last_resort && list.stems[0] == stem)?;
    Some(list.stems)
}

/// Whether libtorch calls into this companion only when it is told to. cuDNN 9 keeps its legacy convolutions in
/// `cudnn_cnn`, and libtorch uses the graph interface in their place unless `TORCH_CUDNN_V8_API_DISABLED` is set.
pub(crate) fn is_unused_by_default(stem: &str) -> bool {
    stem == "cudnn_cnn"
}

pub(crate) fn is_listed_companion(stem: &str) -> bool {
    COMPANIONS.iter().any(|list| list.stems.contains(&stem))
}

/// The known companions. Each list covers every release in the tables, so a missing companion is a problem only if its
/// opener contains its name.
pub(crate) const COMPANIONS: &[Companions] = &[
    needed(
        "torch_cuda",
        Naming::Plain,
        &["torch_cuda_linalg", "caffe2_nvrtc"],
    ),
    needed("torch_cuda_cpp", Naming::Plain, &["caffe2_nvrtc"]),
    needed("torch_cuda_cu", Naming::Plain, &["torch_cuda_linalg"]),
    needed("torch_hip", Naming::Plain, &["caffe2_nvrtc"]),
    needed(
        "cudnn",
        Naming::CudnnPart,
        &["cudnn_graph", "cudnn_ops", "cudnn_cnn", "cudnn_adv"],
    ),
    needed(
        "cudnn",
        Naming::LikeOpener,
        &[
            "cudnn_ops_infer",
            "cudnn_ops_train",
            "cudnn_cnn_infer",
            "cudnn_cnn_train",
            "cudnn_adv_infer",
            "cudnn_adv_train",
        ],
    ),
    needed(
        "cudnn_graph",
        Naming::CudnnPart,
        &[
            "cudnn_heuristic",
            "cudnn_engines_precompiled",
            "cudnn_engines_runtime_compiled",
        ],
    ),
    // libtorch imports none of this part's functions.
    optional("cudnn", Naming::CudnnPart, &["cudnn_ext"]),
    Companions {
        since: Some((9, 24)),
        ..needed(
            "cudnn_graph",
            Naming::CudnnPart,
            &["cudnn_engines_tensor_ir"],
        )
    },
    needed("nvrtc", Naming::InOpener, &["nvrtc-builtins"]),
    optional("cudart", Naming::Driver, &["cuda"]),
    optional("torch_cuda", Naming::Driver, &["cuda"]),
    one_of("mkl_rt", &["mkl_core"]),
    optional(
        "mkl_rt",
        Naming::LikeOpener,
        &[
            "mkl_intel_lp64",
            "mkl_intel_thread",
            "mkl_gnu_thread",
            "mkl_sequential",
        ],
    ),
    one_of(
        "mkl_core",
        &[
            "mkl_def",
            "mkl_mc",
            "mkl_mc3",
            "mkl_avx",
            "mkl_avx2",
            "mkl_avx512",
            "mkl_avx10",
        ],
    ),
    one_of(
        "mkl_core",
        &[
            "mkl_vml_def",
            "mkl_vml_cmpt",
            "mkl_vml_mc3",
            "mkl_vml_avx",
            "mkl_vml_avx2",
            "mkl_vml_avx512",
            "mkl_vml_avx10",
        ],
    ),
];
