//! Checks the C++ compiler that torch-sys needs, and the program's C runtime.

pub mod facts;
pub mod messages;
pub mod rules;
pub(crate) mod runtime_rules;
