//! Why a file cannot be read.

use std::fmt::{self, Display};
use std::io;

/// Why a file cannot be used, as the end of a sentence about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

pub fn damaged(detail: impl Display) -> Error {
    Error(format!("it is damaged ({detail})"))
}
