//! The project and its configuration, as Cargo sees them.

pub mod config;
pub mod dependency;
pub mod metadata;
mod packages;
pub mod project;
mod sources;

pub use packages::GUARD;
