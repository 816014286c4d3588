//! Libraries that others open by name on first use, and that `ldd` therefore never shows.

/// How a companion's file name is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// With no version.
    Plain,
    /// With the opener's version suffix.
    LikeOpener,
    /// The same, after trying the full version and then major.minor.
    CudnnPart,
    /// Spelled out in the opener's constant data.
    InOpener,
    /// The driver's fixed name.
    Driver,
}

pub(crate) struct Companions {
    pub opener: &'static str,
    pub stems: &'static [&'static str],
    pub naming: Naming,
    /// The opener picks among them or manages without, so they are shipped but never demanded.
    pub optional: bool,
    /// The first of these optional ones is the opener's last resort, so its absence counts.
    pub has_last_resort: bool,
    /// Optional before this cuDNN release: 9.20 names parts that it does not ship.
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

/// The libraries among which an opener picks, if `stem` is its last resort.
pub(crate) fn choices_ending_in(stem: &str) -> Option<&'static [&'static str]> {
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

/// Each list covers every release in the tables. An absent companion counts only if its opener names it.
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
