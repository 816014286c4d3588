//! Reads model files: what they are, and what their code needs.

mod archive;
mod code;
mod content;
mod flatbuffer;
mod open;
mod package;
mod pickle;
mod places;
mod torchscript;
mod writer;

pub use content::*;
pub use open::{Depth, read, read_all};
pub use writer::{ArchiveWriter, write_without_weights};
