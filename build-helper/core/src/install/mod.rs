//! libtorch, CUDA and cuDNN, as they lie on disk.

mod anchor;
pub mod companions;
mod discover;
pub mod extensions;
mod folder;
mod kernels;
mod layout;
mod libtorch;
mod locate;
mod manager;
pub mod nvidia;
mod owner;
mod pins;
mod pkg_config;
pub mod python_operators;
pub mod registry;
pub mod search;
pub mod wheel;

pub use anchor::{Anchored, anchor, anchored};
pub use discover::installs_at_hand;
pub use folder::LibraryFolder;
pub use kernels::Kernels;
pub use layout::Layout;
pub use libtorch::{BuiltAgainst, Libtorch};
pub use locate::{locate, python};
pub use manager::PackageManager;
pub use owner::Owner;
pub use pins::pins;
