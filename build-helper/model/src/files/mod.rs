//! Reads and writes model files. Start at `open`.

mod archive;
mod code;
mod compiled;
mod flatbuffer;
mod open;
mod pickle;
mod places;
mod torchscript;
mod writer;

pub use open::{Depth, read};
pub use writer::{ArchiveWriter, write_without_weights};
