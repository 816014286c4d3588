//! What a model file turned out to be. Plain data, which the hook's plan carries too.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::fatbin::Kernel;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub path: PathBuf,
    /// Of the file as it was read.
    pub stamp: Option<String>,
    pub content: Content,
    /// False for one that only a command's flag names, of which a build may know nothing.
    pub is_named_to_build: bool,
    /// It lists only the operators that libtorch has been found to lack.
    pub is_screened: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    TorchScript(Script),
    Compiled(Package),
    Other(OtherFormat),
    Unreadable(Flaw),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flaw {
    /// How.
    Damaged(String),
    /// Which.
    PastLimit(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// None for a flatbuffer.
    pub format: Option<u64>,
    pub operators: Vec<Operator>,
    /// Its other methods, where it has no `forward`.
    pub instead_of_forward: Option<Vec<String>>,
    pub training: Option<Training>,
    pub devices: Vec<NamedDevice>,
    /// The first device other than the CPU on which a weight was saved.
    pub weights_device: Option<String>,
}

/// An operator, or a C++ class that TorchScript can use. Each is registered by some library.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operator {
    pub namespace: String,
    pub name: String,
    pub is_class: bool,
    /// The arguments that the code passes by name.
    pub keywords: BTreeSet<String>,
    pub place: Option<Place>,
    /// The file says that `torch.library` defined it.
    pub is_from_python: bool,
}

/// A line of the Python that a model was made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Training {
    /// A module of this class has its flag set, and heeds it.
    Flag(String),
    /// The code calls this operator as in training, whatever the flag says.
    Traced(String, Option<Place>),
}

/// A device on which the code puts a tensor. The CPU counts only where that tensor then meets the model's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedDevice {
    pub name: String,
    pub place: Option<Place>,
}

/// An AOTInductor package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub parts: Vec<Part>,
    /// Those that the compiled code calls through libtorch's dispatcher.
    pub operators: Vec<Operator>,
}

/// One model of a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The name by which libtorch's loader is asked for it.
    pub name: String,
    /// Its shared library's bytes in the file. None if that is compressed, or left to be compiled.
    pub library: Option<Range<u64>>,
    /// Such as `cuda`.
    pub device: Option<String>,
    /// Such as `AVX512`.
    pub instructions: Vec<String>,
    pub kernels: Vec<Kernel>,
    /// False where they are only what the metadata names.
    pub has_all_kernels: bool,
}

/// The things that libtorch calls "corrupted" although they are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OtherFormat {
    LfsPointer,
    Pickle,
    Safetensors,
    WebPage,
    NotZip,
    Export,
    StateDict,
    Legacy,
    Zip,
}

impl Model {
    pub fn operators(&self) -> &[Operator] {
        match &self.content {
            Content::TorchScript(script) => &script.operators,
            Content::Compiled(package) => &package.operators,
            _ => &[],
        }
    }

    /// With these operators alone, and nothing else that a link could not change.
    pub fn with_only(&self, operators: Vec<Operator>) -> Self {
        let content = match &self.content {
            Content::Compiled(package) => Content::Compiled(Package {
                parts: package.parts.clone(),
                operators,
            }),
            Content::TorchScript(_) => Content::TorchScript(Script {
                operators,
                ..Script::default()
            }),
            other => other.clone(),
        };
        Self {
            content,
            ..self.clone()
        }
    }

    pub fn script(&self) -> Option<&Script> {
        match &self.content {
            Content::TorchScript(script) => Some(script),
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Part] {
        match &self.content {
            Content::Compiled(package) => &package.parts,
            _ => &[],
        }
    }
}

impl Operator {
    /// From `aten::add`, or `aten::add.Tensor`.
    pub fn named(qualified: &str) -> Option<Self> {
        let (namespace, name) = qualified.split('.').next()?.split_once("::")?;
        // A namespace is also tried as the name of a folder.
        let is_word =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_word(namespace) && is_word(name)).then(|| Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            ..Self::default()
        })
    }

    /// Whether its namespace is one that only libtorch fills.
    pub fn is_built_in(&self) -> bool {
        matches!(self.namespace.as_str(), "aten" | "prim")
    }
}

impl Flaw {
    pub(super) fn damaged(how: impl Display) -> Self {
        Self::Damaged(how.to_string())
    }
}

impl Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (namespace, name) = (&self.namespace, &self.name);
        match self.is_class {
            true => write!(f, "torch.classes.{namespace}.{name}"),
            false => write!(f, "{namespace}::{name}"),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Display for OtherFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LfsPointer => "a Git LFS pointer",
            Self::Pickle => "a Python pickle, as old versions of torch.save write",
            Self::Safetensors => "a safetensors file, which holds weights but no code",
            Self::WebPage => "a web page",
            Self::NotZip => "neither a zip archive nor a flatbuffer, as libtorch's models are",
            Self::Export => "a torch.export (.pt2) archive that is not compiled",
            Self::StateDict => "a state_dict or another torch.save file, which holds no code",
            Self::Legacy => "TorchScript in the format of PyTorch 1.2 and earlier",
            Self::Zip => "a zip archive without a TorchScript model",
        })
    }
}

impl Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TorchScript(script) if script.instead_of_forward == Some(Vec::new()) => {
                f.write_str("weights without methods, as tch's VarStore saves them")
            }
            Self::TorchScript(script) => match script.format {
                Some(format) => write!(f, "TorchScript, format {format}"),
                None => f.write_str("TorchScript, flatbuffer"),
            },
            Self::Compiled(_) => f.write_str("AOTInductor package"),
            Self::Other(format) => format.fmt(f),
            Self::Unreadable(Flaw::Damaged(_)) => f.write_str("damaged"),
            Self::Unreadable(Flaw::PastLimit(_)) => f.write_str("too large to read"),
        }
    }
}
