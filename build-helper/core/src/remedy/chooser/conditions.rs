//! What is known of the machine that a build is chosen for.

use torch_link_guard_loader::platform::{Target, Toolchain};
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::catalog;
use crate::catalog::{OsExt, WheelPlatform};
use crate::checks::toolchain::facts::Compiler;

/// The machine that a build must run on. A field that is `None` or empty rules out no build.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub target: Target,
    pub gpus: Vec<Capability>,
    pub driver: Option<Version>,
    /// `nvidia-smi` lists the GPUs under this very driver.
    pub driver_sees_gpus: bool,
    /// The user named the GPUs or the driver, so the build must support every GPU.
    pub are_named: bool,
    /// The GPUs and the driver come from the project's table, so `setup` needs no flags for them.
    pub is_machine_recorded: bool,
    /// The machine's release of glibc or macOS.
    pub baseline: Option<Version>,
    /// The compiler, probed with the newest C++ standard that it accepts.
    pub compiler: Option<Compiler>,
}

impl Conditions {
    pub fn any(target: Target) -> Self {
        Self {
            target,
            gpus: Vec::new(),
            driver: None,
            driver_sees_gpus: false,
            are_named: false,
            is_machine_recorded: false,
            baseline: None,
            compiler: None,
        }
    }

    /// Keeps only the newest supported GPU if no build supports them all, since a program can choose among the
    /// machine's GPUs. GPUs that the user named are never dropped.
    pub fn narrowed(&self, is_supported: impl Fn(&Self) -> bool) -> Self {
        let mut newest_first = self.gpus.clone();
        newest_first.sort_by(|one, other| other.cmp(one));
        let with_only = |gpu: Capability| Self {
            gpus: vec![gpu],
            ..self.clone()
        };
        match self.are_named || self.gpus.len() < 2 || is_supported(self) {
            true => None,
            false => newest_first.into_iter().map(with_only).find(is_supported),
        }
        .unwrap_or_else(|| self.clone())
    }

    /// Returns the wheel platform of the target, if PyTorch publishes wheels for it.
    pub fn wheel_platform(&self) -> Option<WheelPlatform> {
        let Target {
            platform,
            toolchain,
        } = self.target;
        let mut known = platform.os.torch().wheel_platforms.iter();
        let found = known.find(|(cpu, _)| *cpu == platform.cpu && toolchain == Toolchain::Usual);
        found.map(|&(_, wheel_platform)| wheel_platform)
    }

    /// Returns the oldest driver that runs this CUDA on these GPUs.
    pub fn driver_for(&self, cuda: &Version) -> Option<Version> {
        let nvidia = self.target.platform.os.torch().nvidia;
        let for_cuda = nvidia
            .minimum_driver(cuda)
            .or_else(|| nvidia.minimum_driver_for_unlisted(cuda));
        let for_gpus = self.gpus.iter().copied().map(catalog::first_driver_for);
        for_gpus
            .chain([for_cuda])
            .flatten()
            .max_by_key(Version::numbers)
    }

    /// Returns the flags that make `setup` choose for the same machine.
    pub fn flags(&self) -> Vec<String> {
        let gpus = self.gpus.iter().map(|gpu| ("--gpu", gpu.to_string()));
        let driver = self
            .driver
            .iter()
            .map(|driver| ("--driver", driver.to_string()));
        let named = gpus
            .chain(driver)
            .filter(|_| self.are_named && !self.is_machine_recorded);
        named
            .flat_map(|(flag, value)| [flag.to_owned(), value])
            .collect()
    }
}
