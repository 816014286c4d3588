//! Describes a patch as a list of what to write at which offset.

use std::ops::Range;

use scroll::Pwrite;
use scroll::ctx::TryIntoCtx;

#[derive(Debug)]
pub enum Content {
    Bytes(Vec<u8>),
    /// A part of the source, which may be too large to hold in memory.
    Original(Range<u64>),
}

#[derive(Default)]
pub struct Patch {
    /// What to write at which offset of the copy, in order.
    pub edits: Vec<(u64, Content)>,
    /// Whether the patch invalidates a signature that only `codesign` can renew.
    pub breaks_signature: bool,
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Original(range) => range.end - range.start,
        }
    }
}

impl Patch {
    /// Returns the size of the patched copy, given the size of its source.
    pub fn size_after(&self, size: u64) -> u64 {
        let ends = self
            .edits
            .iter()
            .map(|(offset, content)| offset + content.size());
        ends.fold(size, u64::max)
    }

    pub fn write(&mut self, offset: u64, bytes: impl Into<Vec<u8>>) {
        self.edits.push((offset, Content::Bytes(bytes.into())));
    }
}

/// Serialises records one after another, in the word size and byte order that `context` gives.
pub fn encode<T, C>(records: impl IntoIterator<Item = T>, context: C) -> anyhow::Result<Vec<u8>>
where
    T: TryIntoCtx<C, Error: From<scroll::Error> + Into<anyhow::Error>>,
    C: Copy,
{
    let mut bytes = Vec::new();
    for record in records {
        // No record is larger on disk than in memory.
        let mut room = vec![0; size_of::<T>()];
        let size = room.pwrite_with(record, 0, context).map_err(Into::into)?;
        bytes.extend(&room[..size]);
    }
    Ok(bytes)
}
