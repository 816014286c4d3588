//! What a model file turned out to be.

use std::fmt::{self, Display};
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Model {
    pub path: PathBuf,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    TorchScript {
        format: Option<u64>,
        is_training: bool,
    },
    Other(OtherFormat),
    /// How it is damaged.
    Damaged(String),
}

/// The things that libtorch calls "corrupted" although they are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherFormat {
    LfsPointer,
    Pickle,
    Safetensors,
    WebPage,
    NotZip,
    Export,
    StateDict,
    Zip,
}

impl Display for OtherFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LfsPointer => "a Git LFS pointer",
            Self::Pickle => "a Python pickle, as old versions of torch.save write",
            Self::Safetensors => "a safetensors file, which holds weights but no code",
            Self::WebPage => "a web page",
            Self::NotZip => "not a zip archive, as every TorchScript file is",
            Self::Export => "a torch.export (.pt2) archive",
            Self::StateDict => "a state_dict or another torch.save file, which holds no code",
            Self::Zip => "a zip archive without a TorchScript model",
        })
    }
}

impl Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TorchScript {
                format: Some(format),
                ..
            } => write!(f, "TorchScript, format {format}"),
            Self::TorchScript { .. } => f.write_str("TorchScript"),
            Self::Other(format) => format.fmt(f),
            Self::Damaged(_) => f.write_str("damaged"),
        }
    }
}
