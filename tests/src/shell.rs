//! A user's shell, in which something is broken and then mended as the command line says.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use crate::{
    Answer, KEEP_CUDA, Ran, answer, c_program, cli_path, command, cuda_wheel_twin, first_on_path,
    rpath, run, scratch, write,
};

pub struct Shell {
    /// The working folder. Its name needs quoting.
    pub root: PathBuf,
    variables: BTreeMap<OsString, OsString>,
    folder: tempfile::TempDir,
}

/// A program that fails, with what the command line says about it.
#[must_use = "mend it"]
pub struct Fault<'a> {
    pub fix: String,
    pub commands: Vec<String>,
    /// The whole diagnostic, as JSON.
    text: String,
    shell: &'a mut Shell,
    program: String,
    arguments: String,
}

impl Default for Shell {
    fn default() -> Self {
        let folder = scratch();
        let root = folder.path().join("it's here");
        std::fs::create_dir(&root).unwrap();
        let removed: Vec<OsString> = command("sh")
            .get_envs()
            .map(|(name, _)| name.to_owned())
            .collect();
        let variables = std::env::vars_os()
            .filter(|(name, _)| !removed.contains(name))
            .collect();
        let mut shell = Self {
            root,
            variables,
            folder,
        };
        shell.set("TORCH_LINK_GUARD_CACHE", crate::cache());
        shell.set("PATH", first_on_path(cli_path().parent().unwrap()));
        shell
    }
}

impl Shell {
    pub fn at(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Builds `app`, which also runs `body`, on a twin of the real CUDA wheel. Returns the twin.
    pub fn app_on_wheel_twin(&self, body: &str) -> PathBuf {
        let torch = cuda_wheel_twin(&self.root);
        let flags = [KEEP_CUDA, &rpath(&torch.join("lib"))];
        c_program(&self.at("app"), &torch, &flags, body);
        torch
    }

    /// A path without spaces, as `LD_PRELOAD` needs.
    pub fn plain(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) -> PathBuf {
        write(self.at(relative), text)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables
            .insert(name.into(), value.as_ref().to_owned());
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut sh = command("/bin/sh");
        sh.args(["-ec", script, "sh"])
            .env_clear()
            .envs(&self.variables)
            .current_dir(&self.root);
        sh
    }

    pub fn run(&self, script: &str) -> Ran {
        run(&mut self.sh(script))
    }

    /// Runs lines that must succeed, and keeps the variables that they leave.
    #[track_caller]
    pub fn enter(&mut self, script: &str) {
        let stdout = self
            .run(&format!("{{\n{script}\n}} >&2\nenv -0"))
            .ok()
            .stdout;
        let pairs = stdout.split('\0').filter_map(|pair| pair.split_once('='));
        self.variables = pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
    }

    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Answer {
        answer(&mut self.sh(&format!("torch-link-guard {arguments} \"$@\"")))
    }

    /// Asserts that `program` runs, and that the command line has nothing against it.
    #[track_caller]
    pub fn is_sound(&self, program: &str, arguments: &str) {
        self.run(program).ok();
        self.ask(arguments).quiet();
    }

    /// Asserts that `program` fails, and that the command line gives `code` as the reason.
    #[track_caller]
    pub fn fault(&mut self, code: &str, program: &str, arguments: &str) -> Fault<'_> {
        assert_ne!(self.run(program).status, Some(0), "{program} works");
        let all = self.ask(arguments).json["diagnostics"].take();
        let found = all
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["code"] == code && found["severity"] != "note");
        let found = found.unwrap_or_else(|| panic!("wanted {code}: {all:#}"));
        Fault {
            fix: found["fix"].as_str().unwrap().to_owned(),
            commands: serde_json::from_value(found["commands"].clone()).unwrap(),
            text: found.to_string(),
            shell: self,
            program: program.to_owned(),
            arguments: arguments.to_owned(),
        }
    }
}

impl Fault<'_> {
    #[track_caller]
    pub fn naming(self, text: &str) -> Self {
        assert!(self.text.contains(text), "wanted {text}: {}", self.text);
        self
    }

    /// The first word of the fix that starts like this.
    #[track_caller]
    pub fn flag(&self, start: &str) -> String {
        let word = self
            .fix
            .split_whitespace()
            .find(|word| word.starts_with(start));
        word.unwrap_or_else(|| panic!("no {start} in {}", self.fix))
            .to_owned()
    }

    #[track_caller]
    pub fn mend_by_commands(self) {
        assert!(!self.commands.is_empty(), "{}", self.text);
        let script = self.commands.join("\n");
        self.mend_by_hand("", &script);
    }

    /// `script` does what the fix says in `words`.
    #[track_caller]
    pub fn mend_by_hand(self, words: &str, script: &str) {
        assert!(self.fix.contains(words), "wanted {words}: {}", self.fix);
        self.shell.enter(script);
        self.shell.is_sound(&self.program, &self.arguments);
    }
}
