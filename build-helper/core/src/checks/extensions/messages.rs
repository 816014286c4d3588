//! Messages for operator packages that are absent, or built for another libtorch.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::version::Version;

use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, reinstall_or};
use crate::report::code::Code;
use crate::report::evidence::{few_symbols, name};
use crate::report::problem::{Advice, Impact, Problem};

/// How to install the release of a package that matches this libtorch.
#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    pub package: String,
    pub reinstall: Option<Reinstall>,
}

impl Installation {
    pub fn fix(&self) -> Fix {
        let by_hand = format!(
            "install the {} that goes with this libtorch, into the same environment or prefix",
            self.package
        );
        reinstall_or(&self.reinstall, by_hand)
    }
}

/// Names libtorch in a message: `libtorch 2.5.1`, or `this libtorch` if the version is unknown.
pub fn libtorch(version: &Option<Version>) -> String {
    version
        .as_ref()
        .map_or("this libtorch".to_owned(), |version| {
            format!("libtorch {version}")
        })
}

#[derive(Debug, Error)]
#[error(
    "{name} cannot be kept: it is neither a file nor an operator package installed beside libtorch"
)]
pub(crate) struct PackageNotFound {
    pub name: String,
    pub installation: Installation,
}

impl Problem for PackageNotFound {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            self.installation.fix().or("name the shared library's file"),
        )
    }
}

#[derive(Debug, Error)]
#[error("{} of {} was built for {}, and not for {}", name(library), installation.package,
    built_for.as_ref().map_or("another libtorch".to_owned(), |version| format!("libtorch {version}")), libtorch(actual))]
pub(crate) struct ForOtherLibtorch {
    pub library: PathBuf,
    pub installation: Installation,
    pub built_for: Option<Version>,
    pub actual: Option<Version>,
    pub lacking: Vec<String>,
    /// Whether the library is certain not to load. If it loads, it may still disagree with libtorch about the layout of
    /// types.
    pub is_certain: bool,
}

impl Problem for ForOtherLibtorch {
    fn advice(&self) -> Advice {
        Advice::fault(Code::VersionMismatch, self.installation.fix())
            .lowered_if(!self.is_certain, Impact::Risk)
            .with("file", self.library.display())
            .with_any(
                "lacking",
                (!self.lacking.is_empty()).then(|| few_symbols(&self.lacking)),
            )
    }
}
