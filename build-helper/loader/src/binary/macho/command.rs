//! Mach-O's load commands.

use std::ffi::CStr;

use goblin::mach::load_command::{
    LC_LAZY_LOAD_DYLIB, LC_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB,
    LC_SEGMENT_64, LoadCommandHeader, RpathCommand, SIZEOF_LOAD_COMMAND, SIZEOF_SECTION_64,
    SIZEOF_SEGMENT_COMMAND_64, Section64, SegmentCommand64,
};
use scroll::ctx::TryFromCtx;
use scroll::{Endian, LE};

use crate::binary::error::{Error, Result};
use crate::binary::linkage::NeedKind;

/// A load command. It is decoded on demand, since goblin's `LoadCommand` fails on commands that do not matter here.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub kind: u32,
    /// The whole command, including its kind and size.
    pub bytes: &'a [u8],
}

impl<'a> Command<'a> {
    pub(super) fn split(mut bytes: &'a [u8], count: u32) -> Result<Vec<Self>> {
        let mut commands = Vec::new();
        for _ in 0..count {
            let header: LoadCommandHeader = fields(bytes)?;
            let own = bytes
                .split_off(..header.cmdsize as usize)
                .filter(|own| own.len() >= SIZEOF_LOAD_COMMAND);
            commands.push(Self {
                kind: header.cmd,
                bytes: own.ok_or(Error::Damaged("a bad load command size"))?,
            });
        }
        Ok(commands)
    }

    pub fn fields<T: TryFromCtx<'a, Endian>>(self) -> Result<T> {
        fields(self.bytes)
    }

    /// Returns the path in a command that names a library or an rpath folder. Both store its offset in the same field.
    pub fn path(self) -> Result<&'a [u8]> {
        let offset = self.fields::<RpathCommand>()?.path as usize;
        let rest = self.bytes.get(offset..).unwrap_or_default();
        CStr::from_bytes_until_nul(rest)
            .map(CStr::to_bytes)
            .map_err(|_| Error::Damaged("a name outside its load command"))
    }

    /// Returns how the command needs a library, or `None` if it is another kind of command.
    pub fn need_kind(self) -> Option<NeedKind> {
        match self.kind {
            LC_LOAD_DYLIB | LC_LOAD_UPWARD_DYLIB => Some(NeedKind::Required),
            LC_LOAD_WEAK_DYLIB => Some(NeedKind::Weak),
            LC_LAZY_LOAD_DYLIB => Some(NeedKind::Delayed),
            LC_REEXPORT_DYLIB => Some(NeedKind::Reexported),
            _ => None,
        }
    }

    pub fn segment(self) -> Result<Option<SegmentCommand64>> {
        (self.kind == LC_SEGMENT_64)
            .then(|| self.fields())
            .transpose()
    }

    pub(super) fn sections(self) -> Result<Vec<Section64>> {
        let Some(segment) = self.segment()? else {
            return Ok(Vec::new());
        };
        let entries = self.bytes[SIZEOF_SEGMENT_COMMAND_64..].chunks_exact(SIZEOF_SECTION_64);
        if entries.len() < segment.nsects as usize {
            return Err(Error::Damaged("more sections than their command holds"));
        }
        entries.take(segment.nsects as usize).map(fields).collect()
    }
}

fn fields<'a, T: TryFromCtx<'a, Endian>>(bytes: &'a [u8]) -> Result<T> {
    T::try_from_ctx(bytes, LE)
        .map(|(fields, _)| fields)
        .map_err(|_| Error::Damaged("a short load command"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::testing::words;

    fn only(bytes: &[u8]) -> Result<Command<'_>> {
        Ok(Command::split(bytes, 1)?[0])
    }

    #[test]
    fn sizes_and_counts_must_fit() {
        for size in [0, 7, 9] {
            let error = only(&words(&[1, size])).err();
            assert_eq!(error, Some(Error::Damaged("a bad load command size")));
        }
        let error = Command::split(&words(&[1, 8]), u32::MAX).err();
        assert_eq!(error, Some(Error::Damaged("a short load command")));
        let segment = words(&[&[LC_SEGMENT_64, 72][..], &[0; 14], &[u32::MAX, 0]].concat());
        let expected = Error::Damaged("more sections than their command holds");
        assert_eq!(only(&segment).unwrap().sections().err(), Some(expected));
    }

    #[test]
    fn a_name_must_end_inside_its_command() {
        let path = |offset, text: &[u8; 4]| {
            let bytes = [&words(&[LC_LOAD_DYLIB, 16, offset])[..], text, b"\0"].concat();
            only(&bytes)?.path().map(<[u8]>::to_vec)
        };
        assert_eq!(path(12, b"lib\0"), Ok(b"lib".into()));
        let outside = Err(Error::Damaged("a name outside its load command"));
        assert_eq!(path(12, b"libc"), outside);
        assert_eq!(path(99, b"lib\0"), outside);
    }
}
