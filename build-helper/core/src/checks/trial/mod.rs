//! The trial starts libtorch in a child process, runs small computations and loads the models.
//!
//! `plan` turns the facts into steps, `execution` has the runner crate carry them out, and `report` holds what
//! happened. `rules` turns the outcome into problems.

mod computations;
mod execution;
mod launch;
mod memory;
pub mod messages;
mod plan;
mod report;
pub mod rules;
mod stop;

pub use computations::Computation;
pub use execution::{Finding, run};
pub use plan::Options;
pub use report::{Step, TrialReport};
pub use stop::{Stop, StopKind};
pub use torch_link_guard_runner::{End, serve_if_asked};
