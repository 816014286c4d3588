//! The PE model, with Wine's loader as the oracle.

mod imports;
mod installs;
mod search;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use torch_link_guard_tests::platforms::text;
use torch_link_guard_tests::platforms::windows::{
    EXPORT, KEEP_CUDA, MSVC, cuda_libtorch, libtorch, pe, pe_for,
};
use torch_link_guard_tests::platforms::wine::Wine;
use torch_link_guard_tests::*;

const CALLS_VALUE: &str = "extern \"C\" { int value(); int start() { return value(); } }";
const CALLS_TORCH: &str = "namespace at { int get_num_threads(); } extern \"C\" int start() { return at::get_num_threads(); }";

/// `bin/app.exe` exits with what `value()` returns, which tells which DLL supplied it.
struct Scene {
    wine: Wine,
    folder: tempfile::TempDir,
}

impl Scene {
    fn new() -> Self {
        Self {
            wine: Wine::find(),
            folder: scratch(),
        }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn dll(&self, relative: &str, value: i32, flags: &[&str]) -> PathBuf {
        pe(
            &self.path(relative),
            &format!("extern \"C\" {EXPORT} int value() {{ return {value}; }}"),
            flags,
        )
    }

    /// The import library of a DLL that is made with `flags`, and then lies nowhere on the way.
    fn import(&self, name: &str, flags: &[&str]) -> String {
        let dll = pe(
            &self.path("imports").join(name),
            "extern \"C\" int value() { return 1; }",
            flags,
        );
        text(&dll.with_extension("lib")).to_owned()
    }

    fn app_importing(&self, name: &str) {
        pe(
            &self.path("bin/app.exe"),
            CALLS_VALUE,
            &[&self.import(name, &["/export:value"])],
        );
    }

    fn check(&self, path: &[&str]) -> std::process::Command {
        let mut check = cli("check");
        check
            .args(["--backend", "auto"])
            .arg(self.path("bin/app.exe"));
        check.args(
            path.iter()
                .flat_map(|folder| ["--library-path".into(), self.path(folder)]),
        );
        check
    }

    fn status(&self, path: &[&str]) -> Option<i32> {
        let path: Vec<PathBuf> = path.iter().map(|folder| self.path(folder)).collect();
        self.wine
            .run(
                &self.path("bin/app.exe"),
                &path.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
            )
            .status
    }

    #[track_caller]
    fn loads(&self, path: &[&str], file: &str, value: i32) {
        assert_eq!(self.status(path), Some(value));
        let found = answer(&mut self.check(path)).passes().json;
        let libraries = found["libraries"].as_array().unwrap();
        assert!(
            libraries
                .iter()
                .any(|library| library["path"] == text(&self.path(file))),
            "{libraries:#?}"
        );
    }

    /// 53 is the low byte of 0xc0000135. For a missing export, Wine ends the program with 1 at the call.
    #[track_caller]
    fn fails(&self, path: &[&str], code: &str, naming: &str) {
        let status = self.status(path);
        assert!(matches!(status, Some(1 | 53)), "{status:?}");
        answer(&mut self.check(path)).fails(code, naming);
    }
}
