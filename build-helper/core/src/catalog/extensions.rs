//! Packages that add operators to libtorch. What they provide is read from their files; these
//! tables only say what to install where none is there.

use torch_link_guard_loader::version::Version;

use super::backends::is_torch_symbol;
use super::compatibility::is_unlisted_libtorch;

/// A namespace and its package on PyPI.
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

/// A library that defines operators or classes imports a name with one of these parts.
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

/// `optimize_for_mobile` brings in these namespaces, which only some builds of libtorch have.
pub(crate) fn is_for_mobile(namespace: &str) -> bool {
    matches!(
        namespace,
        "prepacked" | "xnnpack" | "vulkan" | "vulkan_prepack" | "metal" | "metal_prepack"
    )
}

/// The release of a package that goes with a libtorch, as pip spells it. From each wheel's own
/// requirement: torchvision pinned one torch up to 0.29.0, and takes any from 2.14 since.
/// None for a libtorch that came after the tables.
pub fn release_for_libtorch(package: &str, libtorch: &Version) -> Option<String> {
    match (package, libtorch.numbers()) {
        ("torchvision", [1, 13, patch]) => Some(format!("==0.14.{patch}")),
        ("torchvision", [2, 0, patch]) => Some(format!("==0.15.{}", patch + 1)),
        ("torchvision", [2, minor @ ..14, patch]) => Some(format!("==0.{}.{patch}", minor + 15)),
        ("torchvision", [2, ..]) if !is_unlisted_libtorch(libtorch) => Some("==0.29.2".to_owned()),
        _ => None,
    }
}

/// A name of libtorch's C++ interface, or of its C one.
pub(crate) fn is_in_torch_interface(symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_');
    is_torch_symbol(symbol) || name.starts_with("aoti_") || name.starts_with("torch_")
}
