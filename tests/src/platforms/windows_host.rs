//! Cargo, rustc, the linker and the command line as Windows programs. Every path that the user chooses holds
//! spaces and letters outside ASCII.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::windows::MSVC;
use super::windows_sdk::sdk;
use super::wine::{Wine, on_drive_z};
use super::{Cross, lasting, lock};
use crate::{Workspace, command, installed, once_per_run, repository, succeed};

pub const ODD: &str = "Zoë's 模型 (x64)";

pub struct WindowsHost {
    workspace: Workspace,
    pub wine: Wine,
    /// The DLLs are staged in a folder that all workspaces share.
    _turn: File,
}

impl Deref for WindowsHost {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl WindowsHost {
    pub fn new(script: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Self {
        let mut workspace = Workspace::new(script, |root| libtorch(&root.join(ODD)));
        let root = workspace.path(ODD);
        fs::rename(&workspace.root, &root).unwrap();
        (workspace.root, workspace.target) = (root, lasting(ODD).join("target"));
        workspace.write(
            "app/src/main.rs",
            "fn main() { print!(\"{}\", bindings::threads()); }",
        );
        let turn = lock("windows-host");
        prepare_tools();
        // An earlier test staged these. A DLL with an import library beside it is a procedural macro.
        for pattern in [
            "debug/*.dll",
            "debug/*/*.dll",
            "debug/.torch*",
            "debug/*/.torch*",
        ] {
            let files = torch_link_guard_loader::files::expand(&workspace.target, pattern);
            for file in files
                .iter()
                .filter(|file| !file.with_extension("dll.lib").exists())
            {
                fs::remove_file(file).unwrap();
            }
        }
        Self {
            workspace,
            wine: Wine::find(),
            _turn: turn,
        }
    }

    /// A program in the app's folder, with the variables of a shell that is set up to build.
    fn in_shell(&self, program: &Path) -> Command {
        let mut shell = self.wine.command(
            program,
            &[&rust().join("bin"), &lasting(ODD).join("linker")],
        );
        for name in [
            "CARGO",
            "RUSTC",
            "RUSTDOC",
            "RUSTUP_HOME",
            "RUSTUP_TOOLCHAIN",
        ] {
            shell.env_remove(name);
        }
        shell
            .current_dir(self.root.join("app"))
            .env("CARGO_HOME", on_drive_z(&lasting(ODD).join("cargo")))
            .env("CARGO_NET_OFFLINE", "true")
            .env("CARGO_TARGET_DIR", on_drive_z(&self.target))
            .env("LIB", on_drive_z(&sdk()))
            .env("LIBTORCH", on_drive_z(&self.libtorch));
        shell
    }

    pub fn cargo(&self, verb: &str) -> Command {
        let mut cargo = self.in_shell(&rust().join("bin/cargo.exe"));
        cargo.arg(verb);
        cargo
    }

    pub fn cli(&self, subcommand: &str) -> Command {
        let mut cli = self.in_shell(&CLI);
        cli.arg(subcommand);
        cli
    }

    pub fn binary(&self) -> PathBuf {
        self.target.join(format!("debug/{}.exe", self.name))
    }
}

fn rust() -> PathBuf {
    installed("rust-windows").join("Library")
}

/// lld under the name that rustc looks for, and a home for Cargo that shares this machine's crates.
fn prepare_tools() {
    let (linker, home) = (
        lasting(ODD).join("linker/link.exe"),
        lasting(ODD).join("cargo"),
    );
    if linker.exists() {
        return;
    }
    let own = std::env::var_os("CARGO_HOME").map_or_else(
        || std::env::home_dir().unwrap().join(".cargo"),
        PathBuf::from,
    );
    let _ = fs::remove_dir_all(&home);
    fs::create_dir_all(&home).unwrap();
    for name in ["registry", "config.toml"]
        .iter()
        .filter(|name| own.join(name).exists())
    {
        succeed(command("ln").arg("-s").arg(own.join(name)).arg(&home));
    }
    fs::create_dir_all(linker.parent().unwrap()).unwrap();
    let lld = rust().join(format!("lib/rustlib/{MSVC}/bin/rust-lld.exe"));
    succeed(command("cp").arg(lld).arg(linker));
}

/// Cross-built, which is quicker.
static CLI: LazyLock<PathBuf> = LazyLock::new(|| {
    let (mut cargo, target) = (Cross::find().select(command("cargo")), lasting("hosts"));
    cargo
        .args([
            "build",
            "--locked",
            "--package=torch-link-guard-cli",
            "--target",
            MSVC,
        ])
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER", "lld-link")
        .env("LIB", sdk());
    once_per_run("windows-cli", || {
        succeed(cargo.current_dir(repository()));
    });
    target.join(MSVC).join("debug/torch-link-guard.exe")
});
