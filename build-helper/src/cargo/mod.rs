//! What Cargo and rustc tell a build script, and what the build script tells Cargo.

pub(crate) mod build;
pub(crate) mod directive;
pub(crate) mod invocation;
pub(crate) mod rustc;
pub(crate) mod tch_usage;
pub(crate) mod watch;
pub(crate) mod workspace;
