//! Will this libtorch run on a given driver and GPU?

use crate::catalog;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::install::driver::Machine;
use crate::install::{Kernels, Libtorch};
use crate::version::{Capability, Version};

/// The CUDA side of an install.
pub struct Stack<'a> {
    pub libtorch: &'a Libtorch,
    pub kernels: Option<&'a Kernels>,
    pub cuda: Option<&'a Version>,
    pub cudnn: Option<&'a Version>,
}

impl Stack<'_> {
    pub fn minimum_driver(&self) -> Option<Version> {
        catalog::minimum_driver(self.cuda?, self.libtorch.os)
    }

    pub fn judge_driver(&self, driver: &Version) -> Option<Diagnostic> {
        let (Some(cuda), Some(minimum)) = (self.cuda, self.minimum_driver()) else {
            return Some(unknown(format!(
                "driver {driver} was not checked: the oldest driver for this CUDA version is not known"
            )));
        };
        driver.is_below(&minimum).then(|| {
            let message = format!("CUDA {cuda} needs driver {minimum} or later, and the driver is {driver}");
            let fix = format!(
                "install driver {minimum} or later, or use a libtorch built for an older CUDA than {}",
                cuda.major()
            );
            Diagnostic::error(Code::DriverTooOld, message, fix)
        })
    }

    pub fn judge_gpu(&self, gpu: Capability) -> Option<Diagnostic> {
        let Some(kernels) = self.kernels else {
            return Some(unknown(format!(
                "{gpu} was not checked: this libtorch does not tell which GPUs it has kernels for"
            )));
        };
        if !kernels.run_on(gpu) {
            let fix = format!(
                "use a libtorch with kernels for {gpu}: builds for an older CUDA keep older GPUs, and newer builds add newer ones"
            );
            let found = Diagnostic::error(
                Code::GpuArchUnsupported,
                format!("{} has no kernels for {gpu}", self.libtorch.title()),
                fix,
            );
            return Some(found.with("kernels", kernels.names()));
        }
        let cudnn = self.cudnn?;
        let minimum = catalog::minimum_gpu_for_cudnn(cudnn).filter(|&minimum| gpu < minimum)?;
        let message = format!("cuDNN {cudnn} needs {minimum} or later, and the GPU is {gpu}");
        let last = if gpu >= Capability::from_sm(50) {
            "9.10"
        } else {
            "8"
        };
        Some(Diagnostic::error(
            Code::GpuArchUnsupported,
            message,
            format!("use cuDNN {last} or older, with a libtorch built against it"),
        ))
    }

    /// A program can pick its GPU, so one that fits makes the others a warning.
    pub fn judge_local_gpus(&self, machine: &Machine) -> Vec<Diagnostic> {
        let visible: Vec<_> = machine.gpus.iter().filter(|gpu| gpu.is_visible).collect();
        if let Some(list) = machine
            .visible_devices
            .as_ref()
            .filter(|_| visible.is_empty() && !machine.gpus.is_empty())
        {
            let message = format!("CUDA_VISIBLE_DEVICES is {list:?}, which hides every GPU");
            return vec![Diagnostic::warning(
                Code::GpuHidden,
                message,
                "unset CUDA_VISIBLE_DEVICES, or set it to 0",
            )];
        }
        let unfit: Vec<Diagnostic> = visible
            .iter()
            .filter_map(|gpu| Some(self.judge_gpu(gpu.capability?)?.with("GPU", &gpu.name)))
            .collect();
        let limit = if unfit.len() < visible.len() {
            Severity::Warning
        } else {
            Severity::Error
        };
        unfit
            .into_iter()
            .map(|found| found.at_most(limit))
            .collect()
    }
}

fn unknown(message: String) -> Diagnostic {
    Diagnostic::warning(
        Code::VerificationUnavailable,
        message,
        "run the program on that machine",
    )
}

pub fn driver_missing(machine: &Machine) -> Diagnostic {
    let fix = if machine.in_container {
        "this is a container: start it with GPU access (docker run --gpus all)"
    } else {
        "install the NVIDIA driver"
    };
    let fix =
        format!("{fix},\nor name the machine that will run the program with --gpu and --driver");
    let found = Diagnostic::warning(
        Code::DriverMissing,
        "no working NVIDIA driver is on this machine; building needs none",
        fix,
    );
    machine.complaint.iter().fold(found, |found, complaint| {
        found.with("nvidia-smi", complaint)
    })
}
