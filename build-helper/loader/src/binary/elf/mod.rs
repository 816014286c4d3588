//! ELF files, read through their program headers as the loader reads them.

mod demands;
mod describe;
#[cfg(test)]
mod forge;
mod hash;
mod headers;
mod relocations;
mod stub;
mod symbols;
mod versions;

pub(super) use describe::read;
pub(crate) use headers::cpu_of;
pub use headers::{DT_AUXILIARY, DT_FILTER, Elf};
pub use stub::stub_library;
pub use versions::{DefinedVersion, NeededVersion, defined_versions, needed_versions};
