//! Which releases go together. docs/compatibility.md gives the sources.

use crate::version::{Capability, Version};

/// The `TORCH_VERSION` in torch-sys's build script. A row holds for the later patch releases of
/// its series too, up to the next row.
const RELEASES: &[([u32; 3], [u32; 3])] = &[
    ([0, 13, 0], [2, 0, 0]),
    ([0, 14, 0], [2, 1, 0]),
    ([0, 15, 0], [2, 2, 0]),
    ([0, 16, 0], [2, 3, 0]),
    ([0, 17, 0], [2, 4, 0]),
    ([0, 18, 0], [2, 5, 0]),
    ([0, 18, 1], [2, 5, 1]),
    ([0, 19, 0], [2, 6, 0]),
    ([0, 20, 0], [2, 7, 0]),
    ([0, 22, 0], [2, 9, 0]),
    ([0, 23, 0], [2, 10, 0]),
    ([0, 24, 0], [2, 11, 0]),
    ([0, 26, 0], [2, 13, 0]),
    ([0, 27, 0], [2, 15, 0]),
];

pub(super) const LINUX_DRIVERS: &[(u32, &str)] =
    &[(11, "450.80.02"), (12, "525.60.13"), (13, "580")];
pub(super) const WINDOWS_DRIVERS: &[(u32, &str)] = &[(11, "452.39"), (12, "527.41"), (13, "580")];

fn releases() -> impl DoubleEndedIterator<Item = (Version, Version)> {
    let version = |[major, minor, patch]: [u32; 3]| Version::new(major, minor, patch);
    RELEASES
        .iter()
        .map(move |&(torch_sys, libtorch)| (version(torch_sys), version(libtorch)))
}

pub fn libtorch_for_torch_sys(torch_sys: &Version) -> Option<Version> {
    let covers =
        |row: &Version| row.series() == torch_sys.series() && row.numbers() <= torch_sys.numbers();
    releases()
        .rfind(|(row, _)| covers(row))
        .map(|(_, libtorch)| libtorch)
}

/// The first torch-sys that is written for this series of libtorch.
pub fn torch_sys_for_libtorch(libtorch: &Version) -> Option<Version> {
    releases()
        .find(|(_, row)| row.series() == libtorch.series())
        .map(|(torch_sys, _)| torch_sys)
}

pub fn minimum_gpu_for_cudnn(cudnn: &Version) -> Option<Capability> {
    match cudnn.series() {
        (8, _) => Some(Capability::from_sm(35)),
        (9, ..11) => Some(Capability::from_sm(50)),
        (9, _) => Some(Capability::from_sm(75)),
        _ => None,
    }
}

/// The last cuDNN that runs on a GPU which later ones have dropped.
pub fn last_cudnn_for_gpu(gpu: Capability) -> &'static str {
    if gpu >= Capability::from_sm(50) {
        "9.10"
    } else {
        "8"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_columns_rise() {
        assert!(RELEASES.is_sorted_by(|one, next| one.0 < next.0 && one.1 < next.1));
    }

    #[test]
    fn a_patch_release_takes_the_row_before_it() {
        let libtorch = |minor, patch| libtorch_for_torch_sys(&Version::new(0, minor, patch));
        assert_eq!(libtorch(18, 0), Some(Version::new(2, 5, 0)));
        assert_eq!(libtorch(18, 7), Some(Version::new(2, 5, 1)));
        assert_eq!(libtorch(99, 0), None);
        assert_eq!(
            torch_sys_for_libtorch(&Version::new(2, 9, 1)),
            Some(Version::new(0, 22, 0))
        );
    }
}
