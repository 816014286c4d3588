//! The repository itself: its layout, manual, packages, GPU kit and test script.

mod architecture;
mod gpu_kit;
mod manual;
mod packages;
mod tiers;
