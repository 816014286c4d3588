//! The settings that are a choice between words.

use std::str::FromStr;

use torch_link_guard_loader::stored;

use crate::catalog::Backend;
use crate::report::text::with_nearest;

/// Which GPU backend must end up in the binary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    /// No GPU backend.
    Cpu,
}

stored! { enum BackendChoice { Gpu, Cuda, Rocm, Xpu, Auto, Cpu } }

/// When the binary loads its GPU backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Load {
    /// The backend is linked, so the binary needs it in order to start.
    #[default]
    Always,
    /// The binary opens the backend before `main`, on a machine that has the GPU's driver.
    IfGpu,
}

stored! { enum Load { Always, IfGpu } }

/// Where the binary looks for libtorch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Rpath {
    /// The binary looks in libtorch's present folder. On Windows, the DLLs are staged beside the executables.
    #[default]
    Absolute,
    /// The binary looks in this folder, which is relative to its own.
    Origin(String),
    /// The binary has no rpath, so only the loader's own search applies.
    None,
}

stored! { enum Rpath { Absolute, Origin(folder), None } }

/// What a failed check does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verify {
    /// Fails the build.
    #[default]
    Deny,
    /// Prints a warning.
    Warn,
    /// Nothing is checked.
    Off,
    /// Fails the build, also for whatever could not be verified.
    Strict,
}

stored! { enum Verify { Deny, Warn, Off, Strict } }

/// What the guard runs in a child process once the files have passed their checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Trial {
    /// Nothing runs.
    Off,
    /// libtorch, its backend and the kept libraries start, compute, and load each model.
    #[default]
    Libraries,
    /// The steps of `Libraries` run inside the linked file, after its constructors and in place of its `main`.
    Program,
}

stored! { enum Trial { Off, Libraries, Program } }

/// Strips the spaces and quotes that an env file or `cmd.exe` leaves around a value.
pub(crate) fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote: char| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;
        (!inner.contains(quote)).then(|| inner.trim())
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Parses `on` or `off`, or a synonym such as `1` or `false`.
pub fn switch(word: &str) -> Result<bool, String> {
    let synonyms = [
        ("1", true),
        ("true", true),
        ("yes", true),
        ("0", false),
        ("false", false),
        ("no", false),
    ];
    choose(word, &synonyms).or_else(|_| choose(word, &[("on", true), ("off", false)]))
}

/// Looks a word up, ignoring case. The error lists the choices.
fn choose<T: Clone>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word));
    chosen.map(|(_, value)| value.clone()).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        with_nearest(format!("one of {}", names.join(", ")), word, names)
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

    /// Whether a libtorch satisfies this choice. `present` is the backend that it has as a separate library.
    pub(crate) fn is_met_by(self, present: Option<Backend>, gpu_is_built_in: bool) -> bool {
        !self.demands_gpu()
            || gpu_is_built_in && self == Self::Gpu
            || present.is_some_and(|backend| self.accepts(backend))
    }

    #[doc(hidden)]
    pub fn demands_gpu(self) -> bool {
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
        choose(word, &[("hip", Self::Rocm)]).or_else(|_| choose(word, &Self::WORDS))
    }
}

impl FromStr for Load {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let spellings = ["if_gpu", "ifgpu", "if gpu"].map(|spelling| (spelling, Self::IfGpu));
        choose(word, &spellings)
            .or_else(|_| choose(word, &[("always", Self::Always), ("if-gpu", Self::IfGpu)]))
    }
}

impl FromStr for Verify {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        if let Ok(is_on) = switch(word) {
            return Ok(if is_on { Self::Deny } else { Self::Off });
        }
        choose(
            word,
            &[
                ("deny", Self::Deny),
                ("warn", Self::Warn),
                ("off", Self::Off),
                ("strict", Self::Strict),
            ],
        )
    }
}

impl Trial {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Libraries => "libraries",
            Self::Program => "program",
        }
    }
}

impl FromStr for Trial {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        if let Ok(is_on) = switch(word) {
            return Ok(if is_on { Self::Libraries } else { Self::Off });
        }
        let levels =
            [Self::Off, Self::Libraries, Self::Program].map(|level| (level.as_str(), level));
        choose(word, &levels)
    }
}

impl FromStr for Rpath {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        if let Ok(is_on) = switch(word) {
            return Ok(if is_on { Self::Absolute } else { Self::None });
        }
        let origin = word
            .split_once(':')
            .filter(|(kind, _)| kind.trim().eq_ignore_ascii_case("origin"));
        match origin.map(|(_, folder)| unquoted(folder)) {
            Some(folder) if !folder.starts_with(['/', '\\']) && !folder.contains([':', '$']) => {
                Ok(Self::Origin(folder.to_owned()))
            }
            _ => {
                choose(word, &[("absolute", Self::Absolute), ("none", Self::None)]).map_err(|_| {
                    let expected = "one of absolute, none, origin:RELATIVE_DIR".to_owned();
                    with_nearest(expected, word, ["absolute", "none"])
                })
            }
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
        for text in [
            "origin:/lib",
            "origin:a:b",
            "origin:$LIB",
            "relative",
            "origin: /lib",
            "origin:'/lib'",
        ] {
            assert!(text.parse::<Rpath>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_origin_loses_the_spaces_and_quotes_around_it() {
        for text in [
            "origin: my Lib",
            "ORIGIN:my Lib ",
            "Origin : 'my Lib'",
            "origin:\"my Lib\"\r",
        ] {
            assert_eq!(text.parse(), Ok(Rpath::Origin("my Lib".into())), "{text}");
        }
    }

    #[test]
    fn on_and_off_have_several_spellings() {
        for (on, off) in [("ON", "Off"), ("1", "0"), ("True", "FALSE"), ("yes", "No")] {
            assert_eq!([on, off].map(switch), [Ok(true), Ok(false)]);
            assert_eq!(
                [on, off].map(str::parse),
                [Ok(Verify::Deny), Ok(Verify::Off)]
            );
            assert_eq!(
                [on, off].map(str::parse),
                [Ok(Rpath::Absolute), Ok(Rpath::None)]
            );
        }
        assert_eq!(switch("2"), Err("one of on, off".to_owned()));
        assert_eq!("HIP".parse(), Ok(BackendChoice::Rocm));
    }
}
