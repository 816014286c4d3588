//! Turns problems into the diagnostics that a user reads.

pub mod code;
pub(crate) mod demangle;
pub mod diagnostic;
pub mod evidence;
pub mod policy;
pub mod problem;
pub mod text;
