//! The description of a model file. It is plain data, so that the linker hook's plan can include it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;

use torch_link_guard_loader::stored;

use crate::fatbin::Kernel;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub path: PathBuf,
    /// The stamp of the file when it was read, which shows whether it has changed since.
    pub stamp: Option<String>,
    pub content: Content,
    /// Whether the build's settings name the model. It is false if only a command's flag does.
    pub is_named_to_build: bool,
    /// Whether the operators have been narrowed down to those that libtorch lacks.
    pub is_screened: bool,
}

stored! { struct Model { path, stamp, content, is_named_to_build, is_screened } }

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    TorchScript(Script),
    Compiled(Package),
    Other(OtherFormat),
    Unreadable(ModelError),
}

stored! { enum Content { TorchScript(script), Compiled(package), Other(format), Unreadable(error) } }

/// Why a model file cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelError {
    /// The file is damaged. The text says how.
    Damaged(String),
    /// The file exceeds one of the reader's limits. The text says which.
    PastLimit(String),
}

stored! { enum ModelError { Damaged(how), PastLimit(limit) } }

/// A TorchScript model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    /// The version of the archive format. A flatbuffer has none.
    pub format: Option<u64>,
    pub operators: Vec<Operator>,
    /// The model's public methods, if it has no `forward`.
    pub instead_of_forward: Option<Vec<String>>,
    pub training: Option<Training>,
    pub devices: Vec<NamedDevice>,
    /// The first device other than the CPU on which a weight was saved.
    pub weights_device: Option<String>,
}

stored! { struct Script { format, operators, instead_of_forward, training, devices, weights_device } }

/// An operator, or a C++ class that TorchScript can use. Each is registered by some library.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Operator {
    pub namespace: String,
    pub name: String,
    pub is_class: bool,
    /// The arguments that the code passes by name.
    pub keywords: BTreeSet<String>,
    pub place: Option<Place>,
    /// Whether the file says that `torch.library` defined the operator in Python.
    pub is_from_python: bool,
}

stored! { struct Operator { namespace, name, is_class, keywords, place, is_from_python } }

/// A line of the Python source that a model was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: u64,
}

stored! { struct Place { file, line } }

/// The evidence that a model was saved in training mode.
#[derive(Clone, Debug, PartialEq)]
pub enum Training {
    /// A module of this class has its `training` flag set, and its results depend on that flag.
    Flag(String),
    /// The code calls this operator in training mode, whatever the flag says.
    Traced(String, Option<Place>),
}

stored! { enum Training { Flag(class), Traced(operator, place) } }

/// A device that the code hard-codes for a tensor. The CPU counts only if that tensor is then combined
/// with the model's inputs or weights.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedDevice {
    pub name: String,
    pub place: Option<Place>,
}

stored! { struct NamedDevice { name, place } }

/// An AOTInductor package.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Package {
    pub parts: Vec<Part>,
    /// The operators that the compiled code calls through libtorch's dispatcher.
    pub operators: Vec<Operator>,
}

stored! { struct Package { parts, operators } }

/// One model of an AOTInductor package.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// The name by which a program asks libtorch to load this model.
    pub name: String,
    /// The range of the model's shared library in the file. It is `None` if the library is compressed,
    /// or not compiled yet.
    pub library: Option<Range<u64>>,
    /// The device that the model was compiled for, such as `cuda`.
    pub device: Option<String>,
    /// The CPU instruction sets that the model was compiled for, such as `AVX512`.
    pub instructions: Vec<String>,
    pub kernels: Vec<Kernel>,
    /// Whether `kernels` was read from the GPU code itself. Otherwise it has only what the metadata names.
    pub has_all_kernels: bool,
}

stored! { struct Part { name, library, device, instructions, kernels, has_all_kernels } }

/// A format that libtorch cannot load as a model. It calls such a file "corrupted" although the file is intact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

stored! { enum OtherFormat { LfsPointer, Pickle, Safetensors, WebPage, NotZip, Export, StateDict, Legacy, Zip } }

impl Model {
    pub fn operators(&self) -> &[Operator] {
        match &self.content {
            Content::TorchScript(script) => &script.operators,
            Content::Compiled(package) => &package.operators,
            _ => &[],
        }
    }

    /// Returns a copy with only these operators. It also drops the TorchScript details that linking cannot affect.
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
    /// Parses a name such as `aten::add` or `aten::add.Tensor`.
    pub fn named(qualified: &str) -> Option<Self> {
        let (namespace, name) = qualified.split('.').next()?.split_once("::")?;
        // The namespace is also used as the name of a folder, so it must be a plain word.
        let is_word =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_word(namespace) && is_word(name)).then(|| Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            ..Self::default()
        })
    }

    /// Whether the operator is in a namespace that only libtorch defines.
    pub fn is_built_in(&self) -> bool {
        matches!(self.namespace.as_str(), "aten" | "prim")
    }
}

impl ModelError {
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
            Self::NotZip => {
                "neither a zip archive nor a flatbuffer, the two formats that libtorch loads"
            }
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
            Self::Unreadable(ModelError::Damaged(_)) => f.write_str("damaged"),
            Self::Unreadable(ModelError::PastLimit(_)) => f.write_str("too large to read"),
        }
    }
}
