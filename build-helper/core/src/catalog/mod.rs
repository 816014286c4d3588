//! Knowledge about particular libraries, as data. Libraries go by their [`stem`](torch_link_guard_loader::libraries::stem).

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

/// A part of libtorch, or one of the NVIDIA libraries that it uses.
pub(crate) fn is_gpu_stack(stem: &str) -> bool {
    is_torch(stem) || nvidia_component(stem).is_some()
}
