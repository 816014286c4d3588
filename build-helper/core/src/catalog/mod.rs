//! Knowledge about particular libraries, as data. Libraries go by their [`stem`].

mod backends;
mod builds;
mod companions;
mod compatibility;
mod data;
mod extensions;
mod gpus;
mod nvidia;
mod products;
mod sharing;
mod system;

use std::ffi::OsStr;

pub use backends::*;
pub use builds::*;
pub use companions::*;
pub use compatibility::*;
pub use data::*;
pub use extensions::*;
pub use gpus::*;
pub use nvidia::*;
pub use products::*;
pub use sharing::*;
pub use system::*;

/// A library's name without folder, prefix, version or wheel hash, in lower case:
/// `libcudnn_ops.so.9` and `cudnn_ops64_9.dll` are both `cudnn_ops`.
pub fn stem(name: &OsStr) -> String {
    let name = crate::paths::name_of(name.as_ref())
        .to_string_lossy()
        .to_ascii_lowercase();
    let base = name.split('.').next().unwrap_or_default();
    if name.ends_with(".dll") {
        return base.split("64_").next().unwrap_or_default().to_owned();
    }
    let base = base.strip_prefix("lib").unwrap_or(base);
    match base.rsplit_once('-') {
        Some((plain, hash)) if hash.len() == 8 && hash.bytes().all(|b| b.is_ascii_hexdigit()) => {
            plain
        }
        _ => base,
    }
    .to_owned()
}

/// A part of libtorch, or one of the NVIDIA libraries that it uses.
pub fn is_gpu_stack(stem: &str) -> bool {
    is_torch(stem) || nvidia_component(stem).is_some()
}

#[cfg(test)]
mod tests {
    #[test]
    fn stems_agree_across_systems() {
        for (name, stem) in [
            ("libcudart-e409450e.so.11.0", "cudart"),
            ("CUDNN_OPS64_9.DLL", "cudnn_ops"),
            ("@rpath/libtorch_cpu.dylib", "torch_cpu"),
            ("libnvrtc-builtins.so.13.2", "nvrtc-builtins"),
        ] {
            assert_eq!(super::stem(name.as_ref()), stem);
        }
    }
}
