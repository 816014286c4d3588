//! `doctor` sees the project as Cargo does, which is the oracle here. Nothing is compiled.

mod dependencies;
mod side_effects;
mod workspace;

use std::path::PathBuf;
use std::process::Command;

use torch_link_guard_loader::files;
use torch_link_guard_tests::*;

const LINK: &str = "fn main() { torch_link_guard::link(); } // not link_for_dependents()";

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        // Not `scratch()`, which lies inside this repository's workspace.
        let desk = Self(tempfile::tempdir().unwrap());
        cuda_stand_in(&desk.path("torch"));
        desk
    }

    fn path(&self, relative: &str) -> PathBuf {
        files::real(self.0.path()).join(relative)
    }

    fn put(&self, relative: &str, text: &str) {
        write(
            self.path(relative),
            text.replace('@', self.path("").to_str().unwrap()),
        );
    }

    /// Named after its folder. In `rest`, `@` stands for the desk.
    fn package(&self, folder: &str, source: &str, rest: &str) {
        let name = folder.rsplit('/').next().unwrap();
        self.put(&format!("{folder}/src/{source}"), "");
        self.put(
            &format!("{folder}/Cargo.toml"),
            &format!("[package]\nname = '{name}'\nversion = '{TCH}.0'\nedition = '2021'\n{rest}"),
        );
    }

    fn prepare(&self, mut command: Command, folder: &str) -> Command {
        command
            .current_dir(self.path(folder))
            .env("CARGO_HOME", self.path("cargo-home"));
        command
    }

    fn shell(&self, folder: &str, line: &str) -> String {
        succeed(self.prepare(command("sh"), folder).args(["-ec", line])).stdout
    }

    fn doctor(&self, folder: &str) -> Command {
        let mut doctor = self.prepare(cli("doctor"), folder);
        doctor.env("LIBTORCH", self.path("torch"));
        doctor
    }

    fn unguarded(&self, folder: &str) -> Vec<String> {
        unguarded(&mut self.doctor(folder))
    }

    /// A repository in which `wrapper` reaches torch-sys through `model`, which has this script.
    fn repository(&self, script: &str) {
        self.put("git/Cargo.toml", "[workspace]\nmembers = ['crates/*']");
        self.package("git/crates/torch-sys", "lib.rs", "");
        self.package("git/crates/torch-link-guard", "lib.rs", "");
        self.package(
            "git/crates/model",
            "lib.rs",
            "[dependencies]\ntorch-sys.path = '../torch-sys'\n\
             [build-dependencies]\ntorch-link-guard.path = '../torch-link-guard'",
        );
        self.put("git/crates/model/build.rs", script);
        for (name, table) in [
            ("wrapper", "dependencies"),
            ("generated", "build-dependencies"),
        ] {
            let rest = format!("[{table}]\nmodel.path = '../model'");
            self.package(&format!("git/crates/{name}"), "lib.rs", &rest);
        }
        self.package(
            "git/crates/macros",
            "lib.rs",
            "[lib]\nproc-macro = true\n[dependencies]\nmodel.path = '../model'",
        );
        self.shell(
            "git",
            "git init -q; git add .; git -c user.name=x -c user.email=x@example.com commit -qm x",
        );
    }

    /// Returns whether Cargo links torch-sys into the program.
    fn app(&self, rest: &str) -> bool {
        self.package("app", "main.rs", rest);
        self.shell(
            "app",
            "rm -f Cargo.lock; cargo tree --edges normal,no-proc-macro",
        )
        .contains("torch-sys")
    }
}

/// The folder names of the packages that are told to call the guard.
fn unguarded(doctor: &mut Command) -> Vec<String> {
    let json = answer(doctor).json;
    let all = json["diagnostics"].as_array().unwrap().iter();
    let mut names: Vec<String> = all
        .filter(|found| found["code"] == "guard-not-called")
        .map(|found| found["evidence"][0]["text"].as_str().unwrap())
        .map(|folder| folder.rsplit('/').next().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

fn from_git(table: &str, name: &str) -> String {
    format!("[{table}]\nused = {{ package = '{name}', git = 'file://@git' }}\n")
}
