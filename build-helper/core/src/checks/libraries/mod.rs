//! Checks that the loader can find and accept every library.

pub mod facts;
pub(crate) mod glibc_rules;
pub mod messages;
pub(crate) mod missing_messages;
pub(crate) mod rejection_messages;
pub(crate) mod rejection_rules;
pub mod rules;
