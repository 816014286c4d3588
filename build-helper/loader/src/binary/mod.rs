//! ELF, PE and Mach-O files, behind one description of what a loader cares about.

pub mod archive;
mod budget;
mod demands;
mod description;
pub mod elf;
mod error;
mod linkage;
#[cfg(any(feature = "cross", target_os = "macos"))]
pub mod macho;
mod mapped_file;
mod open;
#[cfg(any(feature = "cross", windows))]
mod pe;
mod search;
mod symbols;
#[cfg(test)]
mod testing;

pub use budget::Budget;
pub use demands::{Demands, Stack};
pub use description::{Binary, Kind, Section};
pub use error::{Error, Result};
pub use linkage::{Linkage, Need, NeedKind};
pub use mapped_file::MappedFile;
pub use search::position;
pub use symbols::{Definition, Export, Import, Symbols, VersionNeed};
