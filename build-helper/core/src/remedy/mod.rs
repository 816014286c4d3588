//! Works out fixes: which libtorch would run, and the commands that install it.

pub mod chooser;
pub mod conditions;
pub mod facts;
pub mod fitness;
pub mod fix;
pub mod installer;
pub(crate) mod missing_library;
pub mod reinstall;
pub mod replacement;
pub mod script;
