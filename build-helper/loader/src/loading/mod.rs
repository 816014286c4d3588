//! Works out what a system's loader would do with a program.

mod binding;
mod search;
mod state;
mod suspects;
mod walk;

pub use state::Loader;
