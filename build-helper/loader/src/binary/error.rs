//! Why a file cannot be read.

use std::io;

/// Why a file cannot be used. Each message is a clause that ends a sentence about the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text of an `io::Error`, which itself cannot be cloned.
    #[error("{0}")]
    Io(String),
    #[error("it is empty")]
    Empty,
    #[error("it is a Git LFS pointer, not an executable or shared library")]
    LfsPointer,
    /// The file is no binary. The value says what it looks like instead.
    #[error("it is {0}, not an executable or shared library")]
    OtherFormat(&'static str),
    /// The file starts like a universal Mach-O file but is not one, as a Java class file does.
    #[error("it is not an executable or shared library")]
    NotUniversal,
    #[error("it is an ELF file for a system other than Linux")]
    ElfForOtherSystem,
    #[error("it is an object file or core dump, not an executable or shared library")]
    ElfNotLoadable,
    #[error("it is a Mach-O file, but not an executable or shared library")]
    MachONotLoadable,
    #[error("it is cut short or damaged (it refers to data beyond its {length} bytes)")]
    CutShort { length: u64 },
    #[error("it is damaged ({0})")]
    Damaged(&'static str),
    #[error("it is damaged (it names more than {limit} libraries)")]
    TooManyNeeds { limit: usize },
    #[error("it is damaged ({0} program headers)")]
    TooManySegments(u16),
    #[error("it is damaged ({0} sections)")]
    TooManySections(u16),
    #[error("it is damaged (it claims a table of {0} bytes)")]
    TableTooLarge(u64),
    #[error("its tables are larger than any real program's")]
    OverBudget,
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}
