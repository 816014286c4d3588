//! Reads binaries and libtorch installs, and tells what is wrong with them. It prints nothing.
//!
//! This crate is internal to `torch-link-guard` and its command line, which pin its exact
//! version. Its API may change in any release.
//!
//! Start at [`pipeline`]: a [`request`] goes to [`gather`], which does all the reading and ends
//! in [`facts`]. From there on the code is pure: [`rules`] find each [`problem`], and the
//! [`policy`] turns those into what the user sees.

pub mod binary;
pub mod catalog;
pub mod choices;
pub mod chooser;
pub mod code;
pub mod compiler;
pub mod demangle;
pub mod diagnostic;
pub mod environment;
pub mod facts;
pub mod files;
pub mod fitness;
pub mod gather;
pub mod hook;
pub mod install;
pub mod loader;
pub mod machine;
pub mod model;
pub mod model_facts;
pub mod named_torch;
pub mod obstacle;
pub mod origin;
pub mod os;
pub mod paths;
pub mod pipeline;
pub mod platform;
pub mod policy;
pub mod problem;
pub mod process;
pub mod project;
pub mod recognition;
pub mod request;
pub mod rules;
pub mod script;
pub mod settings;
pub mod setup_folder;
pub mod shipping;
pub mod text;
pub mod trial;
pub mod version;
