//! PE files: their imports, delay imports and exports.

mod describe;
mod exports;
#[cfg(test)]
mod forge;
mod headers;
mod imports;

pub(super) use describe::read;
