//! The project and its configuration, as Cargo sees them.

pub mod config;
pub mod dependency;
pub mod metadata;
mod packages;
pub mod probe;
pub mod project;

pub use packages::GUARD;
