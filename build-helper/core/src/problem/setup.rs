//! What `setup` cannot decide or do for the user.

use std::path::PathBuf;

use thiserror::Error;

use super::fix::Fix;
use super::{Advice, Problem};
use crate::code::Code;
use crate::script::Script;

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
