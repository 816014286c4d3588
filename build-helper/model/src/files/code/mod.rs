//! Reads the Python-like code that TorchScript saves.

mod devices;
mod examination;
mod expression;
mod operators;
mod outline;
mod placement;
mod tokens;
mod training;

pub(crate) use examination::require_within_limit;
pub use examination::{SavedData, examine};
pub(crate) use operators::within_limit;
pub use outline::{Location, Source};
