//! Checks that the process loads the right copies of NVIDIA's libraries.

pub mod facts;
pub mod messages;
pub mod rules;
