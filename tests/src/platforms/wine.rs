//! Wine, with Microsoft's own C++ runtime.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use torch_link_guard_loader::files::expand;

use super::{lasting, lock, text};
use crate::{Ran, command, installed, run};

/// A path as Windows programs see it.
pub fn on_drive_z(path: &Path) -> String {
    format!("Z:{}", text(path).replace('/', "\\"))
}

pub struct Wine {
    programs: PathBuf,
    prefix: PathBuf,
    runtime: Vec<PathBuf>,
}

impl Wine {
    pub fn find() -> Self {
        let wine = Self {
            programs: installed("wine-10").join("usr/lib/wine"),
            prefix: lasting("wine-10"),
            runtime: expand(&installed("vc-runtime"), "*.dll"),
        };
        wine.boot();
        wine
    }

    pub fn loader(&self) -> PathBuf {
        self.programs.join("wine64")
    }

    /// Wine's services would inherit the pipes of the first program, and keep its caller waiting.
    pub fn boot(&self) {
        let _lock = lock("wine");
        let succeeds = |program: &str, arguments: &[&str]| {
            let mut process = command(self.programs.join(program));
            let process = self.select(process.args(arguments), &[]);
            let status = process.stdout(Stdio::null()).stderr(Stdio::null()).status();
            status.unwrap().success()
        };
        std::fs::create_dir_all(&self.prefix).unwrap();
        // This fails if a server is running. A new one leaves when it has been idle for so many seconds,
        // and kills a program that starts just then, so that must be longer than any build between two programs.
        if succeeds("wineserver64", &["-p300"]) {
            assert!(
                succeeds("wine64", &["cmd", "/c", "exit"]),
                "Wine cannot start"
            );
            for dll in &self.runtime {
                let system = self.drive().join("windows/system32");
                crate::write(
                    system.join(dll.file_name().unwrap()),
                    std::fs::read(dll).unwrap(),
                );
            }
        }
    }

    pub fn drive(&self) -> PathBuf {
        self.prefix.join("drive_c")
    }

    /// `path` is put on the Windows `PATH`.
    pub fn select<'a>(&self, command: &'a mut Command, path: &[&Path]) -> &'a mut Command {
        let path: Vec<String> = path.iter().map(|folder| on_drive_z(folder)).collect();
        let names = self.runtime.iter().map(|dll| dll.file_stem().unwrap());
        let native: Vec<&str> = names.map(|name| name.to_str().unwrap()).collect();
        // No desktop, no offers to download Mono and Gecko, and no debugger after a crash.
        let disabled = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=";
        command
            .env_remove("DISPLAY")
            .env(
                "WINEDLLOVERRIDES",
                format!("{disabled};{}=n", native.join(",")),
            )
            .env("WINELOADER", self.loader())
            .env("WINESERVER", self.programs.join("wineserver64"))
            .env("WINEPREFIX", &self.prefix)
            .env("WINEPATH", path.join(";"))
            .env("WINEDEBUG", "-all")
            .env("LC_ALL", "C.UTF-8")
            // Intel's OpenMP asks for a CPU topology that Wine does not give.
            .env("KMP_AFFINITY", "disabled")
    }

    pub fn command(&self, program: &Path, path: &[&Path]) -> Command {
        self.boot();
        let mut wine = command(self.loader());
        self.select(wine.arg(program), path);
        wine
    }

    pub fn run(&self, program: &Path, path: &[&Path]) -> Ran {
        run(&mut self.command(program, path))
    }
}
