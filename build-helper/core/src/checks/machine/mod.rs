//! Checks that libtorch can run on a machine's driver and GPUs.

pub mod detection;
pub mod facts;
pub mod messages;
pub mod rules;
