//! Python packages that add operators to libtorch. The operators of an installed package are read from its files. These
//! tables only say what to install when no package provides an operator.

use torch_link_guard_loader::version::Version;

use super::backends::is_torch_symbol;
use super::compatibility::is_unlisted_libtorch;

/// Each operator namespace, with the package on PyPI that provides it.
const PACKAGES: &[(&str, &str)] = &[
    ("image", "torchvision"),
    ("pyg", "pyg-lib"),
    ("tensorrt", "torch-tensorrt"),
    ("torch_cluster", "torch-cluster"),
    ("torch_scatter", "torch-scatter"),
    ("torch_sparse", "torch-sparse"),
    ("torchaudio", "torchaudio"),
    ("torchtext", "torchtext"),
    ("torchvision", "torchvision"),
];

/// Fragments of the names of libtorch's registration functions. A library that defines operators or classes imports a
/// symbol that contains one of them.
pub(crate) const REGISTERING_FUNCTIONS: &[&str] = &[
    "Library4_def",
    "_def@Library@",
    "library_def",
    "RegisterOperators",
    "registerOperator",
    "registerDef",
    "class_base",
    "registerCustomClass",
];

pub(crate) fn package_of_namespace(namespace: &str) -> Option<&'static str> {
    let row = PACKAGES.iter().find(|(known, _)| *known == namespace);
    row.map(|&(_, package)| package)
}

/// Whether a namespace is one that `optimize_for_mobile` introduces. Only some builds of libtorch have these.
pub(crate) fn is_for_mobile(namespace: &str) -> bool {
    matches!(
        namespace,
        "prepacked" | "xnnpack" | "vulkan" | "vulkan_prepack" | "metal" | "metal_prepack"
    )
}

/// Returns pip's version specifier for the release of a package that goes with a libtorch, or `None` if that libtorch
/// is newer than the tables. The source is each wheel's own requirement: up to 0.29.0 torchvision required one exact
/// torch, and later releases accept any torch from 2.14 on.
pub fn release_for_libtorch(package: &str, libtorch: &Version) -> Option<String> {
    match (package, libtorch.numbers()) {
        ("torchvision", [1, 13, patch]) => Some(format!("==0.14.{patch}")),
        ("torchvision", [2, 0, patch]) => Some(format!("==0.15.{}", patch + 1)),
        ("torchvision", [2, minor @ ..14, patch]) => Some(format!("==0.{}.{patch}", minor + 15)),
        ("torchvision", [2, ..]) if !is_unlisted_libtorch(libtorch) => Some("==0.29.2".to_owned()),
        _ => None,
    }
}

/// Whether a symbol belongs to libtorch's C++ or C interface.
pub(crate) fn is_in_torch_interface(symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_');
    is_torch_symbol(symbol) || name.starts_with("aoti_") || name.starts_with("torch_")
}
