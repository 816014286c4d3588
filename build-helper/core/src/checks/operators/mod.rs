//! Checks that the process provides every operator that a model calls.

pub(crate) mod facts;
#[cfg(feature = "model")]
pub mod messages;
#[cfg(feature = "model")]
pub mod rules;
