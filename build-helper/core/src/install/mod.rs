//! libtorch, CUDA, cuDNN and the driver, as they lie on disk.

mod anchor;
pub mod companions;
mod discover;
pub mod driver;
mod folder;
mod kernels;
mod layout;
mod libtorch;
mod locate;
pub mod lockfile;
pub mod nvidia;
pub mod search;
pub mod wheel;

pub use anchor::anchor;
pub use discover::{how_to_use, installs_at_hand};
pub use folder::LibraryFolder;
pub use kernels::Kernels;
pub use layout::Layout;
pub use libtorch::{BuiltAgainst, Libtorch};
pub use locate::{Project, locate};
