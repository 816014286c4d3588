//! Checks that each imported symbol is defined, and binds to the definition that it is meant for.

pub(crate) mod clash_facts;
pub(crate) mod clash_messages;
pub(crate) mod clash_rules;
pub(crate) mod duplicate_facts;
pub mod messages;
pub mod rules;
