//! The guard's settings.
//!
//! Each setting is declared once, in `declarations.rs`. The manifest tables, the environment variables, the flags
//! and the builder all parse a value through that declaration, so they accept the same text.

pub mod choices;
mod declarations;
mod field;
pub mod messages;
pub mod named_torch;
pub mod origin;
mod paths;
mod setting;
mod table;
mod variables;

pub use declarations::*;
pub use paths::{directive_text, is_package_name};
pub use setting::{Command, Flag, Setting};
pub use table::{LIBTORCH_KEY, TABLE, is_spelling_of, resembles_table};
pub(crate) use variables::unknown_variables;
