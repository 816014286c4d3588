//! Messages for Cargo packages that do not call the guard, or where its work will not last.

use std::path::PathBuf;

use thiserror::Error;

use crate::report::code::Code;
use crate::report::problem::{Advice, Problem};

#[derive(Debug, Error)]
#[error("{}", if *.is_script_misplaced {
    "build.rs is under src/, where Cargo never runs it"
} else {
    "this package uses tch, but its build script does not call the guard"
})]
pub struct GuardNotCalled {
    pub package: PathBuf,
    pub is_script_misplaced: bool,
}

impl Problem for GuardNotCalled {
    fn advice(&self) -> Advice {
        const CALL: &str = "fn main() { torch_link_guard::link(); }";
        let fix = if self.is_script_misplaced {
            format!("move src/build.rs up beside Cargo.toml, and have it call the guard:\n{CALL}")
        } else {
            let script = self.package.join("build.rs");
            format!(
                "add torch-link-guard to its [build-dependencies], and put this in {}:\n{CALL}",
                script.display()
            )
        };
        Advice::risk(Code::GuardNotCalled, fix).with("package", self.package.display())
    }
}

#[derive(Debug, Error)]
#[error(
    "this package is a library: Cargo passes neither the rpath nor the verification on to its dependents"
)]
pub(crate) struct CalledFromLibrary {
    pub keeps_backend: bool,
}

impl Problem for CalledFromLibrary {
    fn advice(&self) -> Advice {
        let fix = "call torch_link_guard::link_for_dependents() here instead,\n\
                   or call link() in the final program too, and silence this with Guard::allow(Code::PackageIsLibrary)";
        let note = self
            .keeps_backend
            .then_some("its dependents do keep the backend linked");
        Advice::risk(Code::PackageIsLibrary, fix).with_any("note", note)
    }
}

#[derive(Debug, Error)]
#[error("the program will load libraries from {}, and stop working after `cargo clean`", .0.display())]
pub(crate) struct LoadsFromTargetFolder(pub PathBuf);

impl Problem for LoadsFromTargetFolder {
    fn advice(&self) -> Advice {
        let fix = "install them elsewhere, or ship the program with `torch-link-guard bundle`";
        Advice::risk(Code::LibraryInTargetFolder, fix)
    }
}
