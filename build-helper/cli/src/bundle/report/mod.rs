//! What `bundle` prints: the contents of the bundle, what changed, and what it needs from a machine.

mod glibc;
pub mod json;
pub mod requirements;
pub mod summary;
