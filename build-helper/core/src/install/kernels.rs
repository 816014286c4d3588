//! The GPU architectures that a libtorch has code for.

use std::path::Path;

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::fatbin::{Kernel, Reach};
use torch_link_guard_model::{Capability, fatbin};

use super::libtorch::Libtorch;
use crate::catalog::{self, Backend};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernels(pub Vec<Kernel>);

impl Kernels {
    pub const HEADER: &str = "include/ATen/cuda/CUDAConfig.h";

    pub fn of(libtorch: &Libtorch) -> Option<Self> {
        libtorch
            .backend
            .filter(|&backend| backend == Backend::Cuda)?;
        Self::in_headers(&libtorch.root).or_else(|| from_fatbin(libtorch).map(Self))
    }

    /// Reads the architectures from the headers of the install at `root`.
    pub fn in_headers(root: &Path) -> Option<Self> {
        from_nvcc_flags(&files::read_text(&root.join(Self::HEADER))?).map(Self)
    }

    /// Returns the architectures whose machine code runs on their whole family, as numbers: 86 for `sm_86`.
    pub fn general_machine_code(&self) -> Vec<u32> {
        let general = self
            .0
            .iter()
            .filter(|kernel| !kernel.is_ptx && kernel.reach != Reach::Exact);
        general
            .map(|kernel| kernel.capability.major * 10 + kernel.capability.minor)
            .collect()
    }

    pub(crate) fn with_machine_code(numbers: &[u32]) -> Self {
        let kernel = |&number: &u32| Kernel {
            is_ptx: false,
            capability: Capability::from_sm(number),
            reach: Reach::General,
        };
        Self(numbers.iter().map(kernel).collect())
    }

    /// Returns the best code that runs on a GPU: machine code, or else PTX.
    pub fn for_gpu(&self, gpu: Capability, cuda: Option<&Version>) -> Option<Kernel> {
        let gpu = catalog::current_name(gpu);
        let runs_on_gpu = |kernel: &Kernel| {
            let capability = catalog::current_name(kernel.capability);
            Kernel {
                capability,
                ..*kernel
            }
            .runs_on(gpu)
                && (kernel.is_ptx || catalog::shares_machine_code(capability, gpu, cuda))
        };
        self.0.iter().copied().filter(runs_on_gpu).min()
    }

    /// Returns the names of the architectures with machine code, such as `sm_86`.
    pub fn machine_code(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|kernel| !kernel.is_ptx)
            .map(Kernel::to_string)
            .collect()
    }

    /// Returns the names of the architectures with PTX, such as `compute_120`.
    pub fn ptx(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|kernel| kernel.is_ptx)
            .map(Kernel::to_string)
            .collect()
    }

    pub fn names(&self) -> String {
        [self.machine_code(), self.ptx()].concat().join(" ")
    }
}

fn from_nvcc_flags(text: &str) -> Option<Vec<Kernel>> {
    let flags = text
        .lines()
        .find(|line| line.contains("define NVCC_FLAGS_EXTRA"))?;
    let values = flags
        .split("code=")
        .skip(1)
        .filter_map(|rest| rest.split([';', ' ']).next());
    let words =
        values.flat_map(|value| value.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let kernel = |word: &str| {
        let reach = match word.chars().last()? {
            'a' => Reach::Exact,
            'f' => Reach::Family,
            _ => Reach::General,
        };
        Some(Kernel {
            is_ptx: word.starts_with("compute"),
            capability: word.parse().ok()?,
            reach,
        })
    };
    Kernel::sorted(words.filter_map(kernel).collect())
}

/// Reads the architectures from the fat binaries in the CUDA libraries. It returns the set that most containers have,
/// because a few source files are compiled for other architectures, and a model needs the rest.
fn from_fatbin(libtorch: &Libtorch) -> Option<Vec<Kernel>> {
    let mut containers = Vec::new();
    for path in libtorch.libraries.backend_libraries(Backend::Cuda) {
        let binary = Binary::open(path).ok()?;
        if let Some(range) = binary.section(fatbin::SECTION) {
            containers.extend(fatbin::containers(binary.file(), range).ok()?);
        }
    }
    containers.sort();
    containers
        .chunk_by(|a, b| a == b)
        .max_by_key(|run| run.len())
        .map(|run| run[0].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvcc_flags_give_the_kernels_and_the_gpus_that_they_serve() {
        let header = r#"#define NVCC_FLAGS_EXTRA "arch=compute_80,code=sm_80;code=sm_90a;code=[sm_100,compute_100]""#;
        let kernels = Kernels(from_nvcc_flags(header).unwrap());
        assert_eq!(kernels.names(), "sm_80 sm_90a sm_100 compute_100");
        let served = [75, 80, 89, 90, 91, 120]
            .map(|gpu| kernels.for_gpu(Capability::from_sm(gpu), None).is_some());
        assert_eq!(served, [false, true, true, true, false, true]);
        assert_eq!(from_nvcc_flags("#define NVCC_FLAGS_EXTRA \"\""), None);
    }
}
