//! Keeps libtorch's GPU backend linked, and fails `cargo build` when the binary could not load it.
//!
//! Add this crate under `[build-dependencies]`, and call it anywhere in `build.rs`:
//!
//! ```no_run
//! torch_link_guard::link();
//! ```
//!
//! [`link()`] finds the libtorch that torch-sys uses, with its CUDA and cuDNN. It keeps the backend
//! linked, sets the rpath, and checks every executable and shared library of the package right
//! after it is linked. [`verify`] does only the last step, for packages with link flags of their own.
//! A library crate calls [`link_for_dependents`] instead, and its users then need no call.
//! [`Guard`] holds the options, and returns what was found:
//!
//! ```no_run
//! use torch_link_guard::{Backend, Guard};
//!
//! // `link` returns None if no libtorch is set, as on docs.rs.
//! if let Some(libtorch) = Guard::new().backend(Backend::Cuda).gpu("sm_86").driver("580.65").link() {
//!     println!("compile your own C++ with {:?}", libtorch.include_dirs);
//! }
//! ```
//!
//! # The start-up check
//!
//! One optional line in the program's `main` checks that the backend is loaded, and that libtorch
//! is the version built against. It compiles only if the build script called the guard.
//!
//! ```text
//! include!(env!("TORCH_LINK_GUARD_STARTUP"))?;
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Some helpers serve only the parts that a feature switches on.
#![cfg_attr(not(feature = "trial"), allow(unused))]

mod cargo;
mod enums;
mod error;
mod features;
mod guard;
mod hook;
mod libtorch;
mod link;
mod request;
mod run;
mod settings;
mod startup;
#[cfg(feature = "trial")]
mod trial;
mod warnings;

pub use enums::{Backend, Code, Load, Rpath, Trial, Verify};
pub use error::{Error, Problem};
pub use guard::Guard;
pub use libtorch::{Library, Libtorch};

/// Finds libtorch, keeps its GPU backend linked, sets the rpath, and verifies every linked file.
///
/// On a problem it prints the cause and the fix, and exits the build script.
pub fn link() {
    Guard::new().link();
}

/// Makes every program that depends on this library crate keep the GPU backend and find libtorch,
/// with no build script of its own.
///
/// The backend defaults to [`Backend::Auto`]. If the program calls the guard too, its own options apply.
/// On a problem it prints the cause and the fix, and exits the build script.
pub fn link_for_dependents() {
    Guard::new().link_for_dependents();
}

/// Verifies every linked file, and leaves the link as it is.
///
/// On a problem it prints the cause and the fix, and exits the build script.
pub fn verify() {
    Guard::new().verify();
}
