//! Running programs, the command line among them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// A command that none of the developer's own libtorch, Cargo or nextest settings reach.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    const PRIVATE: &[&str] = &[
        "LIBTORCH",
        "TORCH_",
        "LD_",
        "RUSTFLAGS",
        "CARGO_TARGET",
        "CARGO_BUILD",
        "CARGO_ENCODED",
        "CARGO_PKG",
        "CARGO_MANIFEST",
        "CARGO_BIN_EXE",
        "NEXTEST",
        "__NEXTEST",
        "VIRTUAL_ENV",
        "CONDA_",
        "CUDA_",
        "CUDNN_",
        "PYTHONPATH",
        "CARGO_TERM",
        "CLICOLOR",
        "NO_COLOR",
    ];
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if PRIVATE
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    // The developer's own cache holds the installs that their projects link to.
    command.env("TORCH_LINK_GUARD_CACHE", crate::cache());
    command.stdin(Stdio::null());
    command
}

/// The current `PATH` with `folder` in front.
pub fn first_on_path(folder: &Path) -> std::ffi::OsString {
    let rest = std::env::var_os("PATH").unwrap();
    std::env::join_paths(
        [folder.to_owned()]
            .into_iter()
            .chain(std::env::split_paths(&rest)),
    )
    .unwrap()
}

#[derive(Debug)]
pub struct Ran {
    /// None after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that a build passed, and that the guard said nothing.
    #[track_caller]
    pub fn quiet(self) -> Self {
        let is_guards = |line: &str| line.contains("warning[") || line.contains("@0.1.0: [");
        assert!(!self.stderr.lines().any(is_guards), "{}", self.stderr);
        self.ok()
    }

    /// Asserts that a build passed with this warning, from the build script or the hook.
    #[track_caller]
    pub fn warned(self, code: &str) -> Self {
        assert!(
            self.stderr.contains(&format!("[{code}]")),
            "wanted {code}: {}",
            self.stderr
        );
        self.ok()
    }

    /// Asserts that a build or command failed with this code, and that it names something.
    #[track_caller]
    pub fn refused(self, code: &str, naming: &str) -> Self {
        let text = format!("{}{}", self.stdout, self.stderr);
        assert!(
            self.status != Some(0) && text.contains(&format!("error[{code}]")),
            "wanted {code}: {text}"
        );
        assert!(
            text.contains(naming) && !text.contains("panicked"),
            "wanted {naming}: {text}"
        );
        self
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        status: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Ran {
    run(command).ok()
}

/// Asserts that a command could not run, and says why.
#[track_caller]
pub fn declines(command: &mut Command, naming: &str) {
    let ran = run(command);
    assert!(
        ran.status == Some(2) && ran.stderr.contains(naming),
        "{ran:?}"
    );
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = path.as_ref();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Never through a hard link into a shared install.
    let _ = std::fs::remove_file(path);
    std::fs::write(path, contents).unwrap();
    path.to_owned()
}

pub fn shell_script(path: impl AsRef<Path>, body: &str) -> PathBuf {
    let path = write(path, format!("#!/bin/sh\n{body}\n"));
    succeed(command("chmod").arg("+x").arg(&path));
    path
}

/// The files that a program which prints its memory map really loads, by name. None if it fails.
pub fn mapped(program: &Path, variables: &[(&str, &OsStr)]) -> Option<BTreeMap<String, PathBuf>> {
    let ran = run(Command::new(program)
        .env_clear()
        .envs(variables.iter().copied()));
    (ran.status == Some(0)).then(|| files_in_map(&ran.stdout))
}

/// The files in a memory map, by name.
pub fn files_in_map(map: &str) -> BTreeMap<String, PathBuf> {
    let paths = map
        .lines()
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    paths
        .map(|path| {
            (
                path.file_name().unwrap().to_string_lossy().into_owned(),
                path,
            )
        })
        .collect()
}

/// Runs a program that prints its memory map, and holds that against a CUDA install.
#[track_caller]
pub fn assert_loads_cuda(binary: &Path, libtorch: &Path, variables: &[(&str, &OsStr)]) {
    let files = mapped(binary, variables).expect("the program does not start");
    for name in ["libtorch_cuda.so", "libtorch_cpu.so", "libc10.so"] {
        assert_eq!(
            files.get(name),
            Some(&libtorch.join("lib").join(name).canonicalize().unwrap())
        );
    }
}

/// The target folder of the running test or benchmark.
pub fn target_folder() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(3)
        .unwrap()
        .to_owned()
}

/// Builds the command line, in release mode for a benchmark.
pub fn cli_path() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let (profile, folder) = if cfg!(debug_assertions) {
            ("dev", "debug")
        } else {
            ("release", "release")
        };
        let mut cargo = command("cargo");
        cargo
            .args([
                "build",
                "--bin",
                "torch-link-guard",
                "--profile",
                profile,
                "--target-dir",
            ])
            .arg(target_folder());
        crate::once_per_run("cli", || {
            succeed(cargo.current_dir(crate::repository()));
        });
        target_folder().join(folder).join("torch-link-guard")
    });
    &BUILT
}

pub fn cli(subcommand: &str) -> Command {
    let mut cli = command(cli_path());
    cli.arg(subcommand);
    cli
}

pub fn bundle(input: &Path, out: &Path) -> Command {
    let mut bundle = cli("bundle");
    bundle.arg(input).arg("--out").arg(out);
    bundle
}

/// The JSON of `doctor`, or of `check` for its first file.
#[derive(Debug)]
pub struct Answer {
    pub status: i32,
    pub json: Value,
}

#[track_caller]
pub fn answer(command: &mut Command) -> Answer {
    let ran = run(command.arg("--json"));
    assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    Answer {
        status: ran.status.unwrap(),
        json: json.pointer("/files/0").unwrap_or(&json).clone(),
    }
}

impl Answer {
    pub fn codes(&self, severity: &str) -> Vec<&str> {
        let all = self.json["diagnostics"].as_array().unwrap().iter();
        all.filter(|found| found["severity"] == severity)
            .map(|found| found["code"].as_str().unwrap())
            .collect()
    }

    /// Returns the names of the trial's steps that passed.
    pub fn steps(&self) -> Vec<&str> {
        let steps = self.json["trial"]["steps"].as_array().unwrap().iter();
        steps
            .filter(|step| step["ok"] == true)
            .map(|step| step["name"].as_str().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        assert_eq!(
            self.status, 0,
            "false alarm: {:#}",
            self.json["diagnostics"]
        );
        self
    }

    /// Asserts that there is no warning either, except that this machine has no driver.
    #[track_caller]
    pub fn quiet(self) -> Self {
        let is_quiet = self
            .codes("warning")
            .iter()
            .all(|code| *code == "driver-missing");
        assert!(is_quiet, "false alarm: {:#}", self.json["diagnostics"]);
        self.passes()
    }

    /// Asserts that this is the only kind of error, and returns its fix.
    #[track_caller]
    pub fn fails(&self, code: &str, naming: &str) -> String {
        let errors = self.codes("error");
        assert!(
            self.status == 1 && errors.iter().all(|found| *found == code),
            "wanted {code}: {:#}",
            self.json["diagnostics"]
        );
        self.fix_of(code, naming)
    }

    #[track_caller]
    pub fn warns(&self, code: &str, naming: &str) -> String {
        assert!(
            self.status == 0 && self.codes("warning").contains(&code),
            "wanted {code}: {:#}",
            self.json["diagnostics"]
        );
        self.fix_of(code, naming)
    }

    #[track_caller]
    fn fix_of(&self, code: &str, naming: &str) -> String {
        let all = self.json["diagnostics"].as_array().unwrap();
        let found = all
            .iter()
            .find(|found| found["code"] == code && found.to_string().contains(naming));
        let fix = found.unwrap_or_else(|| panic!("{code} does not name {naming}: {all:#?}"))["fix"]
            .as_str()
            .unwrap();
        assert!(!fix.is_empty());
        fix.to_owned()
    }
}
