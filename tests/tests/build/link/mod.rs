//! Plain `cargo build` with one call in build.rs: the backend stays, and bad output is refused.

mod keeping;
mod linkers;

use std::path::Path;

use torch_link_guard_tests::*;
