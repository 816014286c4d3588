//! Checks that operator packages, such as torchvision, are present and built for this libtorch.

pub mod facts;
pub mod messages;
pub mod rules;
