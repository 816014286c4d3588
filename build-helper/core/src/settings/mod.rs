//! The guard's options. Each is declared once, in `declarations.rs`; the tables, the variables, the flags,
//! the builder and the hook's plan all work from that.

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
