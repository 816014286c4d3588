//! Checks that a file which was just linked will also start outside Cargo.

pub mod facts;
pub mod messages;
pub mod rules;
