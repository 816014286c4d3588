//! Finds libtorch and the GPU libraries that it needs.

pub(crate) mod discover;
pub(crate) mod gpu_folders;
pub mod locate;
pub mod messages;
pub(crate) mod pkg_config;
