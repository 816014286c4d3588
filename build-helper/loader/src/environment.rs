//! All reading of environment variables, and all queries of other programs, go through this module.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const PROGRAM_TIME_LIMIT: Duration = Duration::from_secs(15);

/// A snapshot of the environment variables. It records which of them were read with [`get`](Self::get).
#[derive(Clone, Debug, Default)]
pub struct Environment {
    variables: HashMap<OsString, OsString>,
    consulted: RefCell<BTreeSet<String>>,
}

impl Environment {
    #[expect(
        clippy::disallowed_methods,
        reason = "this is the one place that reads them"
    )]
    pub fn of_process() -> Self {
        let mut environment = Self::default();
        for (name, value) in std::env::vars_os() {
            environment.set(name, value);
        }
        environment
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl Into<OsString>) {
        self.variables.insert(key(name.as_ref()), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.variables.remove(&key(name.as_ref()));
    }

    /// Reads a variable and records its name, so that a build script can run again when the variable changes.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.consulted.borrow_mut().insert(name.to_owned());
        self.get_untracked(name)
    }

    /// Reads a variable that Cargo tracks itself, or that changes too often to track.
    pub fn get_untracked(&self, name: &str) -> Option<&OsStr> {
        self.variables
            .get(&key(name.as_ref()))
            .map(OsString::as_os_str)
    }

    /// Reads a variable as a path, like [`get`](Self::get). An empty value counts as unset.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.get_untracked("HOME")
            .or_else(|| self.get_untracked("USERPROFILE"))
            .map(PathBuf::from)
    }

    /// Returns the names of all variables, except names that a Cargo directive could not carry.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let is_plain = |name: &&str| {
            name.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        self.variables
            .keys()
            .filter_map(|name| name.to_str())
            .filter(is_plain)
    }

    /// Returns all variables, for starting a program by other means than [`ask`](Self::ask).
    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    /// Returns the names of the variables that were read with [`get`](Self::get).
    pub fn consulted(&self) -> Vec<String> {
        self.consulted.borrow().iter().cloned().collect()
    }

    /// Returns every program with this name on `PATH`, in order. A name that includes a folder is used as it is.
    pub fn programs(&self, name: impl AsRef<OsStr>) -> Vec<PathBuf> {
        self.programs_in(name, "PATH")
    }

    /// Returns every program with this name in the folders that `variable` lists, in order.
    pub fn programs_in(&self, name: impl AsRef<OsStr>, variable: &str) -> Vec<PathBuf> {
        let programs = which::which_in_all(name.as_ref(), self.get_untracked(variable), ".");
        programs.into_iter().flatten().collect()
    }

    pub fn program(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(name, self.get_untracked("PATH"), ".").ok()
    }

    /// Returns the Cargo that started this program, or else the one on `PATH`.
    pub fn cargo(&self) -> Option<PathBuf> {
        let named = self.get_untracked("CARGO").filter(|path| !path.is_empty());
        named.map(PathBuf::from).or_else(|| self.program("cargo"))
    }

    /// Runs a program, and returns its stdout and stderr together. If the program fails, the error is
    /// its last line. There is a time limit, since a tool that queries a broken driver can hang.
    pub fn ask<A: AsRef<OsStr>>(&self, program: &Path, arguments: &[A]) -> Result<String, String> {
        self.ask_with_full_error(program, arguments)
            .map_err(last_line)
    }

    /// Runs a program like [`ask`](Self::ask). If the program fails, the error is all of its output.
    pub fn ask_with_full_error<A: AsRef<OsStr>>(
        &self,
        program: &Path,
        arguments: &[A],
    ) -> Result<String, String> {
        self.capture_output(Command::new(program).args(arguments))
    }

    /// Runs a program like [`ask`](Self::ask), with `folder` as its working folder.
    pub fn ask_in<A: AsRef<OsStr>>(
        &self,
        folder: &Path,
        program: &Path,
        arguments: &[A],
    ) -> Result<String, String> {
        let program = std::path::absolute(program).map_err(|error| error.to_string())?;
        self.capture_output(Command::new(program).args(arguments).current_dir(folder))
            .map_err(last_line)
    }

    fn capture_output(&self, command: &mut Command) -> Result<String, String> {
        let (mut reader, writer) = std::io::pipe().map_err(|error| error.to_string())?;
        let errors = writer.try_clone().map_err(|error| error.to_string())?;
        let mut child = command
            .envs(&self.variables)
            .stdin(Stdio::null())
            .stdout(writer)
            .stderr(errors)
            .spawn()
            .map_err(|error| error.to_string())?;
        // The command still has the pipe's write end open, so the reader would never see the end of the output.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, receiver) = mpsc::channel();
        let reading = std::thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = reader.by_ref().take(1 << 22).read_to_end(&mut bytes);
            let _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
        });
        if let Err(error) = reading {
            let _ = child.kill();
            return Err(error.to_string());
        }
        let Ok(text) = receiver.recv_timeout(PROGRAM_TIME_LIMIT) else {
            let _ = child.kill();
            return Err(format!(
                "no answer within {} seconds",
                PROGRAM_TIME_LIMIT.as_secs()
            ));
        };
        match child.wait() {
            Ok(status) if status.success() => Ok(text),
            _ if text.trim().is_empty() => Err("it failed without a message".to_owned()),
            _ => Err(text.trim().to_owned()),
        }
    }
}

fn last_line(text: String) -> String {
    text.lines().last().unwrap_or_default().to_owned()
}

fn key(name: &OsStr) -> OsString {
    if cfg!(windows) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}
