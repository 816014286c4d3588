//! Builds for other systems, made on Linux.

pub mod macos;
pub mod windows;
pub mod windows_host;
pub mod windows_sdk;
pub mod wine;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use crate::sharing::{lasting, lock};
use crate::{Ran, Workspace, command, first_on_path, installed, succeed, write};

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Compiles `source` for another system. It is saved as `file`, whose extension tells the language.
pub fn object_file(file: &Path, target: &str, source: &str) -> PathBuf {
    let object = file.with_extension("o");
    let mut clang = command("clang");
    clang.args([&format!("--target={target}"), "-c"]);
    succeed(clang.arg(write(file, source)).arg("-o").arg(&object));
    object
}

/// Asserts that a build succeeded and that the guard had nothing to say.
#[track_caller]
pub fn quietly(ran: Ran) -> Ran {
    let ran = ran.ok();
    assert!(
        !ran.stderr.contains("@0.1.0: [") && !ran.stderr.contains("warning["),
        "{}",
        ran.stderr
    );
    ran
}

/// The Rust toolchain that has the standard libraries of the other targets.
pub struct Cross(pub PathBuf);

impl Cross {
    pub fn find() -> Self {
        Self(installed("rust-cross"))
    }

    pub fn workspace(
        &self,
        triple: &'static str,
        script: &str,
        libtorch: impl FnOnce(&Path) -> PathBuf,
    ) -> Workspace {
        let mut workspace = Workspace::new(script, libtorch);
        (workspace.triple, workspace.target) = (triple, lasting("cross"));
        workspace
    }

    pub fn select(&self, mut cargo: Command) -> Command {
        cargo
            .env("PATH", first_on_path(&self.0.join("bin")))
            .env_remove("RUSTC")
            .env_remove("RUSTDOC");
        cargo.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc");
        cargo
    }

    pub fn cargo(&self, workspace: &Workspace, verb: &str, linker: &str) -> Command {
        let mut cargo = self.select(workspace.cargo(verb));
        cargo.env(
            format!(
                "CARGO_TARGET_{}_LINKER",
                workspace.triple.replace('-', "_").to_uppercase()
            ),
            linker,
        );
        cargo
    }

    /// One of the LLVM tools that come with the compiler.
    pub fn llvm(&self, name: &str) -> PathBuf {
        self.0
            .join("lib/rustlib/x86_64-unknown-linux-gnu/bin")
            .join(name)
    }
}
