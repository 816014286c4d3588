//! The trial, with real programs as the oracle.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod building;
mod computing;
mod endings;
mod levels;
mod models;

use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::*;

const FAILED: &str = "trial-failed";
const UNVERIFIED: &str = "trial-unverified";
/// Keeps a GPU of this machine out of the steps.
const NO_GPU: (&str, &str) = ("CUDA_VISIBLE_DEVICES", "-1");
const ON_THE_CPU: [&str; 4] = ["start", "backend", "matrix product", "convolution"];

/// Returns C source whose constructor runs `body`.
fn constructor(body: &str) -> String {
    format!(
        "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
        int op;
        __attribute__((constructor)) static void start(void) {{ {body} }}"
    )
}

/// Returns a C statement that adds one byte to a file.
fn marking(file: &Path) -> String {
    format!("FILE *marks = fopen({file:?}, \"a\"); fputc('x', marks); fclose(marks);")
}

fn marks(file: &Path) -> usize {
    std::fs::read(file).map_or(0, |bytes| bytes.len())
}

/// `doctor` for another machine, so that this one's missing driver gives no warning.
fn doctor(torch: &Path) -> Command {
    let mut doctor = cli("doctor");
    doctor.args(["--driver", "595", "--allow", "machine-unverified"]);
    doctor
        .env("LIBTORCH", torch)
        .current_dir("/")
        .env(NO_GPU.0, NO_GPU.1);
    doctor
}

/// A stand-in libtorch in a temporary folder.
struct Scene {
    folder: tempfile::TempDir,
    torch: PathBuf,
}

impl Scene {
    fn new() -> Self {
        let folder = scratch();
        let torch = cuda_stand_in(&folder.path().join("torch"));
        Self { folder, torch }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `doctor`, with a kept library whose constructor runs `body`.
    fn doctor_keeping(&self, body: &str) -> Command {
        let library = shared_library(&self.path("libops.so"), &constructor(body), &[]);
        let mut doctor = doctor(&self.torch);
        doctor.arg("--keep").arg(library);
        doctor
    }

    /// A program whose constructor runs `early`, and whose `main` marks the file `ran`.
    fn program(&self, early: &str, flags: &[&str]) -> PathBuf {
        let source = write(self.path("early.c"), constructor(early));
        let own = [
            source.to_str().unwrap(),
            KEEP_CUDA,
            &rpath(&self.torch.join("lib")),
        ];
        c_program(
            &self.path("app"),
            &self.torch,
            &[&own, flags].concat(),
            &marking(&self.path("ran")),
        )
    }
}

fn check(level: &str, file: &Path) -> Command {
    let mut check = cli("check");
    check
        .args(["--trial", level])
        .arg(file)
        .env(NO_GPU.0, NO_GPU.1);
    check
}
