//! Reads binaries and libtorch installs, and tells what is wrong with them. It prints nothing.
//!
//! This crate is internal to `torch-link-guard` and its command line, which pin its exact
//! version. Its API may change in any release.
//!
//! Start at [`pipeline`]: a [`request`] goes to [`gather`], which does all the reading and ends
//! in [`facts`]. From there on the code is pure: [`rules`] find each [`problem`], and the
//! [`policy`] turns those into what the user sees.

pub mod catalog;
pub mod checks;
pub mod facts;
pub mod hook;
pub mod install;
pub mod pipeline;
pub mod project;
pub mod remedy;
pub mod report;
pub mod request;
pub mod settings;
