//! The builds of libtorch that PyTorch has published as wheels. docs/reference/compatibility.md gives the sources.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use Index::{Pypi, Pytorch};
use WheelPlatform::{LinuxArm, LinuxX86, MacArm, MacX86, Windows};
use torch_link_guard_loader::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WheelPlatform {
    LinuxX86,
    LinuxArm,
    Windows,
    MacArm,
    MacX86,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    Pypi,
    /// PyTorch's own index, where a version carries a label such as `+cu126`.
    Pytorch,
}

/// The address of PyTorch's index, which has a folder for each label.
pub const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";
/// A Python release for which every build in the table has a wheel.
pub const WHEEL_PYTHON: &str = "3.11";

const KEPLER_TO_86: &[u32] = &[37, 50, 60, 70, 75, 80, 86];
const KEPLER_TO_90: &[u32] = &[37, 50, 60, 70, 75, 80, 86, 90];
const MAXWELL_TO_90: &[u32] = &[50, 60, 70, 75, 80, 86, 90];
const VOLTA_TO_120: &[u32] = &[70, 75, 80, 86, 90, 100, 120];
const TURING_TO_120: &[u32] = &[75, 80, 86, 90, 100, 120];
const ARM_CUDA_13: &[u32] = &[80, 90, 100, 110, 120];
const LINUX: &[WheelPlatform] = &[LinuxX86, LinuxArm];
const X86: &[WheelPlatform] = &[LinuxX86, Windows];

/// A row of [`BUILDS`]. The columns are: libtorch releases (213 is 2.13), platforms, CUDA, cuDNN, GPU architectures
/// with machine code, index, the oldest supported glibc or macOS, and the rough download size in megabytes. The first
/// row that matches a build is used.
type Row = (
    RangeInclusive<u32>,
    &'static [WheelPlatform],
    &'static str,
    &'static str,
    &'static [u32],
    Index,
    &'static str,
    u32,
);

#[rustfmt::skip]
const BUILDS: &[Row] = &[
    (216..=216, &[LinuxX86], "13.2", "9.28", TURING_TO_120, Pypi,    "2.28", 2800),
    (216..=216, &[LinuxArm], "13.2", "9.28", ARM_CUDA_13,   Pypi,    "2.28", 3000),
    (216..=216, &[Windows],  "13.2", "9.28", TURING_TO_120, Pytorch, "",     3000),
    (216..=216, LINUX,       "",     "",     &[],           Pytorch, "2.28", 200),
    (216..=216, &[Windows],  "",     "",     &[],           Pypi,    "",     200),
    (216..=216, &[MacArm],   "",     "",     &[],           Pypi,    "14.0", 100),

    (215..=215, &[LinuxX86], "13.2", "9.26", TURING_TO_120, Pypi,    "2.28", 3000),
    (211..=214, &[LinuxX86], "13.0", "9.19", TURING_TO_120, Pypi,    "2.28", 2700),
    (208..=210, &[LinuxX86], "12.8", "9.10", VOLTA_TO_120,  Pypi,    "2.28", 4100),
    (207..=207, &[LinuxX86], "12.6", "9.5",  MAXWELL_TO_90, Pypi,    "2.28", 3000),
    (205..=206, &[LinuxX86], "12.4", "9.1",  MAXWELL_TO_90, Pypi,    "2.17", 3000),
    (204..=204, &[LinuxX86], "12.1", "9.1",  MAXWELL_TO_90, Pypi,    "2.17", 2800),
    (201..=203, &[LinuxX86], "12.1", "8.9",  MAXWELL_TO_90, Pypi,    "2.17", 2800),
    (113..=200, &[LinuxX86], "11.7", "8.5",  KEPLER_TO_86,  Pypi,    "2.17", 2300),

    (212..=215, X86,         "13.2", "9.20", TURING_TO_120, Pytorch, "2.28", 3000),
    (209..=215, X86,         "13.0", "9.13", TURING_TO_120, Pytorch, "2.28", 2700),
    (208..=208, X86,         "12.9", "9.10", VOLTA_TO_120,  Pytorch, "2.28", 4100),
    (211..=211, X86,         "12.8", "9.17", TURING_TO_120, Pytorch, "2.28", 4100),
    (208..=210, X86,         "12.8", "9.10", VOLTA_TO_120,  Pytorch, "2.28", 4100),
    (207..=207, X86,         "12.8", "9.7",  TURING_TO_120, Pytorch, "2.28", 4100),
    (208..=214, X86,         "12.6", "9.10", MAXWELL_TO_90, Pytorch, "2.28", 3500),
    (213..=213, &[LinuxX86], "12.9", "9.20", TURING_TO_120, Pytorch, "2.28", 4100),
    (206..=207, X86,         "12.6", "9.5",  MAXWELL_TO_90, Pytorch, "2.28", 3000),
    (204..=206, X86,         "12.4", "9.1",  MAXWELL_TO_90, Pytorch, "2.17", 3000),
    (204..=205, X86,         "12.1", "9.1",  MAXWELL_TO_90, Pytorch, "2.17", 2800),
    (201..=203, X86,         "12.1", "8.9",  MAXWELL_TO_90, Pytorch, "2.17", 2800),
    (207..=207, X86,         "11.8", "9.1",  KEPLER_TO_90,  Pytorch, "2.28", 2800),
    (204..=206, X86,         "11.8", "9.1",  KEPLER_TO_90,  Pytorch, "2.17", 2800),
    (200..=203, X86,         "11.8", "8.7",  KEPLER_TO_90,  Pytorch, "2.17", 2800),
    (113..=200, X86,         "11.7", "8.5",  KEPLER_TO_86,  Pytorch, "2.17", 2300),

    (215..=215, &[LinuxArm], "13.2", "9.26", ARM_CUDA_13,   Pypi,    "2.28", 3200),
    (211..=214, &[LinuxArm], "13.0", "9.19", ARM_CUDA_13,   Pypi,    "2.28", 2800),
    (212..=214, &[LinuxArm], "13.2", "9.20", ARM_CUDA_13,   Pytorch, "2.28", 3200),
    (209..=215, &[LinuxArm], "13.0", "9.13", ARM_CUDA_13,   Pytorch, "2.28", 2800),
    (209..=211, &[LinuxArm], "12.8", "9.10", &[80, 90, 100, 120], Pytorch, "2.28", 4100),
    (207..=207, &[LinuxArm], "12.8", "9.7",  &[90, 100, 120],     Pytorch, "2.28", 3000),
    (209..=214, &[LinuxArm], "12.6", "9.10", &[80, 90],     Pytorch, "2.28", 3500),
    (213..=213, &[LinuxArm], "12.9", "9.20", &[80, 90, 100, 120], Pytorch, "2.28", 4100),
    (206..=206, &[LinuxArm], "12.6", "9.5",  &[90],         Pytorch, "2.28", 2500),

    (207..=215, &[LinuxX86], "",     "",     &[],           Pytorch, "2.28", 200),
    (113..=206, &[LinuxX86], "",     "",     &[],           Pytorch, "2.17", 200),
    (211..=215, &[LinuxArm], "",     "",     &[],           Pytorch, "2.28", 200),
    (206..=210, &[LinuxArm], "",     "",     &[],           Pypi,    "2.28", 100),
    (200..=205, &[LinuxArm], "",     "",     &[],           Pypi,    "2.17", 100),
    (200..=215, &[Windows],  "",     "",     &[],           Pypi,    "",     200),
    (212..=215, &[MacArm],   "",     "",     &[],           Pypi,    "14.0", 100),
    (200..=211, &[MacArm],   "",     "",     &[],           Pypi,    "11.0", 100),
    (200..=202, &[MacX86],   "",     "",     &[],           Pypi,    "10.9", 200),
];

/// One published wheel of libtorch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    pub libtorch: Version,
    pub platform: WheelPlatform,
    pub cuda: Option<Version>,
    /// The oldest cuDNN that any release in the build's row uses.
    pub cudnn: Option<Version>,
    /// The GPU architectures that the build has machine code for, or empty if they are unknown. PTX is left out: few
    /// builds have it, and it takes minutes to compile at each start.
    pub machine_code: Vec<u32>,
    pub index: Index,
    /// The oldest glibc or macOS that the build runs on.
    pub baseline: Option<Version>,
    /// The rough size of the download.
    pub megabytes: u32,
    /// The release of Python whose wheel is installed.
    pub python: String,
}

/// Returns the builds of a release for a platform, best first: PyPI's build, then the others from the newest CUDA down.
/// As an exception, 2.13's build for CUDA 12.9 comes after its regular CUDA builds.
pub fn builds(libtorch: &Version, platform: WheelPlatform) -> Vec<Build> {
    let (major, minor) = libtorch.series();
    let number = major.saturating_mul(100).saturating_add(minor);
    let mut builds: Vec<Build> = Vec::new();
    for (releases, platforms, cuda, cudnn, machine_code, index, baseline, megabytes) in BUILDS {
        let cuda = Version::leading(cuda);
        // There is no release between 1.13 and 2.0.
        let exists = releases.contains(&number) && !(114..200).contains(&number);
        if exists && platforms.contains(&platform) && builds.iter().all(|build| build.cuda != cuda)
        {
            builds.push(Build {
                libtorch: libtorch.clone(),
                platform,
                cuda,
                cudnn: Version::leading(cudnn),
                machine_code: machine_code.to_vec(),
                index: *index,
                baseline: Version::leading(baseline).filter(|_| platform != Windows),
                megabytes: *megabytes,
                python: WHEEL_PYTHON.to_owned(),
            });
        }
    }
    builds
}

/// Returns PyTorch's name for the build with this CUDA release or without CUDA, such as `cu126` or `cpu`.
pub fn variant_name(cuda: Option<&Version>) -> String {
    match cuda.map(Version::series) {
        Some((major, minor)) => format!("cu{major}{minor}"),
        None => "cpu".to_owned(),
    }
}

/// Parses the CUDA release from a variant's name: `cu126` gives 12.6.
pub fn cuda_of_variant(variant: &str) -> Option<Version> {
    let number: u32 = variant.strip_prefix("cu")?.parse().ok()?;
    Version::leading(&format!("{}.{}", number / 10, number % 10))
}

impl Build {
    /// Returns the name of the build's variant, such as `cu126` or `cpu`.
    pub fn variant(&self) -> String {
        variant_name(self.cuda.as_ref())
    }

    /// Returns the label after the `+` in the wheel's version. Wheels on PyPI have none.
    pub fn label(&self) -> Option<String> {
        (self.index == Pytorch).then(|| self.variant())
    }

    /// Returns the wheel's full version, such as `2.13.0+cu126`.
    pub fn wheel_version(&self) -> String {
        match self.label() {
            Some(label) => format!("{}+{label}", self.libtorch),
            None => self.libtorch.to_string(),
        }
    }

    /// Whether the build uses the C++11 ABI, which PyTorch adopted together with glibc 2.28. Returns `None` on
    /// platforms that have only one ABI.
    pub fn has_new_abi(&self) -> Option<bool> {
        let glibc = self.baseline.as_ref()?;
        matches!(self.platform, LinuxX86 | LinuxArm).then(|| glibc.series() >= (2, 28))
    }
}

impl Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "libtorch {}", self.libtorch)?;
        match (&self.cuda, self.platform) {
            (Some(cuda), _) => write!(f, " (CUDA {cuda})"),
            (None, MacArm | MacX86) => Ok(()),
            (None, _) => f.write_str(" (CPU only)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::choosable_releases;

    fn versions(libtorch: &str, platform: WheelPlatform) -> Vec<String> {
        let builds = builds(&libtorch.parse().unwrap(), platform);
        builds.iter().map(Build::wheel_version).collect()
    }

    #[test]
    fn pypis_build_comes_first_and_each_build_once() {
        assert_eq!(
            versions("2.13.0", LinuxX86),
            [
                "2.13.0",
                "2.13.0+cu132",
                "2.13.0+cu126",
                "2.13.0+cu129",
                "2.13.0+cpu"
            ]
        );
        assert_eq!(
            versions("2.15.0", Windows),
            ["2.15.0+cu132", "2.15.0+cu130", "2.15.0"]
        );
        for absent in ["1.14.0", "2.99.0", "4000000000.0"] {
            assert_eq!(versions(absent, LinuxX86), [""; 0]);
        }
    }

    #[test]
    fn every_release_that_can_be_chosen_has_its_builds() {
        for (_, libtorch) in choosable_releases() {
            for (platform, minimum) in [(LinuxX86, 2), (Windows, 2), (LinuxArm, 1), (MacArm, 1)] {
                assert!(builds(&libtorch, platform).len() >= minimum, "{libtorch}");
            }
        }
    }
}
