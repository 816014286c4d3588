//! Works out what the dynamic loader of Linux, Windows or macOS would do with a file, without
//! running the file.
//!
//! [`binary`] reads ELF, PE and Mach-O files. [`Loader`] searches for their libraries by the rules
//! in [`os`] and binds their symbols. The result is a [`process::Process`].
//!
//! This crate is an internal part of its workspace, whose other crates depend on its exact version. Its
//! API may change in any release.

// Some helpers serve only the parts that a feature switches on.
#![cfg_attr(not(feature = "cross"), allow(unused))]

pub mod binary;
pub mod environment;
pub mod files;
pub mod libraries;
mod loading;
pub mod os;
pub mod paths;
pub mod platform;
pub mod process;
pub mod rejection;
pub mod stored;
pub mod version;

pub use loading::Loader;
