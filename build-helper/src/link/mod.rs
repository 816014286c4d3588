//! Turns a libtorch install into the directives and files that link it.

pub(crate) mod anchor;
mod late_loader;
pub(crate) mod plan;
pub(crate) mod rpath;
pub(crate) mod staging;
pub(crate) mod stubs;
pub(crate) mod target_os;
