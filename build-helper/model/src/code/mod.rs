//! Reads the Python-like code that TorchScript saves.

mod devices;
mod examination;
mod expression;
mod operators;
mod outline;
mod placement;
mod tokens;
mod training;

pub use examination::{Saved, examine, require_within_limit};
pub use operators::within_limit;
pub use outline::{Location, Source};
