//! The symbol index of a static library.

use std::path::Path;

use super::{Budget, Result, Source, damaged};

/// Up to `limit` names that a System V or GNU archive defines.
pub fn defined_symbols(path: &Path, limit: u32) -> Result<Vec<Vec<u8>>> {
    const INDEX: u64 = 68;
    let source = Source::open(path, &Budget::default())?;
    if source.value::<[u8; 10]>(0)? != *b"!<arch>\n/ " {
        return Err(damaged("no symbol index"));
    }
    let count = u32::from_be_bytes(source.value(INDEX)?);
    let mut offset = INDEX + 4 + 4 * u64::from(count);
    let mut next = || {
        source
            .c_string(offset)
            .inspect(|name| offset += name.len() as u64 + 1)
    };
    (0..count.min(limit)).map(|_| next()).collect()
}
