//! Checks that the project calls the guard from a place where it can work.

pub mod messages;
pub mod rules;
