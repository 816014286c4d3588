//! Libraries that cannot be found or used, and loads that cannot be followed.

use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;

use super::evidence::{Chain, Reinstall, reinstall_or};
use super::{Advice, Problem};
use crate::catalog;
use crate::code::Code;
use crate::diagnostic::Severity;
use crate::platform::{Os, Platform};
use crate::process::FoundBy;
use crate::text::listed;

/// One or more libraries that fail to load for one cause.
#[derive(Clone, Debug)]
pub struct Needed {
    pub names: Vec<String>,
    /// Of the first one.
    pub stem: String,
    pub by: Chain,
    pub is_at_start: bool,
    /// False where the program may well work without them.
    pub is_certain: bool,
}

impl Needed {
    fn advice(&self, code: Code, fix: String) -> Advice {
        let label = if code == Code::CompanionMissing {
            "opened by"
        } else {
            "needed by"
        };
        let is_libtorchs = self.by.passes_through_libtorch || catalog::is_torch(&self.stem);
        Advice::error(code, fix)
            .lowered_if(!self.is_certain, Severity::Warning)
            .with(label, &self.by)
            .following_if(is_libtorchs, Code::LibraryShadowed)
    }
}

impl Display for Needed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(&self.names, 12))
    }
}

/// One rule of a search that found nothing.
#[derive(Clone, Debug)]
pub struct Searched {
    pub rule: FoundBy,
    pub owner: Option<String>,
    pub folders: std::rc::Rc<[PathBuf]>,
}

/// The way to a library that is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    Reinstall(Reinstall),
    /// A part of libtorch lacks another, in this folder.
    CompleteLibtorch(PathBuf),
    /// A relocatable program looks for libtorch in this folder.
    ShipLibtorch(String),
    CallGuard(ByHand),
    /// With the folder in which a relocatable program looks, where no variable of the build helps.
    InstallNvidia(Option<String>),
    InstallPackage(&'static str),
    InstallRedistributable,
    NameSearchFolder(ByHand),
    Install(ByHand),
}

/// How a user makes the loader look in a library's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ByHand {
    CopyBeside(String),
    Rpath {
        flag: &'static str,
        folder: Option<PathBuf>,
    },
    RunpathOf(String),
}

impl Display for ByHand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CopyBeside(program) => write!(f, "copy it beside {program}"),
            Self::Rpath {
                flag,
                folder: Some(folder),
            } => write!(f, "link with {flag},{}", folder.display()),
            Self::Rpath { flag, folder: None } => write!(f, "link with {flag},FOLDER"),
            Self::RunpathOf(library) => write!(
                f,
                "put it in the RUNPATH of {library}, which ignores the program's rpath"
            ),
        }
    }
}

#[derive(Clone, Debug, Error)]
#[error("{needed} cannot be loaded{}", if needed.is_at_start { "" } else { ", so the program will start and then fail in use" })]
pub struct LibraryMissing {
    pub needed: Needed,
    pub os: Os,
    pub searched: Vec<Searched>,
    /// The sources of the folders that the guard tried beyond the loader's own.
    pub also_searched: Vec<String>,
    pub remedy: Remedy,
    /// A build must work with an empty environment, so the library path is no fix there.
    pub may_use_library_path: bool,
    /// The code under which another release of this library is reported.
    pub other_release: Option<Code>,
}

impl LibraryMissing {
    fn fix(&self) -> String {
        let or_at_run_time = match self.may_use_library_path {
            true => format!(
                ",\nor put its folder on {}",
                self.os.conventions().library_path.0
            ),
            false => String::new(),
        };
        match &self.remedy {
            Remedy::Reinstall(reinstall) => reinstall.to_string(),
            Remedy::CompleteLibtorch(folder) => format!("reinstall libtorch: the copy in {} is incomplete", folder.display()),
            Remedy::ShipLibtorch(folder) => {
                format!("put libtorch's libraries in {folder}, where this program looks for them{or_at_run_time}")
            }
            Remedy::CallGuard(by_hand) => format!("call torch_link_guard::link() in build.rs,\nor {by_hand}{or_at_run_time}"),
            Remedy::InstallNvidia(folder) => {
                let (what, variable) = match catalog::is_cudnn(&self.needed.stem) {
                    true => ("cuDNN", "CUDNN_HOME"),
                    false => ("the CUDA library", "CUDA_HOME"),
                };
                let name = &self.needed.names[0];
                let then = match folder {
                    Some(folder) => format!("copy its libraries (in a wheel: nvidia/*/lib) to {folder}"),
                    None => format!("build with {variable} set to its prefix"),
                };
                format!("install {what} that has {name}, and {then}{or_at_run_time}")
            }
            Remedy::InstallPackage(package) => {
                format!("install it from your distribution (on Debian and Ubuntu: apt install {package})")
            }
            Remedy::InstallRedistributable => {
                "install the Microsoft Visual C++ Redistributable; the debug runtime comes only with Visual Studio".to_owned()
            }
            Remedy::NameSearchFolder(by_hand) => format!("install it and name its folder in TORCH_LINK_GUARD_SEARCH,\nor {by_hand}"),
            Remedy::Install(by_hand) => format!("install it, or {by_hand}{or_at_run_time}"),
        }
    }

    fn with_places(&self, advice: Advice) -> Advice {
        let place = |step: &Searched| {
            let rule = self.os.system().rule_name(step.rule);
            let owner = step
                .owner
                .as_ref()
                .map(|owner| format!(" of {owner}"))
                .unwrap_or_default();
            match (step.rule, &step.folders[..]) {
                (FoundBy::Path | FoundBy::Interpreter, [folder]) => folder.display().to_string(),
                (FoundBy::Cache | FoundBy::SystemFolder, _) => rule.to_owned(),
                (_, [folder]) => format!("{rule}{owner} ({})", folder.display()),
                (_, folders) => format!("{rule}{owner} ({} folders)", folders.len()),
            }
        };
        let searched = match self.searched.is_empty() {
            true => "nowhere: no rpath is set".to_owned(),
            false => listed(self.searched.iter().map(place), 8),
        };
        let also = Some(self.also_searched.join(", ")).filter(|sources| !sources.is_empty());
        advice.with("searched", searched).with_any("also", also)
    }
}

impl Problem for LibraryMissing {
    fn advice(&self) -> Advice {
        let code = if self.needed.is_at_start {
            Code::LibraryNotFound
        } else {
            Code::CompanionMissing
        };
        let advice = self.with_places(self.needed.advice(code, self.fix()));
        self.other_release
            .into_iter()
            .fold(advice, Advice::following)
    }
}

#[derive(Debug, Error)]
#[error("{} is needed, but another major version is installed", missing.needed)]
pub struct OtherReleaseInstalled {
    pub missing: LibraryMissing,
    pub code: Code,
    pub other: PathBuf,
}

impl Problem for OtherReleaseInstalled {
    fn advice(&self) -> Advice {
        let advice = self.missing.needed.advice(self.code, self.missing.fix());
        self.missing
            .with_places(advice.with("found", self.other.display()))
    }
}

#[derive(Debug, Error)]
#[error("{0} is needed at start, and no NVIDIA driver is installed here")]
pub struct DriverLibraryMissing(pub Needed);

impl Problem for DriverLibraryMissing {
    fn advice(&self) -> Advice {
        self.0.advice(
            Code::DriverMissing,
            "install the driver, or start the container with --gpus all".to_owned(),
        )
    }
}

#[derive(Debug, Error)]
#[error("{needed} cannot be loaded: {reason}")]
pub struct LibraryInvalid {
    pub needed: Needed,
    pub path: PathBuf,
    pub reason: String,
    pub platform: Platform,
    pub reinstall: Option<Reinstall>,
}

impl Problem for LibraryInvalid {
    fn advice(&self) -> Advice {
        let replace = format!(
            "replace that file with a whole library for {}, or remove it if another copy should be found",
            self.platform
        );
        self.needed
            .advice(Code::LibraryInvalid, reinstall_or(&self.reinstall, replace))
            .with("file", self.path.display())
    }
}

#[derive(Debug, Error)]
#[error("nothing was verified: the program is loaded by {}, and only glibc's loader is modelled", .0.display())]
pub struct UnknownLoader(pub PathBuf);

impl Problem for UnknownLoader {
    fn advice(&self) -> Advice {
        let fix = "build for a glibc target, as the official libtorch needs, or test by running the program";
        Advice::warning(Code::LoaderUnknown, fix)
    }
}

#[derive(Debug, Error)]
#[error("the system libraries of {0} are not on this machine, so their part was not verified")]
pub struct NoSystemLibraries(pub Platform);

impl Problem for NoSystemLibraries {
    fn advice(&self) -> Advice {
        let fix = "name a copy of the target's files with --sysroot or TORCH_LINK_GUARD_SYSROOT";
        Advice::warning(Code::SysrootMissing, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} was not verified: {reason}", path.display())]
pub struct FileUnreadable {
    pub path: PathBuf,
    pub reason: String,
}

impl Problem for FileUnreadable {
    fn advice(&self) -> Advice {
        Advice::warning(Code::FileUnverified, "test the program by running it")
    }
}

#[derive(Debug, Error)]
#[error("the libraries of this libtorch are too many or too tangled to follow")]
pub struct InstallTangled;

impl Problem for InstallTangled {
    fn advice(&self) -> Advice {
        Advice::error(Code::LibraryInvalid, "reinstall libtorch")
    }
}

/// An error, because the part left unread may hold any fault.
#[derive(Debug, Error)]
#[error(
    "verification stopped at its limit on work: the tables of these files are larger than any real program's"
)]
pub struct WorkLimitReached;

impl Problem for WorkLimitReached {
    fn advice(&self) -> Advice {
        let fix = "replace the damaged or generated file, or test by running the program";
        Advice::error(Code::FileUnverified, fix)
    }
}
