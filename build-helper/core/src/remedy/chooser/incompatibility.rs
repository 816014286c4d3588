//! Why no published build of a release runs on a machine.

use std::cmp::Reverse;
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::{Os, Platform, Target};
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::checks::machine::messages::{DriverFault, GpuFault, RUN_ON_THAT_MACHINE};
use crate::checks::toolchain::messages::{CompilerFault, how_to_get_compiler};
use crate::remedy::fix::Fix;
use crate::remedy::replacement::{Replacement, tch_name};
use crate::report::code::Code;
use crate::report::problem::{Advice, Problem};

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum Incompatibility {
    #[error("PyTorch publishes no libtorch for {}", .0.triple().unwrap_or(.0.platform.to_string()))]
    Target(Target),
    #[error("no {}build of libtorch {libtorch} is known for {platform}", if *.with_cuda { "CUDA " } else { "" })]
    Unpublished {
        libtorch: Version,
        with_cuda: bool,
        platform: Platform,
    },
    #[error("the package index has no PyTorch {0}")]
    Unreleased(Version),
    #[error("{}", .1.about(*.0))]
    Gpu(Capability, GpuFault),
    #[error(transparent)]
    Driver(DriverFault),
    #[error("libtorch needs {} {needed} or later, and this is {present}", os.conventions().baseline)]
    System {
        os: Os,
        present: Version,
        needed: Version,
    },
    #[error("{} {fault}", program.display())]
    Compiler {
        program: PathBuf,
        variable: Option<String>,
        fault: CompilerFault,
        /// The C++ standard that is required, such as 17.
        standard: u32,
    },
}

impl Incompatibility {
    /// Whether this finding says only that something could not be checked.
    pub(crate) fn is_doubt(&self) -> bool {
        matches!(
            self,
            Self::Gpu(_, GpuFault::Unchecked(_)) | Self::Driver(DriverFault::Unchecked(_))
        )
    }

    /// Ranks how close the build is to running; higher is closer. The kind of fault counts first, and then how low
    /// the required version is.
    pub fn closeness(&self) -> (u8, Reverse<[u32; 3]>) {
        let (stage, needed) = match self {
            Self::Target(_) | Self::Unreleased(_) | Self::Unpublished { .. } => (0, [0; 3]),
            Self::Gpu(_, GpuFault::NoKernels { .. }) => (1, [0; 3]),
            Self::Gpu(_, GpuFault::DroppedByCudnn { .. } | GpuFault::UnknownToNvrtc { .. }) => {
                (2, [0; 3])
            }
            Self::Gpu(_, GpuFault::UnknownToDriver { minimum, .. })
            | Self::Driver(DriverFault::TooOld { minimum, .. }) => (4, minimum.numbers()),
            Self::Gpu(..) | Self::Driver(_) => (3, [0; 3]),
            Self::System { needed, .. } => (5, needed.numbers()),
            Self::Compiler { standard, .. } => (6, [*standard; 3]),
        };
        (stage, Reverse(needed))
    }

    /// Returns the code that `doctor` would report, and the change that would let this release run.
    fn remedy(&self) -> (Code, String) {
        const FROM_SOURCE: &str =
            "build libtorch from source, name it in LIBTORCH, and run this again";
        let for_gpu =
            format!("{FROM_SOURCE},\nor do without the GPU: torch-link-guard setup --backend cpu");
        match self {
            Self::Target(_) => (Code::WrongPlatform, FROM_SOURCE.to_owned()),
            Self::Unpublished {
                with_cuda: true, ..
            } => (Code::LibtorchNotFound, for_gpu),
            Self::Unreleased(_) | Self::Unpublished { .. } => {
                (Code::LibtorchNotFound, FROM_SOURCE.to_owned())
            }
            Self::Gpu(_, GpuFault::DroppedByDriver { last, .. }) => (
                Code::GpuArchUnsupported,
                format!("use a driver of branch {last}"),
            ),
            Self::Gpu(_, GpuFault::UnknownToDriver { minimum, .. })
            | Self::Driver(DriverFault::TooOld { minimum, .. }) => (
                Code::DriverTooOld,
                format!("install driver {minimum} or later"),
            ),
            Self::Gpu(..) | Self::Driver(_) => (Code::GpuArchUnsupported, for_gpu),
            Self::System { os, needed, .. } => (
                match os {
                    Os::Linux => Code::SymbolVersionMissing,
                    _ => Code::WrongPlatform,
                },
                format!(
                    "use a system with {} {needed} or later",
                    os.conventions().baseline
                ),
            ),
            Self::Compiler {
                standard, variable, ..
            } => (
                Code::CompilerUnsuitable,
                how_to_get_compiler(*standard, variable.as_deref()),
            ),
        }
    }
}

#[derive(Debug, Error)]
#[error(transparent)]
pub struct MachineUnverified(pub Incompatibility);

impl Problem for MachineUnverified {
    fn advice(&self) -> Advice {
        Advice::risk(Code::MachineUnverified, RUN_ON_THAT_MACHINE)
    }
}

#[derive(Debug, Error)]
#[error("{}: {incompatibility}", match tch {
    Some(tch) if *is_pinned => format!("the project's {} cannot run on the machine", tch_name(tch)),
    Some(tch) => format!("this libtorch for {} cannot run on the machine", tch_name(tch)),
    None => "no release of tch runs on the machine".to_owned(),
})]
pub struct NothingFits {
    /// The tch that cannot run, or `None` if every release was tried.
    pub tch: Option<Version>,
    /// The project already depends on that tch.
    pub is_pinned: bool,
    /// The crates that bring in that tch, if the project does not depend on it directly.
    pub pinned_by: Vec<String>,
    /// The build script of a patched or forked torch-sys, which names the libtorch.
    pub stated_in: Option<PathBuf>,
    pub incompatibility: Incompatibility,
    pub replacement: Option<Replacement>,
}

impl Problem for NothingFits {
    fn advice(&self) -> Advice {
        let (code, remedy) = self.incompatibility.remedy();
        let fix = match &self.replacement {
            Some(replacement) if replacement.changes_tch && self.is_pinned => {
                replacement.fix().or(remedy)
            }
            Some(replacement) if replacement.driver.is_none() => replacement.by_name().or(remedy),
            _ => Fix::from(remedy),
        };
        let pinned_by = (!self.pinned_by.is_empty()).then(|| {
            format!(
                "{}, which has to be changed together with tch",
                self.pinned_by.join(", ")
            )
        });
        Advice::fault(code, fix)
            .with_any(
                "read from",
                self.stated_in.as_ref().map(|path| path.display()),
            )
            .with_any("pinned by", pinned_by)
    }
}
