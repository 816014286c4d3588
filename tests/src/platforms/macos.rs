//! Apple's linker and tools, stand-in dylibs, and an SDK that holds only a stub of libSystem.

use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_loader::{files, paths};

use super::{Cross, lasting, object_file, text};
use crate::{NUM_THREADS, TORCH, command, installed, succeed, tool, write, write_version};

pub const DARWIN: &str = "aarch64-apple-darwin";

/// A text stub for a library that exists only in the shared cache.
pub fn stub(path: &Path, install_name: &str, symbols: &str) -> PathBuf {
    let targets = "targets: [ arm64-macos, x86_64-macos ]";
    let exports = format!("exports:\n  - {targets}\n    symbols: [ {symbols} ]");
    write(
        path,
        format!(
            "--- !tapi-tbd\ntbd-version: 4\n{targets}\ninstall-name: '{install_name}'\n{exports}\n...\n"
        ),
    )
}

/// The least of libSystem that a link needs.
pub fn system_stub(path: &Path) -> PathBuf {
    stub(path, "/usr/lib/libSystem.B.dylib", "dyld_stub_binder")
}

/// lld in the role of Apple's linker, for this release of macOS and its SDK.
pub fn ld64(lld: &Path, cpu: &str, release: &str) -> Command {
    let mut link = command(lld);
    link.args(["-flavor", "darwin", "-arch", cpu]);
    link.args(["-platform_version", "macos", release, release]);
    link
}

/// One of Apple's own tools, such as `otool`.
pub fn apple(name: &str) -> Command {
    command(installed("apple-tools").join(format!("bin/arm64-apple-darwin20.0.0-{name}")))
}

pub struct Mac(pub Cross);

impl Mac {
    pub fn find() -> Self {
        tool("clang");
        Self(Cross::find())
    }

    /// A folder in which clang finds Apple's linker as `ld`.
    pub fn toolchain(&self) -> PathBuf {
        let folder = lasting("apple-toolchain");
        let _lock = super::lock("apple");
        if !folder.join("ld").exists() {
            std::fs::create_dir_all(&folder).unwrap();
            succeed(
                command("ln")
                    .arg("-sf")
                    .arg(apple("ld").get_program())
                    .arg(folder.join("ld")),
            );
        }
        folder
    }

    /// A program, or a dylib whose install name is `@rpath/` and its file name.
    pub fn link(&self, path: &Path, source: &str, flags: &[&str]) -> PathBuf {
        self.link_for("arm64", path, source, flags)
    }

    pub fn link_for(&self, cpu: &str, path: &Path, source: &str, flags: &[&str]) -> PathBuf {
        let work = tempfile::tempdir().unwrap();
        let object = object_file(
            &work.path().join("code.c"),
            &format!("{cpu}-apple-macos11"),
            source,
        );
        std::fs::remove_file(write(path, "")).unwrap();
        let mut link = ld64(&self.0.llvm("rust-lld"), cpu, "11.0");
        link.args(["-o", text(path)]);
        if path
            .extension()
            .is_some_and(|extension| extension == "dylib")
        {
            link.args([
                "-dylib",
                "-install_name",
                &format!("@rpath/{}", paths::name_of(path).display()),
            ]);
        }
        let system = system_stub(&work.path().join("libSystem.tbd"));
        succeed(
            link.arg(object)
                .args(flags)
                .arg(system)
                .arg("-L")
                .arg(path.parent().unwrap()),
        );
        path.to_owned()
    }

    pub fn libtorch(&self, root: &Path) -> PathBuf {
        let lib = root.join("lib");
        self.link(
            &lib.join("libc10.dylib"),
            "int c10(void) { return 1; }",
            &[],
        );
        let source = format!("int c10(void); int {NUM_THREADS}(void) {{ return c10(); }}");
        self.link(
            &lib.join("libtorch_cpu.dylib"),
            &source,
            &["-lc10", "-rpath", "@loader_path"],
        );
        self.link(
            &lib.join("libtorch.dylib"),
            "",
            &["-ltorch_cpu", "-rpath", "@loader_path"],
        );
        write_version(root, TORCH);
        root.to_owned()
    }

    /// An SDK whose libSystem has every C function that Rust's standard library calls.
    pub fn sdk(&self, root: &Path) -> PathBuf {
        let std = files::expand(&self.0.0, &format!("lib/rustlib/{DARWIN}/lib/*.rlib"));
        let is_runtime = |path: &&PathBuf| {
            ["/libstd-", "/libpanic_", "/libcore-"]
                .iter()
                .any(|name| text(path).contains(name))
        };
        let listing = succeed(
            command(self.0.llvm("llvm-nm"))
                .arg("-uj")
                .args(std.iter().filter(is_runtime)),
        )
        .stdout;
        let is_c = |name: &&str| {
            name.starts_with('_')
                && !["__ZN", "__R", "_rust_", "___rust"]
                    .iter()
                    .any(|start| name.starts_with(start))
        };
        let mut symbols: Vec<&str> = listing.lines().filter(is_c).collect();
        // Code generation adds these.
        symbols.extend([
            "__Unwind_Resume",
            "_bzero",
            "_memcmp",
            "_memcpy",
            "_memmove",
            "_memset",
        ]);
        symbols.extend([
            "dyld_stub_binder",
            "__tlv_bootstrap",
            "__dyld_image_count",
            "__dyld_get_image_name",
        ]);
        for name in ["System", "c", "m"] {
            stub(
                &root.join(format!("usr/lib/lib{name}.tbd")),
                "/usr/lib/libSystem.B.dylib",
                &symbols.join(", "),
            );
        }
        root.to_owned()
    }

    /// The load commands of every slice.
    pub fn commands(&self, file: &Path) -> String {
        succeed(apple("otool").args(["-arch", "all", "-l"]).arg(file)).stdout
    }
}
