//! `bundle` on Linux. The judge is the program itself, run after the install is deleted and the folder moved.
#![cfg(target_os = "linux")]

mod again;
mod contents;
mod extras;
mod interruptions;
mod patching;
mod real;
mod refusals;
mod requirements;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use torch_link_guard_core::files;
use torch_link_guard_tests::*;

struct Site {
    folder: TempDir,
    torch: PathBuf,
    lib: PathBuf,
}

impl Site {
    fn new() -> Self {
        let folder = scratch();
        let torch = stand_in_libtorch(&folder.path().join("install/torch"), TORCH, Some("cuda"));
        Self {
            lib: torch.join("lib"),
            torch,
            folder,
        }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn program(&self, path: &str, flags: &[&str], body: &str) -> PathBuf {
        c_program(
            &self.at(path),
            &self.torch,
            &[&[KEEP_CUDA], flags].concat(),
            body,
        )
    }

    fn bundle(&self, input: &Path) -> Command {
        let mut bundle = bundle(input, &self.at("dist"));
        bundle.env("TORCH_LINK_GUARD_CACHE", self.at("install/cache"));
        bundle
    }

    /// Deletes the install and moves the bundle.
    fn ship(&self) -> PathBuf {
        fs::remove_dir_all(self.at("install")).unwrap();
        fs::rename(self.at("dist"), self.at("else where")).unwrap();
        self.at("else where")
    }
}

/// Each path below a folder, with the bytes of a file or the target of a link.
fn contents_of(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let all = ["*", "*/*", "*/*/*", "*/*/*/*"].map(|pattern| files::expand(folder, pattern));
    let describe = |path: PathBuf| {
        let bytes = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => fs::read(&path).unwrap_or_default(),
        };
        (path.strip_prefix(folder).unwrap().to_owned(), bytes)
    };
    all.concat().into_iter().map(describe).collect()
}

/// Runs a bundled program, which may take nothing but glibc and the driver from elsewhere.
#[track_caller]
fn stands_alone(program: &Path) -> BTreeMap<String, PathBuf> {
    let loaded = mapped(program, &[]).expect("the bundled program fails");
    let of_host = [
        "libc.",
        "libm.",
        "libdl.",
        "librt.",
        "libpthread.",
        "libutil.",
        "ld-linux",
        "libcuda.",
        "libnvidia-",
    ];
    for (name, path) in loaded.iter().filter(|(name, _)| name.contains(".so")) {
        let is_of_host = of_host.iter().any(|start| name.starts_with(start));
        assert_eq!(
            !path.starts_with(program.parent().unwrap()),
            is_of_host,
            "{}",
            path.display()
        );
    }
    loaded
}
