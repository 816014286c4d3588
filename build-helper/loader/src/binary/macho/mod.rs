//! 64-bit Mach-O files, thin or universal.

mod command;
mod describe;
mod slice;
mod symbols;
mod trie;

pub use command::Command;
pub(super) use describe::read;
pub use slice::Slice;
