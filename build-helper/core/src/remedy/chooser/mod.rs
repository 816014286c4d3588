//! Which tch, libtorch and CUDA build run on a machine. `setup` acts on the answer, and the rules
//! put it into their fixes.

mod choice;
mod conditions;
pub mod incompatibility;
#[cfg(test)]
pub mod property_test;
mod recommendation;

pub use choice::{Flavour, best_among, build_of, demands_of, doubts, judge, newest_pair};
pub use conditions::Conditions;
pub use recommendation::recommend;
