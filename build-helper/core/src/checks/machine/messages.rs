//! Messages for a driver or GPU on which libtorch will not run.

use thiserror::Error;
use torch_link_guard_loader::process::FoundBy;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use super::detection::LibraryFault;
use crate::catalog;
use crate::remedy::fix::Fix;
use crate::remedy::replacement::{Replacement, replace};
use crate::report::code::Code;
use crate::report::evidence::Provenance;
use crate::report::problem::{Advice, Impact, Problem};

pub(crate) const RUN_ON_THAT_MACHINE: &str = "run the program on that machine";

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum DriverFault {
    #[error("CUDA {cuda} needs driver {minimum} or later, and the driver is {driver}")]
    TooOld {
        cuda: Version,
        minimum: Version,
        driver: Version,
    },
    #[error("driver {0} was not checked: the oldest driver for this CUDA version is not known")]
    Unchecked(Version),
}

#[derive(Debug, Error)]
#[error("{fault}")]
pub(crate) struct DriverIncompatible {
    pub fault: DriverFault,
    pub replacement: Option<Replacement>,
}

impl Problem for DriverIncompatible {
    fn advice(&self) -> Advice {
        match &self.fault {
            DriverFault::TooOld { minimum, .. } => newer_driver(minimum, &self.replacement),
            DriverFault::Unchecked(_) => Advice::risk(Code::MachineUnverified, RUN_ON_THAT_MACHINE),
        }
    }
}

/// Advises a newer driver. If another build of libtorch runs on the present driver, the fix suggests that first.
fn newer_driver(minimum: &Version, replacement: &Option<Replacement>) -> Advice {
    let install = format!("install driver {minimum} or later");
    let fix = match replacement.as_ref().filter(|own| own.driver.is_none()) {
        Some(replacement) => replacement.fix().or(install),
        None => install.into(),
    };
    Advice::fault(Code::DriverTooOld, fix)
}

#[derive(Debug, Error)]
#[error("{}", reason.about(*gpu))]
pub(crate) struct GpuIncompatible {
    pub gpu: Capability,
    pub reason: GpuFault,
    /// The GPU's product name, if the GPU is in this machine.
    pub name: Option<String>,
    /// Whether another visible GPU may work, which the program could pick instead.
    pub another_fits: bool,
    pub is_order_unknown: bool,
    pub replacement: Option<Replacement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuFault {
    NoKernels {
        libtorch: String,
        kernels: String,
    },
    DroppedByCudnn {
        cudnn: Version,
        minimum: Capability,
    },
    DroppedByDriver {
        driver: Version,
        last: u32,
    },
    UnknownToDriver {
        driver: Version,
        minimum: Version,
    },
    PtxTooNew {
        driver: Version,
        minimum: Version,
        cuda: Version,
    },
    UnknownToNvrtc {
        nvrtc: Version,
        minimum: Version,
    },
    Unchecked(UncheckedReason),
}

/// Why it is not known whether a build runs on a GPU.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum UncheckedReason {
    #[error("it is not known which GPUs this libtorch has kernels for")]
    Kernels,
    #[error(
        "the GPU is newer than the guard's tables, so it is not known which driver and CUDA it needs"
    )]
    Gpu,
    #[error("driver {0} is newer than the guard's tables, and may have dropped that GPU")]
    Driver(Version),
    #[error(
        "libtorch has only PTX for that GPU, and it is not known which driver compiles the PTX of CUDA {0}"
    )]
    Ptx(Version),
    #[error("cuDNN {0} is newer than the guard's tables, and may have dropped that GPU")]
    Cudnn(Version),
}

impl GpuFault {
    pub fn about(&self, gpu: Capability) -> String {
        match self {
            Self::NoKernels { libtorch, .. } => format!("{libtorch} has no kernels for {gpu}"),
            Self::DroppedByCudnn { cudnn, minimum } => {
                format!("cuDNN {cudnn} needs {minimum} or later, and the GPU is {gpu}")
            }
            Self::DroppedByDriver { driver, last } => {
                format!(
                    "driver {driver} has dropped {gpu}: the last driver branch that supports it is {last}"
                )
            }
            Self::UnknownToDriver { driver, minimum } => {
                format!("{gpu} needs driver {minimum} or later, and the driver is {driver}")
            }
            Self::PtxTooNew {
                driver,
                minimum,
                cuda,
            } => format!(
                "libtorch has only PTX for {gpu}. Compiling CUDA {cuda} PTX needs driver {minimum} or later, and the driver is {driver}"
            ),
            Self::UnknownToNvrtc { nvrtc, minimum } => format!(
                "the NVRTC of CUDA {nvrtc} cannot compile for {gpu}, so operators such as prod will fail; that GPU needs CUDA {minimum} or later"
            ),
            Self::Unchecked(doubt) => format!("{gpu} was not checked: {doubt}"),
        }
    }
}

impl Problem for GpuIncompatible {
    fn advice(&self) -> Advice {
        let replacement = self.replacement.as_ref();
        let advice = match &self.reason {
            GpuFault::NoKernels { kernels, .. } => {
                let purpose = format!(
                    "use a libtorch with kernels for {}; `torch-link-guard setup --dry-run`, with any --gpu and --driver that you gave here, says why no published one runs there",
                    self.gpu
                );
                Advice::fault(Code::GpuArchUnsupported, replace(purpose, replacement))
                    .with("kernels", kernels)
            }
            GpuFault::DroppedByCudnn { .. } => {
                let last = catalog::last_cudnn_for_gpu(self.gpu);
                let purpose =
                    format!("use cuDNN {last} or older, with a libtorch built against it");
                Advice::fault(Code::GpuArchUnsupported, replace(purpose, replacement))
            }
            GpuFault::DroppedByDriver { last, .. } => Advice::fault(
                Code::GpuArchUnsupported,
                format!(
                    "use a driver of branch {last}, with no later forward-compatibility package"
                ),
            ),
            GpuFault::UnknownToDriver { minimum, .. } => newer_driver(minimum, &None),
            GpuFault::PtxTooNew { minimum, .. } => newer_driver(minimum, &self.replacement),
            GpuFault::UnknownToNvrtc { minimum, .. } => {
                let purpose = format!("use a libtorch that is built for CUDA {minimum} or later");
                Advice::fault(Code::GpuArchUnsupported, replace(purpose, replacement))
            }
            GpuFault::Unchecked(_) => Advice::risk(Code::MachineUnverified, RUN_ON_THAT_MACHINE),
        };
        let note = "CUDA_VISIBLE_DEVICES may select it: without CUDA_DEVICE_ORDER=PCI_BUS_ID, CUDA counts from the fastest GPU";
        advice
            .lowered_if(self.another_fits, Impact::Risk)
            .with_any("GPU", self.name.as_ref())
            .with_any("note", self.is_order_unknown.then_some(note))
    }
}

/// The loaded libcuda and the kernel module are from different driver releases.
#[derive(Debug, Error)]
#[error("the loaded libcuda is from driver {release}, and the kernel module from {module}; {}", match fault {
    LibraryFault::Older => "CUDA will fail with error 803".to_owned(),
    LibraryFault::Newer { gpu, is_certain: true } => format!("{gpu} has no forward compatibility, so CUDA will fail with error 804"),
    LibraryFault::Newer { gpu, .. } => format!("CUDA will fail with error 804 unless {gpu} has forward compatibility"),
})]
pub(crate) struct DriverLibraryIncompatible {
    pub library: Provenance,
    pub release: Version,
    pub module: Version,
    pub fault: LibraryFault,
}

impl Problem for DriverLibraryIncompatible {
    fn advice(&self) -> Advice {
        let fix = match self.library.found_by {
            FoundBy::Cache | FoundBy::SystemFolder => format!("remove the package of that libcuda, such as cuda-compat, and run ldconfig; or reinstall driver {}", self.module).into(),
            _ => self.library.removal(),
        };
        Advice::fault(Code::DriverTooOld, fix)
            .lowered_if(!self.fault.is_certain(), Impact::Risk)
            .with("loaded", &self.library)
    }
}

#[derive(Debug, Error)]
#[error(
    "the driver's libraries and its kernel module are from different releases, so CUDA will not start"
)]
pub struct StaleKernelModule {
    pub stderr: String,
}

impl Problem for StaleKernelModule {
    fn advice(&self) -> Advice {
        let fix = "reboot, which loads the module of the updated driver; in a container, remove the image's own driver libraries";
        Advice::fault(Code::DriverRestartNeeded, fix).with("nvidia-smi", &self.stderr)
    }
}

/// A fact that `nvidia-smi` does not report, such as the driver's version on a Jetson.
#[derive(Debug, Error)]
pub(crate) enum Unreported {
    #[error("the driver was not checked: nvidia-smi does not state its version")]
    Driver,
    #[error("{0} was not checked: nvidia-smi does not state its compute capability")]
    Capability(String),
}

impl Problem for Unreported {
    fn advice(&self) -> Advice {
        let fix = "run the program here, or describe this machine with --gpu and --driver";
        Advice::risk(Code::MachineUnverified, fix)
    }
}

#[derive(Debug, Error)]
#[error("CUDA_VISIBLE_DEVICES is {0:?}, which hides every GPU")]
pub(crate) struct GpusHidden(pub String);

impl Problem for GpusHidden {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::GpuHidden,
            Fix::unset("CUDA_VISIBLE_DEVICES").or("set it to 0"),
        )
    }
}

#[derive(Debug, Error)]
#[error("no working NVIDIA driver is on this machine; building does not need one")]
pub(crate) struct NoDriver {
    pub in_container: bool,
    /// The error that `nvidia-smi` printed.
    pub stderr: Option<String>,
    /// Whether there may be a driver after all. A Jetson has the driver library, but no tool that reports its version.
    pub may_be_present: bool,
}

impl Problem for NoDriver {
    fn advice(&self) -> Advice {
        let here = match self.in_container {
            true => "this is a container: start it with GPU access (docker run --gpus all)",
            false => "install the NVIDIA driver",
        };
        let fix = format!(
            "{here},\nor name the machine that will run the program with --gpu and --driver"
        );
        Advice::risk(Code::DriverMissing, fix)
            .lowered_if(self.may_be_present, Impact::Remark)
            .with_any("nvidia-smi", self.stderr.as_ref())
    }
}
