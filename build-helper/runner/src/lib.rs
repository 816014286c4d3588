//! Starts libtorch in a child process, has it carry out a list of tasks, and reports what happened.
//!
//! This crate is internal to `torch-link-guard`. Its API may change in any release.
//!
//! The child is either a *host*, which is one of our own programs that calls [`serve_if_asked`],
//! or the user's program with a preloaded library in place of its `main`.

#![allow(unsafe_code, reason = "the child calls C and C++ without headers")]

mod child;
mod job;
#[cfg(not(preload))]
mod launch;
#[cfg(preload)]
mod preload;
#[cfg(not(preload))]
mod supervisor;
mod system;

pub use job::{Action, Event, Task};
#[cfg(not(preload))]
pub use {
    launch::Launch,
    supervisor::{End, Limits, Outcome, run},
};

/// Returns at once, unless this process was started as the host of a trial. Call it first in `main`.
pub fn serve_if_asked() {
    match &Vec::from_iter(std::env::args_os())[..] {
        [_, role, folder] if role == job::WATCHDOG_ARGUMENT => {
            system::run_watchdog(folder.as_ref())
        }
        [_, role, folder] if role == job::CHILD_ARGUMENT => child::serve(folder.as_ref()),
        _ => {}
    }
}
