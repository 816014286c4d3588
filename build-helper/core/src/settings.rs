//! The guard's options, and the `TORCH_LINK_GUARD_*` variables that override them.

use std::path::PathBuf;
use std::str::FromStr;

use crate::catalog::Backend;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::environment::Environment;
use crate::version::{Capability, Version};

const PREFIX: &str = "TORCH_LINK_GUARD_";
/// Set by the guard itself, or read by this project's scripts.
const NOT_SETTINGS: [&str; 3] = ["STARTUP", "CACHE", "NO_SKIP"];

/// Which GPU backend must end up in the binary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BackendChoice {
    /// CUDA, ROCm or XPU. A CPU-only libtorch is an error, except on macOS.
    #[default]
    Gpu,
    /// NVIDIA's CUDA.
    Cuda,
    /// AMD's ROCm.
    Rocm,
    /// Intel's XPU.
    Xpu,
    /// A GPU backend if libtorch has one.
    Auto,
    /// None.
    Cpu,
}

/// Where the binary looks for libtorch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rpath {
    /// Where it is now. On Windows, the DLLs are staged beside the executables.
    #[default]
    Absolute,
    /// In this folder, relative to the binary's own.
    Origin(String),
    /// Wherever the system's loader looks by itself.
    None,
}

/// What a failed check does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// Fails the build.
    #[default]
    Deny,
    /// Prints a warning.
    Warn,
    /// Nothing is checked.
    Off,
}

fn choose<T: Clone>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word));
    chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("one of {}", names.join(", "))
    })
}

impl BackendChoice {
    const WORDS: [(&str, Self); 6] = [
        ("gpu", Self::Gpu),
        ("cuda", Self::Cuda),
        ("rocm", Self::Rocm),
        ("xpu", Self::Xpu),
        ("auto", Self::Auto),
        ("cpu", Self::Cpu),
    ];

    #[doc(hidden)]
    pub fn accepts(self, backend: Backend) -> bool {
        match self {
            Self::Gpu | Self::Auto => true,
            Self::Cuda => backend == Backend::Cuda,
            Self::Rocm => backend == Backend::Rocm,
            Self::Xpu => backend == Backend::Xpu,
            Self::Cpu => false,
        }
    }

    pub(crate) fn demands_gpu(self) -> bool {
        !matches!(self, Self::Auto | Self::Cpu)
    }
}

impl std::fmt::Display for BackendChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Self::WORDS
            .iter()
            .filter(|(_, choice)| choice == self)
            .try_for_each(|(word, _)| f.write_str(word))
    }
}

impl FromStr for BackendChoice {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        choose(word, &Self::WORDS)
    }
}

impl FromStr for Verify {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        choose(
            word,
            &[
                ("deny", Self::Deny),
                ("warn", Self::Warn),
                ("off", Self::Off),
            ],
        )
    }
}

impl FromStr for Rpath {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word.strip_prefix("origin:") {
            Some(folder) if !folder.starts_with(['/', '\\']) && !folder.contains([':', '$']) => {
                Ok(Self::Origin(folder.to_owned()))
            }
            _ => choose(word, &[("absolute", Self::Absolute), ("none", Self::None)])
                .map_err(|words| format!("{words}, origin:RELATIVE_DIR")),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub backend: BackendChoice,
    pub keep: Vec<PathBuf>,
    pub search: Vec<PathBuf>,
    pub rpath: Rpath,
    pub verify: Verify,
    pub allow: Vec<Code>,
    pub gpus: Vec<Capability>,
    pub driver: Option<Version>,
    pub sysroot: Option<PathBuf>,
    pub msvc_hook: bool,
}

impl Settings {
    pub fn overridden_by(self, environment: &Environment) -> Result<Self, Diagnostic> {
        let variables = Variables(environment);
        let switch = |word: &str| choose(word, &[("on", true), ("off", false)]);
        Ok(Self {
            backend: variables
                .one("BACKEND", str::parse)?
                .unwrap_or(self.backend),
            keep: variables.paths("KEEP").unwrap_or(self.keep),
            search: variables.paths("SEARCH").unwrap_or(self.search),
            rpath: variables.one("RPATH", str::parse)?.unwrap_or(self.rpath),
            verify: variables.one("VERIFY", str::parse)?.unwrap_or(self.verify),
            allow: variables.one("ALLOW", list)?.unwrap_or(self.allow),
            gpus: variables.one("GPU", list)?.unwrap_or(self.gpus),
            driver: variables.one("DRIVER", driver_version)?.or(self.driver),
            sysroot: environment
                .path("TORCH_LINK_GUARD_SYSROOT")
                .or(self.sysroot),
            msvc_hook: variables
                .one("MSVC_HOOK", switch)?
                .unwrap_or(self.msvc_hook),
        })
    }

    /// Turns allowed codes into notes, and puts errors first.
    pub fn weigh(&self, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let limit = |code: Code| match self.verify {
            _ if self.allow.contains(&code) => Severity::Note,
            Verify::Deny => Severity::Error,
            Verify::Warn => Severity::Warning,
            Verify::Off => Severity::Note,
        };
        let lowered = |found: Diagnostic| {
            let limit = limit(found.code);
            found.at_most(limit)
        };
        let mut weighed: Vec<Diagnostic> = diagnostics.into_iter().map(lowered).collect();
        weighed.sort_by_key(|found| found.severity);
        weighed
    }
}

/// A misspelt name would leave its check out in silence. Only a warning, since a later release may know it.
pub fn unknown_variables(environment: &Environment) -> Vec<Diagnostic> {
    let blank = Environment::default();
    let _ = Settings::default().overridden_by(&blank);
    let settings = blank.consulted();
    let known: Vec<&str> = settings
        .iter()
        .filter_map(|name| name.strip_prefix(PREFIX))
        .collect();
    let is_unknown = |suffix: &str| !known.contains(&suffix) && !NOT_SETTINGS.contains(&suffix);
    let unknown = environment
        .names()
        .filter(|name| name.strip_prefix(PREFIX).is_some_and(is_unknown));
    let warning = |name: &str| {
        let fix = format!(
            "unset it, or follow {PREFIX} with one of {}",
            known.join(", ")
        );
        Diagnostic::warning(
            Code::InvalidSetting,
            format!("{name} is not a setting, and has no effect"),
            fix,
        )
    };
    unknown
        .filter(|name| environment.path(name).is_some())
        .map(warning)
        .collect()
}

/// Refuses `12.4`, the CUDA version that `nvidia-smi` shows beside the driver's.
pub fn driver_version(text: &str) -> Result<Version, String> {
    let version = text
        .parse()
        .ok()
        .filter(|version: &Version| version.major() >= 100);
    version.ok_or_else(|| "an NVIDIA driver version such as 535.104".to_owned())
}

pub fn parse_setting<T>(
    name: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Diagnostic> {
    parse(text.trim()).map_err(|expected| {
        Diagnostic::error(
            Code::InvalidSetting,
            format!("{name} is {text:?}"),
            format!("set it to {expected}"),
        )
    })
}

fn list<T: FromStr<Err = String>>(text: &str) -> Result<Vec<T>, String> {
    let words = text.split([',', ';', ' ']).filter(|word| !word.is_empty());
    words
        .map(|word| {
            word.parse()
                .map_err(|one| format!("a comma-separated list, each item {one}"))
        })
        .collect()
}

struct Variables<'a>(&'a Environment);

impl Variables<'_> {
    fn one<T>(
        &self,
        suffix: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Diagnostic> {
        let name = format!("{PREFIX}{suffix}");
        let value = self.0.get(&name).filter(|value| !value.is_empty());
        value
            .map(|value| parse_setting(&name, &value.to_string_lossy(), parse))
            .transpose()
    }

    fn paths(&self, suffix: &str) -> Option<Vec<PathBuf>> {
        let list = self.0.path(&format!("{PREFIX}{suffix}"))?;
        Some(
            std::env::split_paths(&list)
                .filter(|path| !path.as_os_str().is_empty())
                .collect(),
        )
    }
}
