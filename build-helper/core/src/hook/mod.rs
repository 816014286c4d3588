//! What the build script and the program that runs after each link have in common.

pub mod ancestors;
pub mod clang;
pub mod command;
pub mod messages;
mod plan;
pub mod separation;

pub use plan::{
    BACKEND_RECORD, HOOK_FOLDER, PLAN_FILE, PROOF_FILE, Plan, Relay, Route, STAND_BY,
    TRIPWIRE_FOLDER, Verdict,
};

/// Runs a trial and exits, if this process was started as the child of one.
pub fn serve_trial_if_asked() {
    #[cfg(feature = "trial")]
    crate::checks::trial::serve_if_asked();
}
