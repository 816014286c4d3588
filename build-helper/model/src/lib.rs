//! Reads model files: what they are, and what their code needs.
//!
//! [`read`] understands TorchScript archives and AOTInductor packages, and names the other formats
//! that people mistake for them. It runs nothing.
//!
//! This crate is internal to `torch-link-guard`, which depends on its exact version. Its API may change in any release.

// Some helpers serve only the parts that a feature switches on.
#![cfg_attr(not(feature = "files"), allow(unused))]

mod capability;
mod content;
pub mod fatbin;
#[cfg(feature = "files")]
mod files;

pub use capability::Capability;
pub use content::*;
#[cfg(feature = "files")]
pub use files::{ArchiveWriter, Depth, read, write_without_weights};
