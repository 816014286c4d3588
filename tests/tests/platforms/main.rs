//! Builds and bundles for Windows, macOS and other CPUs, all made on Linux.

mod cross;
mod macos;
mod macos_refusals;
mod windows_build;
mod windows_bundle;
mod windows_host;
mod windows_if_gpu;
mod windows_loader;
mod windows_real;
