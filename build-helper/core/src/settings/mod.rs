//! The guard's options. Each is declared once, in `declarations.rs`; the variables, the flags,
//! the builder and the hook's plan all work from that.

mod declarations;
mod field;
mod setting;
mod variables;

pub use declarations::*;
pub use setting::{Command, Flag, Setting};
pub use variables::unknown_variables;
