//! Checks that no other copy of libtorch is loaded in place of the intended one.

pub mod facts;
pub mod messages;
pub mod rules;
pub(crate) mod shell_facts;
