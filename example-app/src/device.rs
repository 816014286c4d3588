//! Picks the device, and says why where it is not the GPU.

use std::fmt::{self, Display};

use anyhow::{Context, bail};
use tch::{Cuda, Device};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Choice {
    /// The GPU if there is one, and otherwise the CPU
    Auto,
    Cuda,
    Cpu,
}

#[derive(Debug)]
pub enum NoGpu {
    BackendNotLinked,
    NoDriverOrGpu,
}

impl NoGpu {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::BackendNotLinked => 3,
            Self::NoDriverOrGpu => 4,
        }
    }
}

impl Display for NoGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BackendNotLinked => {
                "the CUDA backend is not linked into this program, or was not loaded here; `torch-link-guard check` tells why"
            }
            Self::NoDriverOrGpu => "the CUDA backend is loaded, but there is no usable NVIDIA driver or GPU",
        })
    }
}

impl std::error::Error for NoGpu {}

/// The device for a model that runs anywhere, and a description of it.
pub fn choose(choice: Choice) -> Result<(Device, String), NoGpu> {
    match choice {
        Choice::Cpu => Ok((Device::Cpu, "cpu".to_owned())),
        Choice::Cuda => gpu(),
        Choice::Auto => gpu().or_else(|reason| Ok((Device::Cpu, format!("cpu, because {reason}")))),
    }
}

/// The same for a package, which runs only on the kind of device that it was compiled for.
pub fn choose_for_package(choice: Choice, compiled_for: &str) -> anyhow::Result<(Device, String)> {
    let fact = format!("the package is compiled for {compiled_for}");
    match (compiled_for, choice) {
        ("cpu", Choice::Auto | Choice::Cpu) => Ok((Device::Cpu, format!("cpu, because {fact}"))),
        ("cuda", Choice::Auto | Choice::Cuda) => gpu().context(fact),
        ("cpu" | "cuda", _) => bail!(
            "{fact} and runs nowhere else: leave out --device, or export and compile the model on the other device"
        ),
        _ => bail!("{fact}, and this example knows only cpu and cuda"),
    }
}

fn gpu() -> Result<(Device, String), NoGpu> {
    // `is_available` is false for both causes. Only `has_cudart` tells them apart.
    match () {
        () if !tch::utils::has_cudart() => Err(NoGpu::BackendNotLinked),
        () if !Cuda::is_available() => Err(NoGpu::NoDriverOrGpu),
        () => Ok((Device::Cuda(0), "cuda:0".to_owned())),
    }
}
