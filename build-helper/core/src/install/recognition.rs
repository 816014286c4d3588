//! Distinguishes PyTorch's libtorch from other libraries of that name, such as Torch3 in Debian's old packages.

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::libraries;

use crate::catalog;

/// Whether a library with the stem `torch` exports what libtorch does, or needs a part of libtorch.
pub(crate) fn is_libtorch(binary: &Binary) -> bool {
    let mut needs = binary.linkage.needs.iter();
    needs.any(|need| catalog::is_torch(&libraries::stem(&need.name)))
        || catalog::TOP_LIBRARY_EXPORTS
            .iter()
            .any(|name| binary.exports(name))
}

/// Whether a library has the stem `torch` although it is not part of PyTorch.
pub(crate) fn is_misnamed(stem: &str, binary: &Binary) -> bool {
    stem == "torch" && !is_libtorch(binary)
}
