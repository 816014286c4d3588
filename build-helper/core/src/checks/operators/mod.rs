//! Checks that the process provides every operator that a model calls.

pub mod facts;
pub mod messages;
pub mod rules;
