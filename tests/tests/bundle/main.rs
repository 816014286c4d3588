//! `bundle` on Linux. The judge is the program itself, run after the install is deleted and the folder moved.
#![cfg(target_os = "linux")]

mod again;
mod checking;
mod contents;
mod data;
mod extras;
mod interruptions;
mod patching;
mod places;
mod real;
mod refusals;
mod requirements;
mod safety;
mod stored;
mod summary;
mod writer;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use torch_link_guard_loader::files;
use torch_link_guard_tests::model_files::returning;
use torch_link_guard_tests::*;

const MANIFEST: &str = "torch-link-guard-bundle.json";
const WORK: &str = ".torch-link-guard-update";

struct Site {
    folder: TempDir,
    torch: PathBuf,
    lib: PathBuf,
}

impl Site {
    fn new() -> Self {
        Self::within(scratch())
    }

    fn within(folder: TempDir) -> Self {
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

    /// A program that differs with `number`.
    fn release(&self, number: u32) -> PathBuf {
        let body = format!("puts(\"release {number}\");");
        self.program("app", &[&rpath(&self.lib)], &body)
    }

    fn check(&self) -> Answer {
        answer(cli("check").arg(self.at("dist")))
    }

    /// Asserts that `check` gives this error. Damage to a file may also show in what it breaks.
    #[track_caller]
    fn check_finds(&self, code: &str, naming: &str) {
        let mut answer = self.check();
        answer.json["diagnostics"]
            .as_array_mut()
            .unwrap()
            .retain(|found| found["code"] == code);
        answer.fails(code, naming);
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn mode(&self, path: &str) -> u32 {
        self.at(path).metadata().unwrap().mode() & 0o7777
    }

    fn set_mode(&self, path: &str, mode: u32) {
        fs::set_permissions(self.at(path), fs::Permissions::from_mode(mode)).unwrap();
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

/// Changes one byte that nothing reads, and keeps the file's size and date.
fn tamper(path: &Path) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    let bytes = fs::read(path).unwrap();
    let at = bytes.windows(4).position(|own| own == b"GCC:").unwrap();
    file.write_all_at(b"X", at as u64).unwrap();
    file.set_modified(modified).unwrap();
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
