//! Installs a build into a folder with uv or pip.

mod pip_settings;
mod requirements;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use pip_settings::PipSettings;
use torch_link_guard_core::catalog::{Build, PYTORCH_INDEX};
use torch_link_guard_loader::environment::Environment;

use crate::interrupt;

const INDEX_VARIABLE: &str = "TORCH_LINK_GUARD_TORCH_INDEX";
const PYPI: &str = "https://pypi.org/simple";
/// The variables of uv that are meant for the user's own Python environments, and would break a private install.
const UV_VARIABLES_LEFT_OUT: [&str; 7] = [
    "UV_BUILD_CONSTRAINT",
    "UV_CONSTRAINT",
    "UV_EXCLUDE",
    "UV_NO_BINARY",
    "UV_OVERRIDE",
    "UV_REQUIRE_HASHES",
    "UV_TORCH_BACKEND",
];

pub struct Installer<'a> {
    program: PathBuf,
    /// The arguments before `install`, such as `-m pip`.
    prefix: &'static [&'static str],
    /// The settings of pip, or `None` if the installer is uv.
    pip_settings: Option<PipSettings>,
    environment: &'a Environment,
}

/// Where an installer looks for packages, and how it reaches them.
pub struct Sources {
    pub indexes: Vec<String>,
    /// Pages or folders that link to wheels directly.
    pub link_pages: Vec<String>,
    pub certificates: Option<String>,
    pub proxy: Option<String>,
}

impl Default for Sources {
    fn default() -> Self {
        Self {
            indexes: vec![PYPI.to_owned()],
            link_pages: Vec::new(),
            certificates: None,
            proxy: None,
        }
    }
}

/// Returns the URL of PyTorch's index or of its mirror, which has a folder for each label.
pub fn pytorch_index(environment: &Environment) -> String {
    let mirror = environment.path(INDEX_VARIABLE);
    let base = mirror
        .as_ref()
        .map_or(PYTORCH_INDEX.into(), |own| own.to_string_lossy());
    base.trim().trim_end_matches('/').to_owned()
}

/// Returns the index that has a build, or `None` if PyPI has it.
pub fn index_of(build: &Build, environment: &Environment) -> Option<String> {
    Some(format!("{}/{}", pytorch_index(environment), build.label()?))
}

impl<'a> Installer<'a> {
    /// Finds uv or pip. uv is faster, but it does not read pip's settings, so pip is used if only pip has an index or a
    /// proxy configured.
    pub fn find(environment: &'a Environment) -> anyhow::Result<Self> {
        let found = |name: &str, prefix: &'static [&'static str]| {
            Some(Self {
                program: environment.program(name)?,
                prefix,
                pip_settings: None,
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
        let pip = pips.find_map(|pip| {
            let listing = pip.ask(&["config", "list"])?;
            Some(Self {
                pip_settings: Some(PipSettings::parse(&listing)),
                ..pip
            })
        });
        let has_index = |pip: &Self| {
            let mut names = ["index-url", "extra-index-url", "no-index", "proxy"].into_iter();
            names.any(|name| pip.pip_settings.iter().any(|own| own.get(name).is_some()))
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

    /// Returns where the installer looks for packages. For uv, only its environment variables are read.
    pub fn sources(&self) -> Sources {
        let setting = |of_pip: &str, of_uv: &[&str]| match &self.pip_settings {
            Some(settings) => settings.get(of_pip).map(str::to_owned),
            None => (of_uv.iter())
                .find_map(|name| Some(self.environment.path(name)?.to_str()?.to_owned())),
        };
        let list = |text: Option<String>| {
            // uv's indexes may have names, as in `mirror=https://host/simple`.
            let without_name = |entry: &str| match entry.split_once('=') {
                Some((name, url)) if !name.contains('/') => url.to_owned(),
                _ => entry.to_owned(),
            };
            Vec::from_iter(
                text.unwrap_or_default()
                    .replace(',', " ")
                    .split_whitespace()
                    .map(without_name),
            )
        };
        let main = setting("index-url", &["UV_DEFAULT_INDEX", "UV_INDEX_URL"]);
        let further = setting("extra-index-url", &["UV_INDEX", "UV_EXTRA_INDEX_URL"]);
        let is_off = |value: String| matches!(&*value.to_lowercase(), "0" | "false" | "no" | "off");
        Sources {
            indexes: match setting("no-index", &[]).is_none_or(is_off) {
                true => [list(main.or(Some(PYPI.to_owned()))), list(further)].concat(),
                false => Vec::new(),
            },
            link_pages: list(setting("find-links", &["UV_FIND_LINKS"])),
            certificates: setting("cert", &["SSL_CERT_FILE"]),
            proxy: setting("proxy", &[]),
        }
    }

    /// Installs a build into `site`. `scratch` is used for unpacking, as the usual temporary folder is often too small.
    pub fn install(&self, build: &Build, site: &Path, scratch: &Path) -> anyhow::Result<()> {
        // `==2.13.0` would also match a 2.13.0+cpu from another index, and `===` does not.
        let torch = format!("torch==={}", build.wheel_version());
        // Neither installer can skip a dependency, so torch is installed alone, and then the rest by name.
        let mut alone = self.command(build, site, scratch);
        self.run(alone.args(["--no-deps", &torch]), &torch, build)?;
        let rest = requirements::of_torch_in(site).context("the wheel holds no torch folder")?;
        if rest.is_empty() {
            return Ok(());
        }
        // These are torch's own scripts, such as torchrun. pip would warn that it cannot add to them.
        let _ = std::fs::remove_dir_all(site.join("bin"));
        let mut command = self.command(build, site, scratch);
        self.run(
            command.arg("--").args(rest),
            &format!("what {torch} needs"),
            build,
        )
    }

    fn command(&self, build: &Build, site: &Path, scratch: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(self.prefix)
            .args(["install", "--target"])
            .arg(site)
            // No Python has to import it, and the installed one may be too new or too old for the wheel.
            .args(["--python-version", &build.python, "--only-binary", ":all:"])
            .envs(self.environment.variables())
            .stdin(Stdio::inherit())
            .stdout(std::io::stderr());
        // Windows's temporary folder is on a disk, and a longer name would take pip past 260 characters.
        if !cfg!(windows) {
            command.env("TMPDIR", scratch);
        }
        // An extra index leaves the user's own in force. Only one of them has this version.
        let index = index_of(build, self.environment);
        command.args(index.iter().flat_map(|index| ["--extra-index-url", index]));
        match &self.pip_settings {
            Some(settings) => {
                settings.apply(&mut command, self.environment);
                command.env("PIP_ROOT_USER_ACTION", "ignore");
                command.args(["--no-compile", "--no-cache-dir", "--no-warn-conflicts"]);
            }
            None => {
                command.args(index.map(|_| "--index-strategy=unsafe-first-match"));
                for name in UV_VARIABLES_LEFT_OUT {
                    command.env_remove(name);
                }
            }
        }
        command
    }

    /// Runs the installer until it ends or the user interrupts it. `packages` names what it installs, for the error.
    fn run(&self, command: &mut Command, packages: &str, build: &Build) -> anyhow::Result<()> {
        let name = if self.pip_settings.is_some() {
            "pip"
        } else {
            "uv"
        };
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
        let hint = build.label().map(|_| {
            format!(
                ". Where PyTorch's index is out of reach, name a mirror of it in {INDEX_VARIABLE}"
            )
        });
        ensure!(
            status.success(),
            "{name} could not install {packages} ({status}); its message is above, and nothing was changed{}",
            hint.unwrap_or_default()
        );
        Ok(())
    }
}
