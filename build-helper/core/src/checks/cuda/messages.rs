//! Messages for a process that loads the wrong copies of NVIDIA's libraries.

use thiserror::Error;
use torch_link_guard_loader::version::Version;

use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, reinstall_or};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::Provenance;
use crate::report::problem::{Advice, Impact, Problem};

#[derive(Debug, Error)]
#[error("the CUDA toolkit's stub is loaded in place of the driver, so no GPU will be found")]
pub(crate) struct StubDriver {
    pub stub: Provenance,
    /// Whether only the build machine's setup selects the stub, so that the binary will not load it elsewhere.
    pub is_local_to_build_machine: bool,
}

impl Problem for StubDriver {
    fn advice(&self) -> Advice {
        let fix = if self.stub.found_by.is_environment() {
            self.stub.removal()
        } else if self.stub.folder().ends_with("stubs") {
            format!(
                "keep {} out of every rpath and ld.so.conf",
                self.stub.folder().display()
            )
            .into()
        } else {
            let path = &self.stub.path;
            Fix::run(
                "rename the stub; the real library comes with the NVIDIA driver",
                [Script::HOST.rename(path, &path.with_file_name("libcuda-stub"))],
            )
        };
        Advice::fault(Code::DriverStub, fix)
            .lowered_if(self.is_local_to_build_machine, Impact::Risk)
            .with("loaded", &self.stub)
    }
}

/// A loaded library that is from the wrong release.
#[derive(Debug)]
pub(crate) struct WrongRelease {
    pub library: Provenance,
    pub reinstall: Option<Reinstall>,
}

impl WrongRelease {
    fn advice(&self, code: Code, otherwise: String) -> Advice {
        let fix = match self.library.found_by.is_environment() {
            true => self.library.removal(),
            false => reinstall_or(&self.reinstall, otherwise),
        };
        Advice::fault(code, fix).following(Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error("cuDNN's parts come from two releases, {} and {}", first.1, second.1)]
pub(crate) struct CudnnMixed {
    pub first: (Provenance, Version),
    pub second: (Provenance, Version),
    pub to_replace: WrongRelease,
}

impl Problem for CudnnMixed {
    fn advice(&self) -> Advice {
        let install = "install one complete cuDNN release, and remove the files of the other";
        let advice = self
            .to_replace
            .advice(Code::CudnnVersionMismatch, install.to_owned());
        advice
            .with("loaded", &self.first.0)
            .with("and", &self.second.0)
    }
}

#[derive(Debug, Error)]
#[error("cuDNN {loaded} is loaded, but libtorch was built against {wanted}")]
pub(crate) struct CudnnUnsuitable {
    pub cudnn: WrongRelease,
    pub loaded: Version,
    pub wanted: Version,
}

impl Problem for CudnnUnsuitable {
    fn advice(&self) -> Advice {
        let (wanted, major) = (&self.wanted, self.wanted.major());
        let install = format!(
            "install cuDNN {wanted} or a later {major}.x, and build with CUDNN_HOME set to it"
        );
        self.cudnn
            .advice(Code::CudnnVersionMismatch, install)
            .with("loaded", &self.cudnn.library)
    }
}

/// The CUDA runtime is older than libtorch's. Within one major version, that works unless a newer feature is used.
#[derive(Debug, Error)]
#[error("the CUDA {loaded} runtime is loaded, but libtorch was built against {wanted}")]
pub(crate) struct RuntimeOlder {
    pub runtime: WrongRelease,
    pub loaded: Version,
    pub wanted: Version,
}

impl Problem for RuntimeOlder {
    fn advice(&self) -> Advice {
        let install = format!(
            "install CUDA {} or later, and build with CUDA_HOME set to it",
            self.wanted
        );
        let advice = self.runtime.advice(Code::CudaVersionMismatch, install);
        Advice {
            impact: Impact::Risk,
            ..advice
        }
        .with("loaded", &self.runtime.library)
    }
}

#[derive(Debug, Error)]
#[error("{} may open {name}, which was not found. This release is newer than the guard's tables, so it is not known whether the file is needed", opener.name())]
pub(crate) struct UnlistedPartMissing {
    pub name: String,
    pub opener: Provenance,
    pub reinstall: Option<Reinstall>,
}

impl Problem for UnlistedPartMissing {
    fn advice(&self) -> Advice {
        let fix = reinstall_or(&self.reinstall, "install that release again")
            .or("allow companion-missing, if a complete install lacks the file too");
        Advice::risk(Code::CompanionMissing, fix).with("loaded", &self.opener)
    }
}
