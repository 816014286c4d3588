//! Checks that libtorch, its GPU backend and the kept libraries are in the process.

pub mod late_facts;
mod late_messages;
pub(crate) mod late_rules;
pub mod messages;
pub mod rules;
pub(crate) mod static_facts;
pub(crate) mod static_rules;
