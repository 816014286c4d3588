//! What is known of the machine that a build is chosen for.

use torch_link_guard_loader::platform::{Target, Toolchain};
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::catalog;
use crate::catalog::{OsExt, WheelPlatform};
use crate::checks::toolchain::facts::Compiler;

/// What is None or empty rules out no build.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub target: Target,
    pub gpus: Vec<Capability>,
    pub driver: Option<Version>,
    /// `nvidia-smi` lists the GPUs under this very driver.
    pub driver_lists_gpus: bool,
    /// The user has named them, so every GPU must be served.
    pub are_named: bool,
    /// The project's table names them, where `setup` finds them by itself.
    pub are_recorded: bool,
    /// The release of its glibc or macOS.
    pub baseline: Option<Version>,
    /// As it answers with the newest C++ standard that it takes.
    pub compiler: Option<Compiler>,
}

impl Conditions {
    pub fn any(target: Target) -> Self {
        Self {
            target,
            gpus: Vec::new(),
            driver: None,
            driver_lists_gpus: false,
            are_named: false,
            are_recorded: false,
            baseline: None,
            compiler: None,
        }
    }

    /// A program can pick among this machine's GPUs. Where no build serves them all, this keeps
    /// the newest one that can be served.
    pub fn narrowed(&self, is_served: impl Fn(&Self) -> bool) -> Self {
        let mut newest_first = self.gpus.clone();
        newest_first.sort_by(|one, other| other.cmp(one));
        let with_only = |gpu: Capability| Self {
            gpus: vec![gpu],
            ..self.clone()
        };
        match self.are_named || self.gpus.len() < 2 || is_served(self) {
            true => None,
            false => newest_first.into_iter().map(with_only).find(is_served),
        }
        .unwrap_or_else(|| self.clone())
    }

    /// The kind of wheel that runs there. None where PyTorch publishes none.
    pub fn wheel_platform(&self) -> Option<WheelPlatform> {
        let Target {
            platform,
            toolchain,
        } = self.target;
        let mut known = platform.os.torch().wheel_platforms.iter();
        let found = known.find(|(cpu, _)| *cpu == platform.cpu && toolchain == Toolchain::Usual);
        found.map(|&(_, wheel_platform)| wheel_platform)
    }

    /// The oldest driver that runs this CUDA on these GPUs.
    pub fn driver_for(&self, cuda: &Version) -> Option<Version> {
        let nvidia = self.target.platform.os.torch().nvidia;
        let of_cuda = nvidia
            .minimum_driver(cuda)
            .or_else(|| nvidia.least_driver_for_later(cuda));
        let of_gpus = self.gpus.iter().copied().map(catalog::first_driver_for);
        of_gpus
            .chain([of_cuda])
            .flatten()
            .max_by_key(Version::numbers)
    }

    /// What `setup` takes to choose for the same machine.
    pub fn flags(&self) -> Vec<String> {
        let gpus = self.gpus.iter().map(|gpu| ("--gpu", gpu.to_string()));
        let driver = self.driver.iter().map(|own| ("--driver", own.to_string()));
        let named = gpus
            .chain(driver)
            .filter(|_| self.are_named && !self.are_recorded);
        named
            .flat_map(|(flag, value)| [flag.to_owned(), value])
            .collect()
    }
}
