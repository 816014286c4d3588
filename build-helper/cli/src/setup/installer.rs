//! Has uv or pip put a build into a folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use torch_link_guard_core::catalog::{Build, PYTORCH_INDEX, WHEEL_PYTHON};
use torch_link_guard_core::environment::Environment;

use crate::interrupt;

const INDEX_VARIABLE: &str = "TORCH_LINK_GUARD_TORCH_INDEX";

pub struct Installer<'a> {
    program: PathBuf,
    /// The words before `install`.
    prefix: &'static [&'static str],
    is_uv: bool,
    environment: &'a Environment,
}

/// PyTorch's own index or its mirror, for a build that PyPI lacks.
pub fn index_of(build: &Build, environment: &Environment) -> Option<String> {
    let mirror = environment.path(INDEX_VARIABLE);
    let base = mirror
        .as_ref()
        .map_or(PYTORCH_INDEX.into(), |own| own.to_string_lossy());
    Some(format!(
        "{}/{}",
        base.trim().trim_end_matches('/'),
        build.label()?
    ))
}

impl<'a> Installer<'a> {
    /// uv is faster, but it does not read pip's settings. So pip wins where only it has been given an index.
    pub fn find(environment: &'a Environment) -> anyhow::Result<Self> {
        let found = |name: &str, prefix: &'static [&'static str]| {
            Some(Self {
                program: environment.program(name)?,
                prefix,
                is_uv: name == "uv",
                environment,
            })
        };
        let uv = found("uv", &["pip"]);
        let uv_has_index = [
            "UV_DEFAULT_INDEX",
            "UV_INDEX_URL",
            "UV_INDEX",
            "UV_FIND_LINKS",
            "UV_CONFIG_FILE",
        ]
        .iter()
        .any(|name| environment.path(name).is_some());
        if uv_has_index && let Some(uv) = uv {
            return Ok(uv);
        }
        let modules = ["python3", "python", "py"].map(|name| found(name, &["-m", "pip"]));
        let programs = ["pip3", "pip"].map(|name| found(name, &[]));
        let mut pips = modules.into_iter().chain(programs).flatten();
        let pip = pips.find(|pip| pip.ask(&["--version"]).is_some());
        let has_index = |pip: &Self| {
            let settings = pip.ask(&["config", "list"]).unwrap_or_default();
            ["index-url=", "no-index=", "proxy="]
                .iter()
                .any(|key| settings.contains(key))
        };
        pip.filter(|pip| uv.is_none() || has_index(pip))
            .or(uv)
            .context(
                "neither uv nor pip is on PATH, and one of them has to download libtorch: \
             install uv (https://docs.astral.sh/uv/getting-started/installation/), \
             or pip (on Debian and Ubuntu: apt install python3-pip)",
            )
    }

    fn ask(&self, words: &[&str]) -> Option<String> {
        let arguments = [self.prefix, words].concat();
        self.environment.ask(&self.program, &arguments).ok()
    }

    /// `scratch` is for unpacking, as the usual temporary folder is often too small.
    pub fn install(&self, build: &Build, site: &Path, scratch: &Path) -> anyhow::Result<()> {
        let mut command = Command::new(&self.program);
        command
            .args(self.prefix)
            .args(["install", "--target"])
            .arg(site);
        // No Python has to import it, and the installed one may be too new or too old for the wheel.
        command.args(["--python-version", WHEEL_PYTHON, "--only-binary", ":all:"]);
        if !self.is_uv {
            command.args(["--no-compile", "--no-cache-dir", "--no-user"]);
        }
        // An extra index leaves the user's own in force. Only one of them has this version.
        let index = index_of(build, self.environment);
        if let Some(index) = &index {
            command.args(["--extra-index-url", index]);
            command.args(self.is_uv.then_some("--index-strategy=unsafe-first-match"));
        }
        // To `==2.15.0`, a 2.15.0+cpu from another index is good enough.
        let requirement = format!("torch==={}", build.wheel_version());
        command
            .arg(&requirement)
            .envs(self.environment.variables())
            .envs(["TMPDIR", "TEMP", "TMP"].map(|name| (name, scratch)))
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .env_remove("UV_TORCH_BACKEND")
            .stdin(Stdio::inherit())
            .stdout(std::io::stderr());
        let name = if self.is_uv { "uv" } else { "pip" };
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        let status = loop {
            if let Err(error) = interrupt::check() {
                let _ = child.kill();
                let _ = child.wait();
                return Err(error);
            }
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(50)),
            }
        };
        interrupt::check()?;
        let hint = index.map(|_| {
            format!(
                ". Where PyTorch's index is out of reach, name a mirror of it in {INDEX_VARIABLE}"
            )
        });
        ensure!(
            status.success(),
            "{name} could not install {requirement} ({status}); its message is above, and nothing was changed{}",
            hint.unwrap_or_default()
        );
        Ok(())
    }
}
