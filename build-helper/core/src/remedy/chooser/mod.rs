//! Chooses the tch, libtorch and CUDA build that run on a machine. `setup` installs the choice, and the rules
//! recommend it in their fixes.

mod choice;
mod conditions;
pub mod incompatibility;
#[cfg(test)]
pub(crate) mod property_test;
mod recommendation;

pub use choice::{Flavour, best_among, doubts, judge};
pub use conditions::Conditions;
pub use recommendation::recommend;
