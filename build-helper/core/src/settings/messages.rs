//! The messages about settings and manifests that cannot be used.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::Platform;

use super::origin::Origin;
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::problem::{Advice, Problem};
use crate::report::text::quoted;

#[derive(Clone, Debug, Error)]
#[error("{name} is {}", quoted(text))]
pub struct InvalidValue {
    name: String,
    text: String,
    expected: String,
}

impl InvalidValue {
    pub fn new(name: &str, text: &str, expected: String) -> Self {
        Self {
            name: name.to_owned(),
            text: text.to_owned(),
            expected,
        }
    }
}

impl Problem for InvalidValue {
    fn advice(&self) -> Advice {
        Advice::fault(Code::InvalidSetting, format!("set it to {}", self.expected))
    }
}

/// A table of settings that cannot be used.
#[derive(Debug, Error)]
pub enum BadTable {
    #[error("{} is not a setting, in {origin}", quoted(key))]
    UnknownKey {
        key: String,
        origin: Origin,
        nearest: Option<String>,
        known: Vec<String>,
    },
    #[error("{key} is {value}, in {origin}")]
    Value {
        key: String,
        value: String,
        origin: Origin,
        expected: String,
    },
    #[error("{} has a table of metadata called {}, which the guard does not read", .1.display(), quoted(.0))]
    Misnamed(String, PathBuf),
    #[error("{0} is not a table")]
    NoTable(Origin),
    #[error("{} is not valid TOML, at line {line}", path.display())]
    NotToml { path: PathBuf, line: usize },
}

impl Problem for BadTable {
    fn advice(&self) -> Advice {
        let fix = match self {
            Self::UnknownKey {
                nearest: Some(key), ..
            } => format!("write {key}, if that is what you meant"),
            Self::UnknownKey { known, .. } => format!("use one of {}", known.join(", ")),
            Self::Value { expected, .. } => format!("set it to {expected}"),
            Self::Misnamed(..) => "call it torch-link-guard".to_owned(),
            Self::NoTable(_) => "give it keys, such as gpu = [\"L4\"]".to_owned(),
            Self::NotToml { .. } => "correct that line, or delete the file".to_owned(),
        };
        Advice::fault(Code::InvalidSetting, fix)
    }
}

/// A dependency ignores a relative path from a variable. This is only a warning, because a variable reaches every
/// package that calls the guard, and the path may be meant for another package.
#[derive(Debug, Error)]
#[error("{variable} names {}, which no package of this workspace has, so this dependency ignores it", path.display())]
pub struct PathIgnored {
    pub variable: &'static str,
    pub path: PathBuf,
}

impl Problem for PathIgnored {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::InvalidSetting,
            "correct the path, or make it absolute",
        )
    }
}

/// A `TORCH_LINK_GUARD_*` variable is no setting. This is only a warning, because a later release may define it.
#[derive(Clone, Debug, Error)]
#[error("{name} is not a setting, and has no effect")]
pub struct UnknownVariable {
    pub name: String,
    pub prefix: &'static str,
    pub known: Vec<&'static str>,
}

impl Problem for UnknownVariable {
    fn advice(&self) -> Advice {
        let (prefix, known) = (self.prefix, self.known.join(", "));
        Advice::risk(
            Code::InvalidSetting,
            Fix::unset(&self.name).or(format!("follow {prefix} with one of {known}")),
        )
    }
}

/// A path in the settings that a build refuses.
#[derive(Debug, Error)]
pub enum BadPath {
    #[error(transparent)]
    Folder(#[from] NotAFolder),
    #[error(transparent)]
    Library(#[from] CannotKeep),
    #[error(transparent)]
    Text(#[from] InvalidDirectivePath),
}

impl Problem for BadPath {
    fn advice(&self) -> Advice {
        match self {
            Self::Folder(problem) => problem.advice(),
            Self::Library(problem) => problem.advice(),
            Self::Text(problem) => problem.advice(),
        }
    }
}

#[derive(Debug, Error)]
#[error("{} is not a folder", .0.display())]
pub struct NotAFolder(pub PathBuf);

impl Problem for NotAFolder {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "correct the search folder or the sysroot",
        )
    }
}

#[derive(Debug, Error)]
#[error("{} cannot be kept: {reason}", library.display())]
pub struct CannotKeep {
    pub library: PathBuf,
    pub reason: NotKeepable,
}

#[derive(Debug, Error)]
pub enum NotKeepable {
    #[error("it is for {0}")]
    Foreign(Platform),
    #[error("it is an executable")]
    Executable,
    #[error("{0}")]
    Unreadable(String),
}

impl Problem for CannotKeep {
    fn advice(&self) -> Advice {
        let fix =
            "name the shared library's file, by an absolute path or one relative to Cargo.toml";
        Advice::fault(Code::InvalidSetting, fix)
    }
}

#[derive(Debug, Error)]
#[error("cannot read the model {}: {cause}", path.display())]
pub struct NoModelFile {
    pub path: PathBuf,
    pub cause: std::io::Error,
}

impl Problem for NoModelFile {
    fn advice(&self) -> Advice {
        let fix = "name the model's file, by an absolute path or one relative to Cargo.toml";
        Advice::fault(Code::InvalidSetting, fix)
    }
}

/// The build asks for something that the guard was compiled without.
#[derive(Debug, Error)]
#[error("{purpose} needs the `{feature}` feature of torch-link-guard, which is switched off")]
pub struct FeatureOff {
    pub feature: &'static str,
    pub purpose: &'static str,
}

impl Problem for FeatureOff {
    fn advice(&self) -> Advice {
        let fix = format!(
            "add `features = [\"{}\"]` to torch-link-guard under [build-dependencies] in Cargo.toml",
            self.feature
        );
        Advice::fault(Code::InvalidSetting, fix)
    }
}

/// A model is missing before anything is linked, as under `cargo check` in a job that fetches no models.
#[derive(Debug, Error)]
#[error("the model {} is missing, so a program that uses libtorch will not link", .0.display())]
pub struct ModelDeferred(pub PathBuf);

impl Problem for ModelDeferred {
    fn advice(&self) -> Advice {
        let fix = "fetch or export the model before `cargo build`, or correct its path";
        Advice::risk(Code::InvalidSetting, fix)
    }
}

#[derive(Debug, Error)]
#[error("this link needs libtorch, but tch was switched off when the build script ran")]
pub struct TchSwitchedOn;

impl Problem for TchSwitchedOn {
    fn advice(&self) -> Advice {
        let fix = "build again, which runs the script again; if the linker's own message is about something else, fix that";
        Advice::fault(Code::BackendNotLinked, fix)
    }
}

/// A path cannot be written in a Cargo directive. A line break, for example, would start another directive.
#[derive(Debug, Error)]
#[error("{0:?} cannot be passed to Cargo: it is not UTF-8, has a line break, or ends in a space")]
pub struct InvalidDirectivePath(pub PathBuf);

impl Problem for InvalidDirectivePath {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "rename it, or use a symbolic link with a plain name",
        )
    }
}

#[derive(Debug, Error)]
#[error("{0} cannot go into an rpath, where `:` and `$` have a meaning")]
pub struct InvalidRpathEntry(String);

impl InvalidRpathEntry {
    pub fn check(entry: &str) -> Result<(), Self> {
        let tokens = [":", "$ORIGIN", "$LIB", "$PLATFORM", "${"];
        match tokens.iter().any(|token| entry.contains(token)) {
            true => Err(Self(entry.to_owned())),
            false => Ok(()),
        }
    }
}

impl Problem for InvalidRpathEntry {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "rename that folder, or use a symbolic link with a plain name",
        )
    }
}

/// A `Cargo.toml` that is not valid TOML, or that Cargo refuses.
#[derive(Debug, Error)]
pub enum BadManifest {
    #[error("{} is not valid TOML, at line {line}: {cause}", path.display())]
    NotToml {
        path: PathBuf,
        line: usize,
        cause: String,
    },
    /// This is only a warning, because the build may use another Cargo.
    #[error("Cargo refuses {}, so the project is only partly examined", path.display())]
    Refused { path: PathBuf, stderr: String },
}

impl Problem for BadManifest {
    fn advice(&self) -> Advice {
        match self {
            Self::NotToml { .. } => Advice::fault(Code::InvalidManifest, "correct that line"),
            Self::Refused { stderr, .. } => Advice::risk(
                Code::InvalidManifest,
                "correct what Cargo names; `cargo metadata --no-deps` shows its whole message",
            )
            .with("Cargo says", stderr),
        }
    }
}

#[derive(Debug, Error)]
#[error("{variable} is not set")]
pub struct NotRunByCargo {
    pub variable: &'static str,
}

impl Problem for NotRunByCargo {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "call the guard from build.rs, run by Cargo",
        )
    }
}

#[derive(Debug, Error)]
#[error("this build script calls the guard twice")]
pub struct CalledTwice;

impl Problem for CalledTwice {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::InvalidSetting,
            "call either link() or verify(), once: link() verifies too",
        )
    }
}

#[derive(Debug, Error)]
#[error("the target is {triple:?}")]
pub struct UnknownTarget {
    pub triple: String,
    pub expected: String,
}

impl Problem for UnknownTarget {
    fn advice(&self) -> Advice {
        Advice::fault(Code::WrongPlatform, format!("set it to {}", self.expected))
    }
}
