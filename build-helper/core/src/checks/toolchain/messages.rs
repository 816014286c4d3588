//! Messages for the problems that make torch-sys's build script fail.

use std::path::PathBuf;

use thiserror::Error;

use crate::checks::install::messages::Chosen;
use crate::install::search::messages::how_to_set;
use crate::remedy::fix::Fix;
use crate::remedy::installer::Installer;
use crate::report::code::Code;
use crate::report::problem::{Advice, Impact, Problem};

#[derive(Debug, Error)]
#[error("torch-sys will not compile: {} {fault}", program.display())]
pub(crate) struct CompilerUnsuitable {
    pub program: PathBuf,
    /// The environment variable that names the compiler.
    pub variable: Option<String>,
    pub fault: CompilerFault,
    /// The C++ standard, such as 17 for C++17.
    pub standard: u32,
    pub is_certain: bool,
}

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum CompilerFault {
    #[error("was not found")]
    Absent,
    #[error("fails on an empty C++ file")]
    Fails(String),
    #[error("sets __cplusplus to {offered}, and libtorch's headers need {needed}")]
    OldLanguage { offered: u32, needed: u32 },
    #[error("is {family} {offered}, and libtorch's headers need {family} {needed}")]
    OldRelease {
        family: &'static str,
        offered: u32,
        needed: u32,
    },
}

pub(crate) fn how_to_get_compiler(standard: u32, variable: Option<&str>) -> String {
    let examples = if standard >= 20 {
        "GCC 11, Clang 12"
    } else {
        "GCC 9, Clang 9"
    };
    format!(
        "install a compiler for C++{standard} ({examples}, Visual Studio 2022 or later; on Debian and Ubuntu: apt install g++),\n\
         and name it in {} unless it is the default",
        variable.unwrap_or("CXX")
    )
}

impl Problem for CompilerUnsuitable {
    fn advice(&self) -> Advice {
        let fix = how_to_get_compiler(self.standard, self.variable.as_deref());
        let stderr = match &self.fault {
            CompilerFault::Fails(stderr) => Some(stderr),
            _ => None,
        };
        Advice::fault(Code::CompilerUnsuitable, fix)
            .lowered_if(!self.is_certain, Impact::Risk)
            .with_any("named by", self.variable.as_ref())
            .with_any("it says", stderr)
    }
}

#[derive(Debug, Error)]
#[error("LIBTORCH is not set, and torch-sys stops without it, whatever LIBTORCH_LIB says")]
pub(crate) struct RootUnset {
    pub libtorch: Chosen,
    pub is_certain: bool,
}

impl Problem for RootUnset {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::LibtorchNotFound,
            how_to_set("LIBTORCH", &self.libtorch.root),
        )
        .lowered_if(!self.is_certain, Impact::Risk)
        .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("{} lacks setuptools, which torch-sys needs to find libtorch through Python", python.display())]
pub(crate) struct NoSetuptools {
    pub python: PathBuf,
    pub installer: Option<Installer>,
    pub is_certain: bool,
}

impl Problem for NoSetuptools {
    fn advice(&self) -> Advice {
        let installer = self
            .installer
            .clone()
            .unwrap_or_else(|| Installer::Pip(self.python.clone()));
        let fix = Fix::run(
            "install it",
            installer.install(&[], &["setuptools".to_owned()]),
        );
        Advice::fault(Code::LibtorchNotFound, fix).lowered_if(!self.is_certain, Impact::Risk)
    }
}
