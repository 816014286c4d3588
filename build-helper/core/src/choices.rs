//! The settings that are a choice between words.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::catalog::Backend;

/// Which GPU backend must end up in the binary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

pub(crate) fn choose<T: Clone>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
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

    /// Whether a libtorch with this separate backend will do.
    pub(crate) fn is_met_by(self, present: Option<Backend>, gpu_is_built_in: bool) -> bool {
        !self.demands_gpu()
            || gpu_is_built_in && self == Self::Gpu
            || present.is_some_and(|backend| self.accepts(backend))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_backend_reads_back_from_its_word() {
        for (word, choice) in BackendChoice::WORDS {
            assert_eq!(choice.to_string(), word);
            assert_eq!(word.to_uppercase().parse(), Ok(choice));
        }
    }

    #[test]
    fn an_origin_must_be_relative() {
        assert_eq!("origin:../lib".parse(), Ok(Rpath::Origin("../lib".into())));
        for text in ["origin:/lib", "origin:a:b", "origin:$LIB", "relative"] {
            assert!(text.parse::<Rpath>().is_err(), "{text}");
        }
    }
}
