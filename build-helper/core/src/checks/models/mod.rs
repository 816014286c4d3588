//! Checks that each model file is sound and suits the program that will load it.

#[cfg(feature = "model")]
pub(crate) mod compiled_messages;
#[cfg(feature = "model")]
pub(crate) mod compiled_rules;
#[cfg(feature = "model")]
pub mod facts;
#[cfg(feature = "model")]
pub mod messages;
#[cfg(feature = "model")]
pub mod reading;
#[cfg(feature = "model")]
pub mod rules;
