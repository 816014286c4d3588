//! Which releases of torch-sys and libtorch go together. docs/reference/compatibility.md gives the sources.

use torch_link_guard_loader::version::Version;

/// Each release of torch-sys, with the `TORCH_VERSION` in its build script. A row also applies to later patch releases
/// of the same series, up to the next row.
const RELEASES: &[([u32; 3], [u32; 3])] = &[
    ([0, 1, 7], [1, 5, 0]),
    ([0, 2, 0], [1, 6, 0]),
    ([0, 3, 0], [1, 7, 0]),
    ([0, 4, 0], [1, 8, 0]),
    ([0, 4, 1], [1, 8, 1]),
    ([0, 5, 0], [1, 9, 0]),
    ([0, 6, 0], [1, 10, 0]),
    ([0, 7, 0], [1, 11, 0]),
    ([0, 8, 0], [1, 12, 0]),
    ([0, 9, 0], [1, 13, 0]),
    ([0, 10, 0], [1, 13, 0]),
    ([0, 11, 0], [2, 0, 0]),
    ([0, 12, 0], [2, 0, 0]),
    ([0, 13, 0], [2, 0, 0]),
    ([0, 14, 0], [2, 1, 0]),
    ([0, 15, 0], [2, 2, 0]),
    ([0, 16, 0], [2, 3, 0]),
    ([0, 17, 0], [2, 4, 0]),
    ([0, 18, 0], [2, 5, 0]),
    ([0, 18, 1], [2, 5, 1]),
    ([0, 19, 0], [2, 6, 0]),
    ([0, 20, 0], [2, 7, 0]),
    ([0, 21, 0], [2, 8, 0]),
    ([0, 22, 0], [2, 9, 0]),
    ([0, 23, 0], [2, 10, 0]),
    ([0, 24, 0], [2, 11, 0]),
    ([0, 25, 0], [2, 12, 0]),
    ([0, 26, 0], [2, 13, 0]),
    ([0, 27, 0], [2, 15, 0]),
    ([0, 28, 0], [2, 16, 0]),
];

/// The series that tch's changelog lists but that were never published to the registry. Only Git has them.
const NOT_IN_REGISTRY: [(u32, u32); 2] = [(0, 21), (0, 25)];
/// The oldest series of tch that may be offered to the user.
const OLDEST_CHOOSABLE: (u32, u32) = (0, 13);

/// Returns each release of torch-sys with its libtorch, oldest first.
pub fn releases() -> impl DoubleEndedIterator<Item = (Version, Version)> {
    let version = |[major, minor, patch]: [u32; 3]| Version::new(major, minor, patch);
    RELEASES
        .iter()
        .map(move |&(torch_sys, libtorch)| (version(torch_sys), version(libtorch)))
}

/// Returns the libtorch that a torch-sys is written for. A torch-sys that is older than the table gets the first row.
pub fn libtorch_for_torch_sys(torch_sys: &Version) -> Option<Version> {
    let covers =
        |row: &Version| row.series() == torch_sys.series() && row.numbers() <= torch_sys.numbers();
    let row = match predates_table(torch_sys) {
        true => releases().next(),
        false => releases().rfind(|(row, _)| covers(row)),
    };
    row.map(|(_, libtorch)| libtorch)
}

/// The newest release of libtorch in the tables.
pub fn newest_libtorch() -> Version {
    let [major, minor, patch] = RELEASES[RELEASES.len() - 1].1;
    Version::new(major, minor, patch)
}

/// Whether a release of libtorch is newer than the tables, which then say nothing about it.
pub fn is_unlisted_libtorch(libtorch: &Version) -> bool {
    libtorch.series() > newest_libtorch().series()
}

pub(crate) fn predates_table(torch_sys: &Version) -> bool {
    torch_sys.numbers() < RELEASES[0].0
}

/// The last series of torch-sys that is written for this series of libtorch.
pub fn torch_sys_for_libtorch(libtorch: &Version) -> Option<Version> {
    let (torch_sys, _) = in_registry().rfind(|(_, row)| row.series() == libtorch.series())?;
    Some(torch_sys)
}

fn in_registry() -> impl DoubleEndedIterator<Item = (Version, Version)> {
    releases().filter(|(torch_sys, _)| !NOT_IN_REGISTRY.contains(&torch_sys.series()))
}

/// Returns each series of tch that may be offered, as the release that Cargo picks for it and that release's libtorch.
/// The newest comes first.
pub fn choosable_releases() -> impl Iterator<Item = (Version, Version)> {
    let mut releases: Vec<(Version, Version)> = in_registry().rev().collect();
    releases.dedup_by_key(|(tch, _)| tch.series());
    releases
        .into_iter()
        .take_while(|(tch, _)| tch.series() >= OLDEST_CHOOSABLE)
}

/// Whether the build script of this torch-sys rejects any other release of libtorch, when it can detect the release.
pub(crate) fn checks_version(torch_sys: &Version) -> bool {
    torch_sys.series() >= (0, 14)
}

/// Returns the C++ standard that a torch-sys compiles with, such as 17 for `-std=c++17`. This is the fallback for a
/// torch-sys whose source is not on disk.
pub(crate) fn cxx_standard(torch_sys: &Version) -> u32 {
    match torch_sys.series() {
        (0, ..14) => 14,
        (0, ..27) => 17,
        _ => 20,
    }
}

/// Returns the minimum `__cplusplus`, GCC and Clang that a release's headers need. A release that is newer than the
/// tables needs at least what the newest listed one does, and its own headers are read once it is installed.
pub fn minimum_compilers(libtorch: &Version) -> (u32, u32, u32) {
    match libtorch.series() {
        (..2, _) | (2, 0) => (201_402, 5, 4),
        (2, 1..=2) => (201_703, 5, 4),
        (2, 3..=13) => (201_703, 9, 9),
        _ => (202_002, 9, 9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_columns_rise() {
        assert!(RELEASES.is_sorted_by(|one, next| one.0 < next.0 && one.1 <= next.1));
    }

    #[test]
    fn a_patch_release_takes_the_row_before_it() {
        let libtorch = |minor, patch| libtorch_for_torch_sys(&Version::new(0, minor, patch));
        assert_eq!(libtorch(18, 0), Some(Version::new(2, 5, 0)));
        assert_eq!(libtorch(18, 7), Some(Version::new(2, 5, 1)));
        assert_eq!(libtorch(99, 0), None);
        assert_eq!(libtorch(0, 8), Some(Version::new(1, 5, 0)));
        assert_eq!(
            torch_sys_for_libtorch(&Version::new(2, 9, 1)),
            Some(Version::new(0, 22, 0))
        );
    }
}
