//! Finds what is wrong with a libtorch install, a program or a model. It prints nothing.
//!
//! This crate is internal to `torch-link-guard` and its command line, which pin its exact
//! version. Its API may change in any release.
//!
//! Start at [`pipeline`]. It takes a [`request`], and does all its reading into [`facts`]. The pure
//! rules in [`checks`] then find the problems, and [`report`] turns those into what the user sees.

// Some helpers serve only the parts that a feature switches on.
#![cfg_attr(not(all(feature = "demangle", feature = "trial")), allow(unused))]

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
