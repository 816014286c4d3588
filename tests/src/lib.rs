//! Support for the black-box tests and the benchmarks.
#![expect(
    clippy::disallowed_methods,
    reason = "tests have no rerun triggers to record"
)]

mod current;
mod exercise;
mod glibc;
pub mod model_files;
pub mod platforms;
mod prerequisites;
mod process;
mod recipes;
mod sharing;
mod shell;
mod stand_in;
mod stand_in_tch;
pub mod tables;
mod wheels;
mod workspace;

pub use current::*;
pub use exercise::exercise_readers;
pub use glibc::Glibc;
pub use prerequisites::*;
pub use process::*;
pub use recipes::*;
pub use sharing::{once_per_run, shared_folder};
pub use shell::*;
pub use stand_in::*;
pub use stand_in_tch::*;
pub use wheels::*;
pub use workspace::*;
