//! What `setup` cannot decide or do for the user.

use std::path::PathBuf;

use thiserror::Error;

use super::fix::Fix;
use super::{Advice, Problem};
use crate::code::Code;
use crate::script::Script;
use crate::text::listed;
use crate::version::{Capability, Version};

#[derive(Debug, Error)]
#[error("no NVIDIA GPU is found here and none is named, so the newest CUDA build is taken")]
pub struct NoGpuToChooseFor {
    /// What `nvidia-smi` said.
    pub complaint: Option<String>,
}

impl Problem for NoGpuToChooseFor {
    fn advice(&self) -> Advice {
        let fix = "name the machine that will run the program with --gpu and --driver,\n\
                   or take the small build without CUDA with --backend cpu";
        Advice::warning(Code::DriverMissing, fix).with_any("nvidia-smi", self.complaint.as_ref())
    }
}

#[derive(Debug, Error)]
pub enum HalfKnown {
    #[error("the driver is not known, so the choice ignores it{}", .0.as_ref().map(|own| format!(", and needs {own} or later")).unwrap_or_default())]
    Driver(Option<Version>),
    #[error("the GPU is not known, so the choice may have no kernels for it")]
    Gpu,
}

impl Problem for HalfKnown {
    fn advice(&self) -> Advice {
        let fix =
            "give both --gpu and --driver; with either one, this machine's own are not looked at";
        Advice::warning(Code::MachineUnverified, fix)
    }
}

#[derive(Debug, Error)]
#[error("no build serves all of this machine's GPUs, and the choice is not made for {}", listed(.0, 8))]
pub struct GpusLeftOut(pub Vec<Capability>);

impl Problem for GpusLeftOut {
    fn advice(&self) -> Advice {
        let fix = "keep the program off those with CUDA_VISIBLE_DEVICES, or choose for one of them with --gpu and --driver";
        Advice::warning(Code::GpuArchUnsupported, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} passes --copy-dt-needed-entries, which lld refuses, and lld is Rust's linker on x86-64 Linux since 1.90", .0.display())]
pub struct OldWorkaround(pub PathBuf);

impl Problem for OldWorkaround {
    fn advice(&self) -> Advice {
        Advice::warning(
            Code::InvalidSetting,
            "remove its link arguments for libtorch: the guard does their work",
        )
    }
}

#[derive(Debug, Error)]
#[error("{} would make the build use another libtorch than the one set up", .0.join(" and "))]
pub struct LinkOverridden(pub Vec<&'static str>);

impl Problem for LinkOverridden {
    fn advice(&self) -> Advice {
        let commands = self.0.iter().map(|name| Script::HOST.unset(name));
        let purpose = "unset it here, and in any file that your shell reads at its start";
        Advice::error(Code::LibtorchConflict, Fix::run(purpose, commands))
    }
}

#[derive(Debug, Error)]
#[error("{} is left as it is: {reason}", path.display())]
pub struct EditByHand {
    pub path: PathBuf,
    pub reason: String,
    pub instruction: String,
    /// The code that `doctor` gives until the edit is made.
    pub code: Code,
}

impl Problem for EditByHand {
    fn advice(&self) -> Advice {
        match self.code {
            Code::LibtorchNotFound => Advice::error(self.code, &*self.instruction),
            _ => Advice::warning(self.code, &*self.instruction),
        }
    }
}
