//! Finds libtorch and the GPU libraries that it needs.

pub mod discover;
pub mod gpu_folders;
pub mod locate;
pub mod messages;
pub mod pkg_config;
