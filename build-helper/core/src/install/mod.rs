//! Finds and reads the installs of libtorch, CUDA and cuDNN on disk.

mod anchor;
pub mod companions;
pub mod extensions;
mod folder;
mod gpu_part;
mod kernels;
mod layout;
mod libraries_by_path;
mod libtorch;
mod load_list;
pub mod nvidia;
pub mod packaging;
pub(crate) mod python_operators;
pub(crate) mod recognition;
pub mod registry;
pub mod search;

pub use anchor::{Anchored, anchor, anchored};
pub use folder::LibraryFolder;
pub use kernels::Kernels;
pub use layout::Layout;
pub use libraries_by_path::libraries_by_path;
pub use libtorch::{BuiltAgainst, Libtorch};
pub use load_list::LoadList;

pub use crate::install::packaging::manager::PackageManager;
pub use crate::install::packaging::owner::Owner;
pub use crate::install::search::discover::discover_installs;
pub use crate::install::search::locate::{locate, python};
