//! Checks that the loader can find and accept every library.

pub mod facts;
pub mod glibc_rules;
pub mod messages;
pub mod missing_messages;
pub mod rejection_messages;
pub mod rejection_rules;
pub mod rules;
