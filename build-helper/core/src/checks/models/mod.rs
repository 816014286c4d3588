//! Checks that each model file is sound and suits the program that will load it.

pub(crate) mod compiled_messages;
pub(crate) mod compiled_rules;
pub mod facts;
pub mod messages;
pub mod reading;
pub mod rules;
