//! `doctor` on stand-ins.

mod locating;
mod machine;
mod project;

use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::*;

struct Desk {
    folder: tempfile::TempDir,
    libtorch: PathBuf,
}

impl Desk {
    fn new() -> Self {
        let folder = scratch();
        let libtorch = stand_in_libtorch(
            &folder
                .path()
                .join("venv/lib/python3.11/site-packages/torch"),
            TORCH,
            Some("cuda"),
        );
        std::fs::create_dir(folder.path().join("project")).unwrap();
        Self { folder, libtorch }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn unset(&self) -> Command {
        let mut doctor = cli("doctor");
        doctor
            .current_dir(self.path("project"))
            .env("HOME", self.path(""))
            .env("CARGO_HOME", self.path("cargo-home"));
        doctor
    }

    fn doctor(&self) -> Command {
        let mut doctor = self.unset();
        doctor.env("LIBTORCH", &self.libtorch);
        doctor
    }

    /// A `PATH` on which `name` is this shell script.
    fn path_with(&self, name: &str, script: &str) -> String {
        shell_script(self.path("bin").join(name), script);
        format!("{}:/usr/bin:/bin", self.path("bin").display())
    }
}
