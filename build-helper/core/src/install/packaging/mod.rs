//! Reads what the records of pip, uv and conda say about an install.

pub(crate) mod manager;
pub mod owner;
pub mod wheel;
