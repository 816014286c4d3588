//! Checks that each imported symbol is defined, and binds to the definition that it is meant for.

pub mod clash_facts;
pub mod clash_messages;
pub mod clash_rules;
pub mod duplicate_facts;
pub mod messages;
pub mod rules;
