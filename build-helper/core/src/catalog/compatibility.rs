//! Which releases go together. docs/compatibility.md gives the sources.

use crate::platform::Os;
use crate::version::{Capability, Version};

/// The `TORCH_VERSION` in the build script of a torch-sys release.
pub fn libtorch_for_torch_sys(torch_sys: &Version) -> Option<Version> {
    let (minor, patch) = match torch_sys.numbers() {
        [0, 13, _] => (0, 0),
        [0, 14, _] => (1, 0),
        [0, 15, _] => (2, 0),
        [0, 16, _] => (3, 0),
        [0, 17, _] => (4, 0),
        [0, 18, 0] => (5, 0),
        [0, 18, _] => (5, 1),
        [0, 19, _] => (6, 0),
        [0, 20, _] => (7, 0),
        [0, 22, _] => (9, 0),
        [0, 23, _] => (10, 0),
        [0, 24, _] => (11, 0),
        [0, 26, _] => (13, 0),
        [0, 27, _] => (15, 0),
        _ => return None,
    };
    Some(Version::new(2, minor, patch))
}

/// The oldest driver that runs any release of this CUDA major version.
pub fn minimum_driver(cuda: &Version, os: Os) -> Option<Version> {
    Version::leading(match (cuda.major(), os == Os::Windows) {
        (11, false) => "450.80.02",
        (11, true) => "452.39",
        (12, false) => "525.60.13",
        (12, true) => "527.41",
        (13, _) => "580",
        _ => return None,
    })
}

pub fn minimum_gpu_for_cudnn(cudnn: &Version) -> Option<Capability> {
    match cudnn.series() {
        (8, _) => Some(Capability::from_sm(35)),
        (9, ..11) => Some(Capability::from_sm(50)),
        (9, _) => Some(Capability::from_sm(75)),
        _ => None,
    }
}
