//! Checks that libtorch, its GPU backend and the kept libraries are in the process.

pub mod messages;
pub mod rules;
pub(crate) mod static_facts;
pub(crate) mod static_rules;
