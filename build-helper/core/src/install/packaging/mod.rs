//! What pip's, uv's and conda's records say about an install.

pub(crate) mod manager;
pub mod owner;
pub mod wheel;
