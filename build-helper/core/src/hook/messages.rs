//! What can go wrong in the guard's own work: linking, and getting the result verified.

use std::io;
use std::path::PathBuf;

use thiserror::Error;

use crate::report::code::Code;
use crate::report::evidence::name;
use crate::report::problem::{Advice, Problem};

#[derive(Debug, Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct CannotWrite {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl Problem for CannotWrite {
    fn advice(&self) -> Advice {
        let fix = "check the free space and the permissions, and close any program that is running from there";
        Advice::fault(Code::CannotWrite, fix)
    }
}

#[derive(Debug, Error)]
#[error(
    "the anchor library could not be compiled, so packages that depend on this one may lose the backend"
)]
pub struct AnchorFailed {
    pub stderr: String,
}

impl Problem for AnchorFailed {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::AnchorUnavailable,
            "call torch_link_guard::link() in those packages too",
        )
        .with("rustc", &self.stderr)
    }
}

#[derive(Debug, Error)]
#[error(
    "the paths of the libraries that the program would open late do not fit into its load list"
)]
pub struct LoadListTooLong;

impl Problem for LoadListTooLong {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "move the GPU libraries to a shorter path, or set TORCH_LINK_GUARD_LOAD=always",
        )
    }
}

#[derive(Debug, Error)]
#[error("{} cannot be linked without its import library", name(.0))]
pub struct NoImportLibrary(pub PathBuf);

impl Problem for NoImportLibrary {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::BackendNotLinked,
            "install the .lib file that was built with this DLL",
        )
        .with("looked for", self.0.with_extension("lib").display())
    }
}

#[derive(Debug, Error)]
#[error("{} exports nothing, so only the final package can keep it linked", .0.display())]
pub struct NothingToAnchor(pub PathBuf);

impl Problem for NothingToAnchor {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::BackendNotLinked,
            "keep the library in the final package's build.rs too",
        )
    }
}

#[derive(Debug, Error)]
#[error("{linker} writes only a RUNPATH, so LD_LIBRARY_PATH can swap in another libtorch")]
pub struct OnlyRunpath {
    pub linker: String,
}

impl Problem for OnlyRunpath {
    fn advice(&self) -> Advice {
        let fix = "run `patchelf --force-rpath --set-rpath \"$(patchelf --print-rpath FILE)\" FILE`,\n\
                   or link through gcc or clang";
        Advice::risk(Code::RpathWeak, fix)
    }
}

/// The reason why the hook is not installed.
#[derive(Clone, Debug, Error)]
pub enum NoHook {
    #[error("on MSVC targets, checking each linked file needs TORCH_LINK_GUARD_MSVC_HOOK=on")]
    NotAskedFor,
    #[error("a library crate cannot run a check after its dependents are linked")]
    InDependents,
    #[error("{linker} cannot be made to run a program after the link")]
    NoRoute { linker: String },
}

#[derive(Debug, Error)]
pub enum Unverified {
    #[error("the linked files will not be verified")]
    Nothing(NoHook),
    #[error("only a probe link was verified, and not the linked files themselves")]
    OnlyProbe(NoHook),
    #[error("nothing was verified, since even a probe link fails")]
    ProbeFails { cause: NoHook, stderr: String },
}

impl Problem for Unverified {
    fn advice(&self) -> Advice {
        let fix = "run `torch-link-guard check` on the binary, or link through gcc or clang";
        let advice = Advice::risk(Code::HookUnavailable, fix);
        match self {
            Self::Nothing(cause) | Self::OnlyProbe(cause) => advice.with("cause", cause),
            Self::ProbeFails { cause, stderr } => {
                advice.with("cause", cause).with("linker", stderr)
            }
        }
    }
}

#[derive(Debug, Error)]
#[error("the linker's command names no output file, so nothing was verified")]
pub struct NoOutputNamed;

impl Problem for NoOutputNamed {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::HookUnavailable,
            "run `torch-link-guard check` on the binary",
        )
    }
}

#[derive(Debug, Error)]
#[error("the guard's link hook cannot run: {0}")]
pub struct HookBroken(pub HookFault);

#[derive(Debug, Error)]
pub enum HookFault {
    #[error("its plan file is missing")]
    NoPlan,
    #[error("its plan file is damaged")]
    DamagedPlan,
    #[error("OUT_DIR is not set")]
    NoOutDir,
    #[error("clang finds no linker for {}", .0.join(" "))]
    NoLinker(Vec<String>),
    #[error("{}: {cause}", linker.display())]
    CannotStart { linker: PathBuf, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Problem for HookBroken {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::HookUnavailable,
            "build again, which reinstalls the hook",
        )
    }
}
