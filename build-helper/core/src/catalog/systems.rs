//! What differs between Linux, Windows and macOS for PyTorch and for NVIDIA's libraries.

use torch_link_guard_loader::platform::{Cpu, Os};

use super::builds::WheelPlatform;
use super::nvidia::{NVIDIA_ON_LINUX, NVIDIA_ON_MACOS, NVIDIA_ON_WINDOWS, NvidiaLayout};

/// How PyTorch is built and installed on one operating system.
pub struct TorchConventions {
    /// The Python that torch-sys runs outside a virtual environment.
    pub python: &'static str,
    /// How many levels `site-packages` is below the root of its Python environment.
    pub site_packages_depth: usize,
    /// Whether the GPU code is part of libtorch_cpu.
    pub gpu_is_built_in: bool,
    /// A note for the user whose libtorch has no GPU backend.
    pub cpu_only_hint: Option<&'static str>,
    pub nvidia: &'static NvidiaLayout,
    /// The CPUs for which PyTorch publishes wheels.
    pub wheel_platforms: &'static [(Cpu, WheelPlatform)],
}

/// Adds PyTorch's conventions to the loader crate's [`Os`].
pub trait OsExt {
    fn torch(self) -> &'static TorchConventions;
}

impl OsExt for Os {
    fn torch(self) -> &'static TorchConventions {
        match self {
            Os::Linux => &TorchConventions {
                python: "python3",
                site_packages_depth: 3,
                gpu_is_built_in: false,
                cpu_only_hint: None,
                nvidia: &NVIDIA_ON_LINUX,
                wheel_platforms: &[
                    (Cpu::X86_64, WheelPlatform::LinuxX86),
                    (Cpu::Aarch64, WheelPlatform::LinuxArm),
                ],
            },
            Os::Windows => &TorchConventions {
                python: "python",
                site_packages_depth: 2,
                gpu_is_built_in: false,
                cpu_only_hint: Some("on Windows, plain `pip install torch` is CPU-only"),
                nvidia: &NVIDIA_ON_WINDOWS,
                wheel_platforms: &[(Cpu::X86_64, WheelPlatform::Windows)],
            },
            Os::Macos => &TorchConventions {
                python: "python3",
                site_packages_depth: 3,
                gpu_is_built_in: true,
                cpu_only_hint: None,
                nvidia: &NVIDIA_ON_MACOS,
                wheel_platforms: &[
                    (Cpu::Aarch64, WheelPlatform::MacArm),
                    (Cpu::X86_64, WheelPlatform::MacX86),
                ],
            },
        }
    }
}
