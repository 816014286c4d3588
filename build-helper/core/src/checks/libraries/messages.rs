//! Messages for libraries that cannot be used, and for loads that the guard cannot simulate.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use thiserror::Error;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::Defect;
use torch_link_guard_loader::{binary, paths};

use crate::catalog;
use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, reinstall_or};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::Chain;
use crate::report::problem::{Advice, Impact, Problem};
use crate::report::text::listed;

/// One or more libraries that fail to load for one cause.
#[derive(Clone, Debug)]
pub(crate) struct NeededLibraries {
    pub names: Vec<String>,
    /// The stem of the first library's name.
    pub stem: String,
    pub by: Chain,
    pub is_at_start: bool,
    /// Whether the program is certain to fail without these libraries.
    pub is_certain: bool,
}

impl NeededLibraries {
    pub fn advice(&self, code: Code, fix: impl Into<Fix>) -> Advice {
        let label = if code == Code::CompanionMissing {
            "opened by"
        } else {
            "needed by"
        };
        let belongs_to_libtorch = self.by.passes_through_libtorch || catalog::is_torch(&self.stem);
        Advice::fault(code, fix)
            .lowered_if(!self.is_certain, Impact::Risk)
            .with(label, &self.by)
            .following_if(belongs_to_libtorch, Code::LibraryShadowed)
    }
}

impl Display for NeededLibraries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(&self.names, 12))
    }
}

#[derive(Debug, Error)]
#[error("{0} is needed at start, and no NVIDIA driver is installed here")]
pub(crate) struct DriverLibraryMissing(pub NeededLibraries);

impl Problem for DriverLibraryMissing {
    fn advice(&self) -> Advice {
        self.0.advice(
            Code::DriverMissing,
            "install the driver, or start the container with --gpus all",
        )
    }
}

#[derive(Debug, Error)]
#[error("{needed} cannot be loaded: {reason}")]
pub(crate) struct LibraryInvalid {
    pub needed: NeededLibraries,
    pub path: PathBuf,
    pub reason: Defect,
    pub platform: Platform,
    pub reinstall: Option<Reinstall>,
}

impl Problem for LibraryInvalid {
    fn advice(&self) -> Advice {
        let replace = format!(
            "replace that file with an intact library for {}, or remove it if another copy should be found",
            self.platform
        );
        let fix = match self.reason {
            Defect::Forbidden => Fix::run(
                "as its owner, make it readable",
                (Script::HOST == Script::Sh).then(|| {
                    Script::Sh.line(["chmod".as_ref(), "a+r".as_ref(), self.path.as_os_str()])
                }),
            ),
            Defect::NoAddressSpace => {
                "raise the limit that `ulimit -v` shows: libtorch maps gigabytes that it never uses"
                    .into()
            }
            Defect::Unopenable(_) => {
                "check the disk or the network mount that holds the file, and try again".into()
            }
            Defect::Unreadable(binary::Error::LfsPointer) if self.reinstall.is_none() => {
                fetch_from_lfs(&self.path)
            }
            _ => reinstall_or(&self.reinstall, replace),
        };
        self.needed
            .advice(Code::LibraryInvalid, fix)
            .with("file", self.path.display())
    }
}

pub(crate) fn fetch_from_lfs(file: &Path) -> Fix {
    let git = |verb: &str| {
        Script::HOST.line([
            "git".as_ref(),
            "-C".as_ref(),
            paths::folder_of(file).as_os_str(),
            "lfs".as_ref(),
            verb.as_ref(),
        ])
    };
    Fix::run(
        "fetch the real file from Git LFS",
        [git("install"), git("pull")],
    )
    .or("do that in the checkout that it was copied from, and copy it again")
}

#[derive(Debug, Error)]
#[error("nothing was verified: the program is loaded by {}, and only glibc's loader is modelled", .0.display())]
pub struct UnknownLoader(pub PathBuf);

impl Problem for UnknownLoader {
    fn advice(&self) -> Advice {
        let fix = "build for a glibc target, as the official libtorch needs, or test by running the program";
        Advice::risk(Code::LoaderUnknown, fix)
    }
}

#[derive(Debug, Error)]
#[error(
    "the system libraries of {0} are not on this machine, so what the program needs from them was not verified"
)]
pub(crate) struct NoSystemLibraries(pub Platform);

impl Problem for NoSystemLibraries {
    fn advice(&self) -> Advice {
        let fix = "name a copy of the target's files with --sysroot or TORCH_LINK_GUARD_SYSROOT";
        Advice::risk(Code::SysrootMissing, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} was not verified: {reason}", path.display())]
pub(crate) struct FileUnreadable {
    pub path: PathBuf,
    pub reason: String,
}

impl Problem for FileUnreadable {
    fn advice(&self) -> Advice {
        Advice::risk(Code::FileUnverified, "test the program by running it")
    }
}

#[derive(Debug, Error)]
#[error(
    "the libraries of this libtorch are too many, or their dependencies too complex, to follow"
)]
pub(crate) struct InstallTooComplex;

impl Problem for InstallTooComplex {
    fn advice(&self) -> Advice {
        Advice::fault(Code::LibraryInvalid, "reinstall libtorch")
    }
}

#[derive(Clone, Debug, Error)]
#[error("nothing was verified, because {} could not be opened: {reason}", path.display())]
pub struct TooManyOpenFiles {
    pub path: PathBuf,
    pub reason: String,
}

impl Problem for TooManyOpenFiles {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::FileUnverified,
            "raise the limit that `ulimit -n` shows, and try again",
        )
    }
}

/// Verification stopped at its limit on work. This counts as a fault, because the unread part may hide any other.
#[derive(Debug, Error)]
#[error(
    "verification stopped at its limit on work: the dynamic linking tables of these files are larger than any real program's"
)]
pub(crate) struct WorkLimitReached;

impl Problem for WorkLimitReached {
    fn advice(&self) -> Advice {
        let fix = "replace the damaged or generated file, or test by running the program";
        Advice::fault(Code::FileUnverified, fix)
    }
}
