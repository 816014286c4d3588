//! Reads model files: what they are, and what their code needs.
//!
//! [`read`] understands TorchScript archives and AOTInductor packages, and names the other formats
//! that people mistake for them. It runs nothing.
//!
//! This crate is internal to `torch-link-guard`, which depends on its exact version. Its API may change in any release.

mod archive;
mod capability;
mod code;
mod compiled;
mod content;
pub mod fatbin;
mod flatbuffer;
mod open;
mod pickle;
mod places;
mod torchscript;
mod writer;

pub use capability::Capability;
pub use content::*;
pub use open::{Depth, read};
pub use writer::{ArchiveWriter, write_without_weights};
