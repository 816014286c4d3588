//! `setup`, with real Cargo, pip and uv. tch and the wheels are small stand-ins, except in `published`.
//! `repository/packages.rs` has the whole route on real PyTorch.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod choosing;
mod editing;
mod generated;
mod installing;
mod later_releases;
mod published;
mod recipes;
mod recording;
mod safety;
mod scene;
mod torch_sys_source;
