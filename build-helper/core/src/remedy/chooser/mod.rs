//! Which tch, libtorch and CUDA build run on a machine. `setup` acts on the answer, and the rules
//! put it into their fixes.

mod choice;
mod conditions;
pub mod incompatibility;
#[cfg(test)]
pub(crate) mod property_test;
mod recommendation;

pub use choice::{Flavour, best_among, doubts, judge};
pub use conditions::Conditions;
pub use recommendation::recommend;
