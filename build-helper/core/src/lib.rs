//! Reads binaries and libtorch installs, and judges them. It knows nothing of Cargo's
//! directives and prints nothing.
//!
//! This crate is internal to `torch-link-guard` and its command line, which pin its exact
//! version. Its API may change in any release.
//!
//! Each layer uses only those before it:
//! [`diagnostic`], [`environment`], [`files`], [`platform`], [`version`], [`catalog`], [`settings`]
//! → [`binary`] → [`loader`] → [`install`] → [`rules`] → [`analysis`].

pub mod analysis;
pub mod binary;
pub mod catalog;
pub mod diagnostic;
pub mod environment;
pub mod files;
pub mod install;
pub mod loader;
pub mod paths;
pub mod platform;
pub mod rules;
pub mod settings;
pub mod version;
