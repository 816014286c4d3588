//! Checks that the libtorch install suits the target, the settings and the project's torch-sys.

pub mod facts;
pub mod messages;
pub mod rules;
