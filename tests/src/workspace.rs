//! A Cargo workspace shaped like a tch user's (app -> bindings -> sys) that builds in a second.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{NUM_THREADS, command, repository, scratch, shared_library, target_folder, write};

/// Links libtorch the way torch-sys does.
pub const SYS_BUILD: &str = r#"fn main() {
    println!("cargo:rerun-if-env-changed=LIBTORCH");
    let Ok(root) = std::env::var("LIBTORCH") else { return };
    println!("cargo:rustc-link-search=native={root}/lib");
    for name in ["torch_cuda", "torch_hip", "torch_cpu", "torch", "c10"] {
        let files = [format!("lib{name}.so"), format!("lib{name}.dylib"), format!("{name}.lib")];
        if files.iter().any(|file| std::path::Path::new(&root).join("lib").join(file).exists()) {
            println!("cargo:rustc-link-lib={name}");
        }
    }
}"#;

/// Uses libtorch, and prints its own memory map where there is one.
pub const MAIN: &str = r#"fn main() {
    assert!(bindings::threads() > 0);
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap_or_default());
}"#;

/// Has a real libtorch multiply two matrices, through its C interface, and prints [`PRODUCT`]. On Linux its
/// memory map follows.
pub const MULTIPLY: &str = r#"type Tensor = *mut u8;
unsafe extern "C" {
    fn aoti_torch_dtype_float32() -> i32;
    fn aoti_torch_create_tensor_from_blob(
        data: *mut f32, rank: i64, sizes: *const i64, strides: *const i64, offset: i64,
        kind: i32, device: i32, index: i32, tensor: *mut Tensor,
    ) -> i32;
    fn aoti_torch_cpu_mm_out(product: Tensor, left: Tensor, right: Tensor) -> i32;
}
fn main() {
    assert!(bindings::threads() > 0);
    let mut numbers = [[0.0; 4], [1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]];
    let [product, left, right] = numbers.each_mut().map(|data| unsafe {
        let (mut tensor, float) = (std::ptr::null_mut(), aoti_torch_dtype_float32());
        aoti_torch_create_tensor_from_blob(data.as_mut_ptr(), 2, [2, 2].as_ptr(), [2, 1].as_ptr(), 0, float, 0, -1, &mut tensor);
        tensor
    });
    assert_eq!(unsafe { aoti_torch_cpu_mm_out(product, left, right) }, 0);
    print!("{:?}", numbers[0]);
    #[cfg(target_os = "linux")]
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
}"#;
pub const PRODUCT: &str = "[19.0, 22.0, 43.0, 50.0]";

pub const HOST: &str = "x86_64-unknown-linux-gnu";

pub struct Workspace {
    pub root: PathBuf,
    /// Shared by default, so that the guard is compiled once.
    pub target: PathBuf,
    pub triple: &'static str,
    pub libtorch: PathBuf,
    /// The name of the `app` package and its binary, which no other workspace has.
    pub name: String,
    folder: tempfile::TempDir,
}

impl Workspace {
    /// `script` is the body of `main` in the app's build.rs, with the guard's names in scope.
    /// `libtorch` makes or finds an install, given an empty folder.
    pub fn new(script: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let folder = scratch();
        let workspace = Self {
            root: folder.path().join("workspace"),
            target: target_folder().join("tmp/workspaces"),
            triple: HOST,
            libtorch: libtorch(&folder.path().join("libtorch")),
            name: format!(
                "app_{}_{}",
                std::process::id(),
                COUNT.fetch_add(1, Ordering::Relaxed)
            ),
            folder,
        };
        let profiles = "[profile.dev]\ndebug = false\nincremental = false\n[profile.release]\nlto = \"fat\"\nstrip = true\n";
        workspace.write(
            "Cargo.toml",
            &format!("[workspace]\nmembers = [\"app\"]\nresolver = \"3\"\n{profiles}"),
        );
        // The same versions of the guard's dependencies as in the repository.
        workspace.write(
            "Cargo.lock",
            &std::fs::read_to_string(repository().join("Cargo.lock"))
                .unwrap()
                .replace("\"torch-sys\"", "\"unused\""),
        );
        workspace.manifest("sys", "links = \"tch\"\n");
        workspace.manifest("bindings", "");
        workspace.manifest("app", "");
        workspace.write("sys/build.rs", SYS_BUILD);
        let import = format!(
            "#[cfg_attr(windows, link_name = \"?get_num_threads@at@@YAHXZ\")] #[cfg_attr(unix, link_name = \"{NUM_THREADS}\")]"
        );
        workspace.write(
            "sys/src/lib.rs",
            &format!("unsafe extern \"C\" {{ {import} pub safe fn threads() -> i32; }}"),
        );
        workspace.write("bindings/src/lib.rs", "pub use sys::threads;");
        workspace.write("app/src/main.rs", MAIN);
        workspace.script("app", script);
        workspace
    }

    /// A path in the test's own temporary folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) -> PathBuf {
        write(self.root.join(relative), text)
    }

    /// `rest` follows the `[package]` table.
    pub fn manifest(&self, package: &str, rest: &str) {
        let below = |folder: &str| {
            format!(
                "{folder} = {{ package = \"{}_{folder}\", path = \"../{folder}\" }}",
                self.name
            )
        };
        let (name, dependency) = match package {
            "app" => (self.name.clone(), below("bindings")),
            "bindings" => (format!("{}_bindings", self.name), below("sys")),
            _ => (format!("{}_sys", self.name), String::new()),
        };
        let guard = format!(
            "torch-link-guard = {{ path = {:?} }}",
            repository().join("build-helper")
        );
        let guard = if package == "sys" { "" } else { &guard };
        let head = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{rest}\n"
        );
        self.write(
            &format!("{package}/Cargo.toml"),
            &format!("{head}[dependencies]\n{dependency}\n[build-dependencies]\n{guard}\n"),
        );
    }

    pub fn append(&self, relative: &str, text: &str) {
        let before = std::fs::read_to_string(self.root.join(relative)).unwrap();
        self.write(relative, &format!("{before}\n{text}\n"));
    }

    /// Gives the `sys` package torch-sys's name, and this version.
    pub fn name_torch_sys(&self, version: &str) {
        for file in ["sys/Cargo.toml", "bindings/Cargo.toml"] {
            let text = std::fs::read_to_string(self.root.join(file)).unwrap();
            let mut text = text.replace(&format!("{}_sys", self.name), "torch-sys");
            if file.starts_with("sys") {
                let own = text
                    .lines()
                    .find(|line| line.starts_with("version"))
                    .unwrap();
                text = text.replace(own, &format!("version = \"{version}\""));
            }
            self.write(file, &text);
        }
    }

    /// Has the program call a library that the linker finds and the loader does not.
    /// Cargo's inputs stay the same apart from main.rs.
    pub fn make_unloadable(&self) {
        shared_library(
            &self.libtorch.join("hidden/libgone.so"),
            "int gone(void) { return 0; }",
            &[],
        );
        let import = format!(
            "#[link(name = {:?}, modifiers = \"+verbatim\")] unsafe extern \"C\" {{ safe fn gone() -> i32; }}",
            "../hidden/libgone.so"
        );
        self.write(
            "app/src/main.rs",
            &format!("{import} fn main() {{ gone(); bindings::threads(); }}"),
        );
    }

    pub fn script(&self, package: &str, body: &str) {
        self.write(
            &format!("{package}/build.rs"),
            &format!("#![allow(unused_imports)] use torch_link_guard::*; fn main() {{ {body} }}"),
        );
    }

    /// `--target` keeps `RUSTFLAGS` away from the guard, which would be rebuilt for each value.
    pub fn cargo(&self, verb: &str) -> Command {
        let mut cargo = command("cargo");
        cargo
            .args([verb, "--offline", "--target", self.triple])
            .current_dir(self.root.join("app"));
        cargo
            .env("LIBTORCH", &self.libtorch)
            .env("CARGO_TARGET_DIR", &self.target);
        cargo
    }

    pub fn output_folder(&self, profile: &str) -> PathBuf {
        self.target.join(self.triple).join(profile)
    }

    pub fn binary(&self) -> PathBuf {
        let suffix = if self.triple.contains("windows") {
            ".exe"
        } else {
            ""
        };
        self.output_folder("debug")
            .join(format!("{}{suffix}", self.name))
    }
}

impl Drop for Workspace {
    /// The shared target folder would otherwise grow with every run.
    fn drop(&mut self) {
        let is_own = |path: &PathBuf| {
            let name = path.file_name().unwrap().to_string_lossy();
            let rest = name.trim_start_matches("lib").strip_prefix(&self.name);
            rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let everything = ["*/*/*", "*/*/*/*"]
            .map(|pattern| torch_link_guard_loader::files::expand(&self.target, pattern));
        for path in everything.concat().into_iter().filter(is_own) {
            let _ = std::fs::remove_dir_all(&path).or_else(|_| std::fs::remove_file(&path));
        }
    }
}

/// Commits the checkout as it is now to a new repository, and returns that one's URL.
pub fn git_snapshot(folder: &Path) -> String {
    std::fs::create_dir_all(folder).unwrap();
    let parts = [
        "Cargo.toml",
        "Cargo.lock",
        "LICENSE",
        "README.md",
        "build-helper",
        "example-app",
        "tests",
    ];
    let copy = "tar c --exclude=target \"$@\" | tar x -C \"$0\"";
    crate::succeed(
        command("sh")
            .args(["-c", copy])
            .arg(folder)
            .args(parts)
            .current_dir(repository()),
    );
    git_commit(folder)
}

/// Commits all that is in a folder, and returns its URL.
pub fn git_commit(folder: &Path) -> String {
    for arguments in [
        "init -q",
        "add -A",
        "-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm snapshot",
    ] {
        crate::succeed(
            command("git")
                .args(arguments.split(' '))
                .current_dir(folder),
        );
    }
    format!("file://{}", folder.display())
}
