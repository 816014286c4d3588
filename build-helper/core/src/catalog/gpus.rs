//! Which drivers, GPUs and releases of CUDA go together. docs/reference/compatibility.md gives the sources.

use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

/// Each major version of CUDA, with the oldest Linux driver that runs it.
pub(super) const LINUX_DRIVERS: &[(u32, &str)] =
    &[(11, "450.80.02"), (12, "525.60.13"), (13, "580")];
/// Each major version of CUDA, with the oldest Windows driver that runs it.
pub(super) const WINDOWS_DRIVERS: &[(u32, &str)] = &[(11, "452.39"), (12, "527.41"), (13, "580")];

/// Each major version of CUDA, with the driver branch that came with each of its minor versions. 12.7 had no toolkit.
const TOOLKIT_DRIVERS: &[(u32, &[u32])] = &[
    (11, &[450, 455, 460, 465, 470, 495, 510, 515, 520]),
    (12, &[525, 530, 535, 545, 550, 555, 560, 565, 570, 575]),
    (13, &[580, 590, 595, 610, 615, 620]),
];

fn sm_number(gpu: Capability) -> u32 {
    gpu.major * 10 + gpu.minor
}

fn branch(number: u32) -> Option<Version> {
    Version::leading(&number.to_string())
}

/// Returns the oldest driver that compiles this toolkit's PTX. A minor version that is newer than the table needs at
/// least the last driver in its row.
pub(crate) fn driver_for_ptx(cuda: &Version) -> Option<Version> {
    let branches = toolkit_drivers(cuda)?;
    branch(*branches.get(cuda.series().1 as usize).or(branches.last())?)
}

fn toolkit_drivers(cuda: &Version) -> Option<&'static [u32]> {
    let row = TOOLKIT_DRIVERS
        .iter()
        .find(|(major, _)| *major == cuda.major());
    row.map(|&(_, branches)| branches)
}

/// Whether the table lacks the driver that came with this toolkit.
pub fn is_unlisted_cuda(cuda: &Version) -> bool {
    toolkit_drivers(cuda).is_none_or(|branches| cuda.series().1 as usize >= branches.len())
}

/// Whether a driver's branch is newer than the tables. A branch spans up to five major numbers, such as 580 to 584.
pub(crate) fn is_unlisted_driver(driver: &Version) -> bool {
    let mut branches = TOOLKIT_DRIVERS.iter().flat_map(|(_, branches)| *branches);
    branches.all(|branch| driver.major() >= branch + 5)
}

/// Each GPU architecture from Turing on, with the first driver branch and the first CUDA that support it.
const FIRST_SUPPORT: &[(u32, u32, &str)] = &[
    (75, 410, "10.0"),
    (80, 450, "11.0"),
    (86, 455, "11.1"),
    // A Jetson's driver comes with JetPack, and is numbered differently.
    (87, 0, "11.4"),
    (89, 520, "11.8"),
    (90, 520, "11.8"),
    (100, 570, "12.8"),
    (101, 570, "12.8"),
    (103, 575, "12.9"),
    (110, 580, "13.0"),
    (120, 570, "12.8"),
    (121, 575, "12.9"),
];

fn first_support(gpu: Capability) -> Option<(u32, &'static str)> {
    let row = FIRST_SUPPORT.iter().find(|(sm, ..)| *sm == sm_number(gpu));
    row.map(|&(_, driver, cuda)| (driver, cuda))
}

/// Whether a GPU is newer than the tables.
pub(crate) fn is_unlisted_gpu(gpu: Capability) -> bool {
    sm_number(gpu) > 75 && first_support(gpu).is_none()
}

/// Returns the first driver that supports a GPU.
pub(crate) fn first_driver_for(gpu: Capability) -> Option<Version> {
    branch(first_support(gpu).filter(|&(driver, _)| driver > 0)?.0)
}

/// Returns the NVRTC release that a GPU needs, if `nvrtc` is too old for it. PyTorch passes NVRTC the GPU's own
/// architecture. NVRTC before 11.8 is the exception: PyTorch passes it an architecture that it supports.
pub(crate) fn later_nvrtc_for(gpu: Capability, nvrtc: &Version) -> Option<Version> {
    let first = Version::leading(first_support(gpu)?.1)?;
    ((11, 8)..first.series())
        .contains(&nvrtc.series())
        .then_some(first)
}

/// Returns the last driver branch that supports a GPU, if `driver` belongs to a later one. On Windows, versions go
/// beyond the number of their branch: 581.57 belongs to branch 580, and 475.14 to branch 470.
pub(crate) fn dropped_after_branch(gpu: Capability, driver: &Version) -> Option<u32> {
    let (last_branch, next_branch) = match sm_number(gpu) {
        30..50 => (470, 495),
        50..75 => (580, 590),
        _ => return None,
    };
    (driver.major() >= next_branch).then_some(last_branch)
}

/// Returns the current name of an architecture. CUDA 13 renamed sm_101 to sm_110.
pub(crate) fn current_name(gpu: Capability) -> Capability {
    if sm_number(gpu) == 101 {
        Capability::from_sm(110)
    } else {
        gpu
    }
}

/// Whether machine code for `code` can run on `gpu`, given that both are in one family. Jetson GPUs mostly share no
/// code with the others.
pub(crate) fn shares_machine_code(
    code: Capability,
    gpu: Capability,
    cuda: Option<&Version>,
) -> bool {
    let is_jetson = |capability| matches!(sm_number(capability), 53 | 62 | 72 | 87 | 110);
    let is_unified =
        matches!(sm_number(gpu), 72 | 87) && cuda.is_some_and(|cuda| cuda.series() >= (13, 2));
    code == gpu || !is_jetson(code) && (!is_jetson(gpu) || is_unified)
}

/// Whether the GPU with this name works with a libcuda that is newer than the kernel module. Returns `None` for
/// workstation GPUs, since only some of them do.
pub(crate) fn is_forward_compatible(name: &str) -> Option<bool> {
    let name = name.to_ascii_uppercase();
    if name.contains("GEFORCE") || name.contains("TITAN") {
        return Some(false);
    }
    let model = name
        .split([' ', '-'])
        .find(|word| !matches!(*word, "NVIDIA" | "GRID"))?;
    let series = model
        .split_once(|c: char| c.is_ascii_digit())
        .map(|(letters, _)| letters);
    let is_server_series =
        matches!(series, Some("A" | "H" | "L" | "B" | "GH" | "GB")) && model != "GB10";
    (is_server_series || model == "TESLA" || name.contains("SERVER EDITION")).then_some(true)
}

/// The newest cuDNN whose parts and oldest supported GPU are in the tables.
const NEWEST_CUDNN: (u32, u32) = (9, 28);

pub fn is_unlisted_cudnn(cudnn: &Version) -> bool {
    cudnn.series() > NEWEST_CUDNN
}

/// Returns the oldest GPU that a cuDNN supports. A cuDNN that is newer than the tables gets the answer for the newest
/// listed one.
pub fn minimum_gpu_for_cudnn(cudnn: &Version) -> Option<Capability> {
    match cudnn.series() {
        (..8, _) => None,
        (8, _) => Some(Capability::from_sm(35)),
        (9, ..11) => Some(Capability::from_sm(50)),
        _ => Some(Capability::from_sm(75)),
    }
}

/// Returns the last cuDNN that supports a GPU which later releases have dropped.
pub(crate) fn last_cudnn_for_gpu(gpu: Capability) -> &'static str {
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
    fn ptx_needs_the_driver_of_its_own_toolkit() {
        let needed = |major, minor| {
            driver_for_ptx(&Version::new(major, minor, 0)).map(|driver| driver.major())
        };
        assert_eq!(
            [
                needed(11, 8),
                needed(12, 4),
                needed(12, 8),
                needed(13, 2),
                needed(13, 9),
                needed(10, 2)
            ],
            [Some(520), Some(550), Some(570), Some(595), Some(620), None]
        );
    }

    #[test]
    fn only_data_centre_gpus_are_sure_to_be_forward_compatible() {
        for name in [
            "NVIDIA A100-SXM4-80GB",
            "Tesla T4",
            "NVIDIA L40S",
            "NVIDIA GH200 480GB",
            "A10G",
        ] {
            assert_eq!(is_forward_compatible(name), Some(true), "{name}");
        }
        for name in [
            "NVIDIA RTX A6000",
            "Quadro P2000",
            "NVIDIA T1000",
            "NVIDIA GB10",
        ] {
            assert_eq!(is_forward_compatible(name), None, "{name}");
        }
        assert_eq!(
            is_forward_compatible("NVIDIA GeForce RTX 4090"),
            Some(false)
        );
    }
}
