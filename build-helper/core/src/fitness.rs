//! Whether a build of libtorch suits a driver, a GPU and a compiler. The rules ask this about an
//! install, and the chooser about a published build, so that the two cannot disagree.

use crate::catalog;
use crate::compiler::{Answer, Levels};
use crate::install::Kernels;
use crate::problem::compiler::CompilerFault;
use crate::problem::machine::{DriverFault, GpuFault};
use crate::version::{Capability, Version};

/// Each fact is None where it is not known.
pub struct CudaBuild<'a> {
    pub title: String,
    pub kernels: Option<&'a Kernels>,
    pub cuda: Option<&'a Version>,
    pub cudnn: Option<&'a Version>,
    /// The same as `cuda`, or else its major version alone.
    pub cuda_release: Option<Version>,
    pub minimum_driver: Option<Version>,
}

impl CudaBuild<'_> {
    pub fn driver_fault(&self, driver: &Version) -> Option<DriverFault> {
        let Some((cuda, minimum)) = self.cuda_release.clone().zip(self.minimum_driver.clone())
        else {
            return Some(DriverFault::Unchecked(driver.clone()));
        };
        driver.is_below(&minimum).then(|| DriverFault::TooOld {
            cuda,
            minimum,
            driver: driver.clone(),
        })
    }

    pub fn gpu_fault(&self, gpu: Capability, driver: Option<&Version>) -> Option<GpuFault> {
        let Some(kernels) = self.kernels else {
            let of_driver = driver.and_then(|driver| self.driver_serves(gpu, driver, false));
            return of_driver.or(Some(GpuFault::Unchecked));
        };
        match kernels.for_gpu(gpu, self.cuda) {
            None => Some(GpuFault::NoKernels {
                libtorch: self.title.clone(),
                kernels: kernels.names(),
            }),
            Some(kernel) => self
                .cudnn_serves(gpu)
                .or_else(|| self.driver_serves(gpu, driver?, kernel.is_ptx)),
        }
    }

    fn cudnn_serves(&self, gpu: Capability) -> Option<GpuFault> {
        let cudnn = self.cudnn?.clone();
        let minimum = catalog::minimum_gpu_for_cudnn(&cudnn).filter(|&minimum| gpu < minimum)?;
        Some(GpuFault::DroppedByCudnn { cudnn, minimum })
    }

    /// Only what goes beyond the driver that CUDA itself needs.
    fn driver_serves(
        &self,
        gpu: Capability,
        driver: &Version,
        needs_ptx: bool,
    ) -> Option<GpuFault> {
        let driver = driver.clone();
        if let Some(last) = catalog::last_driver_for(gpu).filter(|&last| driver.major() > last) {
            return Some(GpuFault::DroppedByDriver { driver, last });
        }
        let is_unmet = |minimum: &Version| {
            let of_cuda = self.minimum_driver.as_ref();
            driver.is_below(minimum) && of_cuda.is_none_or(|own| own.major() < minimum.major())
        };
        let cuda = self.cuda.filter(|_| needs_ptx);
        let (for_ptx, for_gpu) = (
            cuda.and_then(catalog::driver_for_ptx).filter(is_unmet),
            catalog::first_driver_for(gpu).filter(is_unmet),
        );
        match for_ptx.filter(|minimum| {
            for_gpu
                .as_ref()
                .is_none_or(|other| other.major() < minimum.major())
        }) {
            Some(minimum) => Some(GpuFault::PtxTooNew {
                driver,
                minimum,
                cuda: cuda?.clone(),
            }),
            None => Some(GpuFault::UnknownToDriver {
                driver,
                minimum: for_gpu?,
            }),
        }
    }
}

pub fn compiler_fault(answer: &Answer, demanded: Levels) -> Option<CompilerFault> {
    let short = |offered: Option<u32>, needed: Option<u32>| {
        offered
            .zip(needed)
            .filter(|(offered, needed)| offered < needed)
    };
    let levels = match answer {
        Answer::Absent => return Some(CompilerFault::Absent),
        Answer::Complaint(complaint) => return Some(CompilerFault::Complains(complaint.clone())),
        Answer::Offers(levels) => levels,
    };
    // Clang also poses as GCC 4.
    let (family, release) = match levels.clang {
        Some(_) => ("Clang", short(levels.clang, demanded.clang)),
        None => ("GCC", short(levels.gcc, demanded.gcc)),
    };
    let language = short(levels.language, demanded.language)
        .map(|(offered, needed)| CompilerFault::OldLanguage { offered, needed });
    release
        .map(|(offered, needed)| CompilerFault::OldRelease {
            family,
            offered,
            needed,
        })
        .or(language)
}
