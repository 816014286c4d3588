//! Checks that torch-sys's build script can run, and that the program and libtorch use the same C runtime.

pub mod facts;
pub mod messages;
pub mod rules;
pub(crate) mod runtime_rules;
