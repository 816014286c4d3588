//! The changes to a project. They are planned without writing, made together, and undone together.

mod applying;
mod build_script;
mod comparison;
mod config;
mod file;
mod guard_source;
mod link;
mod manifest;
mod originals;
mod packages;
mod plan;
mod table;
mod toml_text;

pub use applying::{Applied, apply};
pub use plan::Edits;
