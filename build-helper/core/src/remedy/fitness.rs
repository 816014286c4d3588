//! Whether a build of libtorch suits a driver, a GPU and a compiler. The rules ask this about an
//! install, and the chooser about a published build, so that the two cannot disagree.

use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;
use torch_link_guard_model::fatbin::Kernel;

use crate::catalog;
use crate::catalog::{Build, NvidiaLayout};
use crate::checks::machine::detection::Driver;
use crate::checks::machine::messages::{DriverFault, GpuFault, UncheckedReason};
use crate::checks::toolchain::facts::{Answer, Levels};
use crate::checks::toolchain::messages::CompilerFault;
use crate::install::Kernels;

/// The facts about a CUDA build of libtorch that decide where it runs. A field is `None` if it is unknown.
pub struct CudaBuild<'a> {
    pub title: String,
    pub kernels: Option<Kernels>,
    pub cuda: Option<&'a Version>,
    /// The CUDA version, or only its major version if `cuda` is unknown.
    pub cuda_release: Option<Version>,
    /// The version of the loaded NVRTC, if it may differ from `cuda`.
    pub nvrtc: Option<&'a Version>,
    pub cudnn: Option<&'a Version>,
    /// `cudnn` is the release that PyTorch was built with.
    pub is_own_cudnn: bool,
    pub nvidia: &'static NvidiaLayout,
}

impl<'a> CudaBuild<'a> {
    /// Describes a published build. Returns `None` if the build has no CUDA.
    pub fn published(build: &'a Build, nvidia: &'static NvidiaLayout) -> Option<Self> {
        let has_kernels = !build.machine_code.is_empty();
        Some(Self {
            title: build.to_string(),
            kernels: has_kernels.then(|| Kernels::with_machine_code(&build.machine_code)),
            cuda: Some(build.cuda.as_ref()?),
            cuda_release: build.cuda.clone(),
            nvrtc: None,
            cudnn: build.cudnn.as_ref(),
            is_own_cudnn: true,
            nvidia,
        })
    }

    fn minimum_driver(&self) -> Option<Version> {
        self.nvidia.minimum_driver(self.cuda_release.as_ref()?)
    }

    pub(crate) fn driver_fault(&self, driver: &Version) -> Option<DriverFault> {
        let listed = self.minimum_driver();
        let too_old = self.cuda_release.clone().and_then(|cuda| {
            let minimum =
                (listed.clone()).or_else(|| self.nvidia.minimum_driver_for_unlisted(&cuda))?;
            driver.is_below(&minimum).then(|| DriverFault::TooOld {
                cuda,
                minimum,
                driver: driver.clone(),
            })
        });
        too_old.or_else(|| {
            listed
                .is_none()
                .then(|| DriverFault::Unchecked(driver.clone()))
        })
    }

    pub(crate) fn gpu_fault(&self, gpu: Capability, driver: Option<Driver>) -> Option<GpuFault> {
        let Some(kernels) = &self.kernels else {
            let driver_fault =
                driver.and_then(|driver| self.driver_fault_for_gpu(gpu, driver, false));
            return (self.nvrtc_fault(gpu).or(driver_fault))
                .or(Some(GpuFault::Unchecked(UncheckedReason::Kernels)));
        };
        let Some(kernel) = kernels.for_gpu(gpu, self.cuda) else {
            return Some(GpuFault::NoKernels {
                libtorch: self.title.clone(),
                kernels: kernels.names(),
            });
        };
        self.cudnn_fault(gpu)
            .or_else(|| self.nvrtc_fault(gpu))
            .or_else(|| self.driver_fault_for_gpu(gpu, driver?, kernel.is_ptx))
            .or_else(|| self.doubt(gpu, driver, kernel).map(GpuFault::Unchecked))
    }

    /// Finds a GPU, driver, CUDA or cuDNN that is newer than the catalog, and that neither the files nor the machine
    /// show to work.
    fn doubt(
        &self,
        gpu: Capability,
        driver: Option<Driver>,
        kernel: Kernel,
    ) -> Option<UncheckedReason> {
        let unconfirmed_driver = driver
            .filter(|driver| !driver.sees_gpu)
            .map(|driver| driver.version);
        // Code for this very GPU shows that the toolkit knows it.
        let is_confirmed = kernel.capability == gpu && unconfirmed_driver.is_none();
        if catalog::is_unlisted_gpu(gpu) && !is_confirmed {
            return Some(UncheckedReason::Gpu);
        }
        let needs_ptx = kernel.is_ptx && driver.is_some();
        let unlisted_driver =
            unconfirmed_driver.filter(|driver| catalog::is_unlisted_driver(driver));
        let unlisted_ptx = self
            .cuda
            .filter(|cuda| needs_ptx && catalog::is_unlisted_cuda(cuda));
        let unlisted_cudnn = self
            .cudnn
            .filter(|cudnn| !self.is_own_cudnn && catalog::is_unlisted_cudnn(cudnn));
        (unlisted_driver.cloned().map(UncheckedReason::Driver))
            .or(unlisted_ptx.cloned().map(UncheckedReason::Ptx))
            .or(unlisted_cudnn.cloned().map(UncheckedReason::Cudnn))
    }

    fn nvrtc_fault(&self, gpu: Capability) -> Option<GpuFault> {
        let nvrtc = self.nvrtc.or(self.cuda)?;
        Some(GpuFault::UnknownToNvrtc {
            minimum: catalog::later_nvrtc_for(gpu, nvrtc)?,
            nvrtc: nvrtc.clone(),
        })
    }

    fn cudnn_fault(&self, gpu: Capability) -> Option<GpuFault> {
        let cudnn = self.cudnn?.clone();
        let minimum = catalog::minimum_gpu_for_cudnn(&cudnn).filter(|&minimum| gpu < minimum)?;
        Some(GpuFault::DroppedByCudnn { cudnn, minimum })
    }

    /// Checks the driver against one GPU. A minimum that CUDA itself already requires is left to `driver_fault`.
    fn driver_fault_for_gpu(
        &self,
        gpu: Capability,
        Driver { version, sees_gpu }: Driver,
        needs_ptx: bool,
    ) -> Option<GpuFault> {
        let driver = version.clone();
        if let Some(last) = catalog::dropped_after_branch(gpu, &driver).filter(|_| !sees_gpu) {
            return Some(GpuFault::DroppedByDriver { driver, last });
        }
        let is_unmet = |minimum: &Version| {
            let for_cuda = self.minimum_driver();
            driver.is_below(minimum) && for_cuda.is_none_or(|known| known.major() < minimum.major())
        };
        let cuda = self.cuda.filter(|_| needs_ptx);
        let (for_ptx, for_gpu) = (
            cuda.and_then(catalog::driver_for_ptx).filter(is_unmet),
            catalog::first_driver_for(gpu).filter(|minimum| !sees_gpu && is_unmet(minimum)),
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

pub(crate) fn compiler_fault(answer: &Answer, demanded: Levels) -> Option<CompilerFault> {
    let shortfall = |offered: Option<u32>, needed: Option<u32>| {
        offered
            .zip(needed)
            .filter(|(offered, needed)| offered < needed)
    };
    let levels = match answer {
        Answer::Absent => return Some(CompilerFault::Absent),
        Answer::Failed(stderr) => return Some(CompilerFault::Fails(stderr.clone())),
        Answer::Offers(levels) => levels,
    };
    // Clang also defines the version macros of GCC 4, so it is tested first.
    let (family, release) = match levels.clang {
        Some(_) => ("Clang", shortfall(levels.clang, demanded.clang)),
        None => ("GCC", shortfall(levels.gcc, demanded.gcc)),
    };
    let language = shortfall(levels.language, demanded.language)
        .map(|(offered, needed)| CompilerFault::OldLanguage { offered, needed });
    release
        .map(|(offered, needed)| CompilerFault::OldRelease {
            family,
            offered,
            needed,
        })
        .or(language)
}
