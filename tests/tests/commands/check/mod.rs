//! `check` on stand-ins for libtorch.
#![cfg(target_os = "linux")]

mod faults;
mod interface;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use torch_link_guard_tests::*;

struct Setup {
    root: PathBuf,
    torch: PathBuf,
    lib: PathBuf,
    _folder: TempDir,
}

impl Setup {
    fn new(backend: Option<&str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let torch = stand_in_libtorch(&root.join("torch"), TORCH, backend);
        Self {
            lib: torch.join("lib"),
            root,
            torch,
            _folder: folder,
        }
    }

    fn cuda() -> Self {
        Self::new(Some("cuda"))
    }

    fn app(&self, flags: &[&str]) -> PathBuf {
        c_program(&self.root.join("app"), &self.torch, flags, "")
    }

    fn good_app(&self) -> PathBuf {
        self.app(&[KEEP_CUDA, &rpath(&self.lib)])
    }

    /// The library folder of a second install.
    fn other(&self, version: &str, backend: Option<&str>) -> PathBuf {
        stand_in_libtorch(&self.root.join("other"), version, backend).join("lib")
    }
}

fn check(file: &Path) -> Command {
    let mut check = cli("check");
    check.arg(file);
    check
}

#[track_caller]
fn is_clean(check: &mut Command) {
    assert_eq!(
        answer(check).passes().json["diagnostics"],
        serde_json::json!([])
    );
}
