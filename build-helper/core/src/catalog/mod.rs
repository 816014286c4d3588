//! Tables of facts about particular libraries. A library is identified by its
//! [`stem`](torch_link_guard_loader::libraries::stem).

mod backends;
mod builds;
mod companions;
mod compatibility;
mod data;
mod extensions;
mod gpus;
mod in_process;
mod nvidia;
mod products;
mod sharing;
pub mod shipping;
mod systems;

pub use backends::*;
pub use builds::*;
pub(crate) use companions::*;
pub use compatibility::*;
pub use data::*;
pub use extensions::*;
pub use gpus::*;
pub use in_process::*;
pub use nvidia::*;
pub use products::*;
pub(crate) use sharing::*;
pub use systems::*;

/// Whether a library is part of libtorch, or is one of the NVIDIA libraries that libtorch uses.
pub(crate) fn is_gpu_stack(stem: &str) -> bool {
    is_torch(stem) || nvidia_component(stem).is_some()
}
