//! Real Cargo builds that call the guard, on Linux.

mod dependents;
mod differential;
mod features;
mod good_builds;
mod if_gpu;
mod install_faults;
mod link;
mod other_backends;
mod other_linkers;
mod private_cuda;
mod pyenv;
mod real_causes;
mod settings;
mod shipping;
mod teams;
mod warm_builds;
