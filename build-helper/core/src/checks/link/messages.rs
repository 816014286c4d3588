//! Messages for the problems that show in a link command and in the file that it produced.

use std::path::PathBuf;

use thiserror::Error;

use crate::remedy::fix::Fix;
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::{Provenance, few};
use crate::report::problem::{Advice, Impact, Problem};

#[derive(Debug, Error)]
#[error(
    "{program} needs {}, which only `cargo run` and `cargo test` put on the library path",
    few(names)
)]
pub(crate) struct SuppliedOnlyByCargo {
    pub program: String,
    pub names: Vec<String>,
    pub first: Provenance,
    pub is_gpu_stack: bool,
    /// Whether the file is a test, which only Cargo runs.
    pub is_test: bool,
}

impl Problem for SuppliedOnlyByCargo {
    fn advice(&self) -> Advice {
        let advice = if self.is_gpu_stack {
            Advice::fault(
                Code::LibraryNotFound,
                "call torch_link_guard::link() in build.rs, which sets an rpath",
            )
        } else {
            let fix = format!(
                "to run it elsewhere, use `torch-link-guard bundle` with --library-path {}",
                Script::HOST.quote(self.first.folder())
            );
            Advice::risk(Code::LibraryInTargetFolder, fix).lowered_if(self.is_test, Impact::Remark)
        };
        advice.with("library", self.first.path.display())
    }
}

#[derive(Debug, Error)]
#[error("torch-sys was compiled against a different libtorch from the one that this program loads")]
pub(crate) struct CompiledAgainstOtherLibtorch {
    pub compiled: PathBuf,
    pub loaded: PathBuf,
    /// The value of `LIBTORCH` that selects the loaded libtorch.
    pub root: PathBuf,
}

impl Problem for CompiledAgainstOtherLibtorch {
    fn advice(&self) -> Advice {
        let commands = [
            Script::HOST.unset("LIBTORCH_USE_PYTORCH"),
            Script::HOST.set("LIBTORCH", &self.root),
        ];
        Advice::fault(
            Code::LibtorchConflict,
            Fix::run("use the same libtorch for compiling and loading", commands),
        )
        .with("compiled", self.compiled.display())
        .with("loads", self.loaded.display())
    }
}

#[derive(Debug, Error)]
#[error(
    "{program} is meant to be relocatable, but a dependency makes it load {} by path",
    few(paths)
)]
pub(crate) struct LoadsByPath {
    pub program: String,
    pub paths: Vec<String>,
}

impl Problem for LoadsByPath {
    fn advice(&self) -> Advice {
        let fix = "name each of these in Guard::keep in this package's build.rs too, and ship it with the program";
        Advice::risk(Code::NotRelocatable, fix)
    }
}
