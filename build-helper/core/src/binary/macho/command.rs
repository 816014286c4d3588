//! Mach-O's load commands.

use std::ffi::CStr;

use object::{LittleEndian as LE, Pod, macho};

use crate::binary::{NeedKind, Result, damaged};

#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub kind: macho::LoadCommandType,
    /// All of it, with the kind and size.
    pub bytes: &'a [u8],
}

impl<'a> Command<'a> {
    pub(super) fn split(mut bytes: &'a [u8], count: u32) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for _ in 0..count {
            let head: &macho::LoadCommand<LE> = fields(bytes)?;
            let size = head.cmdsize.get(LE) as usize;
            let parts = bytes
                .split_at_checked(size)
                .filter(|_| size >= size_of_val(head));
            let (own, rest) = parts.ok_or_else(|| damaged("a bad load command size"))?;
            all.push(Self {
                kind: head.cmd.get(LE),
                bytes: own,
            });
            bytes = rest;
        }
        Ok(all)
    }

    pub fn fields<T: Pod>(self) -> Result<&'a T> {
        fields(self.bytes)
    }

    /// The string of a command that names a library or a folder. Both kinds point at it from the same place.
    pub fn path(self) -> Result<&'a [u8]> {
        let offset = self
            .fields::<macho::RpathCommand<LE>>()?
            .path
            .offset
            .get(LE) as usize;
        let text = self
            .bytes
            .get(offset..)
            .and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
        text.map(CStr::to_bytes)
            .ok_or_else(|| damaged("a name outside its load command"))
    }

    /// None unless the command asks for a library.
    pub fn need_kind(self) -> Option<NeedKind> {
        match self.kind {
            macho::LC_LOAD_DYLIB | macho::LC_LOAD_UPWARD_DYLIB => Some(NeedKind::Required),
            macho::LC_LOAD_WEAK_DYLIB => Some(NeedKind::Weak),
            macho::LC_LAZY_LOAD_DYLIB => Some(NeedKind::Delayed),
            macho::LC_REEXPORT_DYLIB => Some(NeedKind::Reexported),
            _ => None,
        }
    }

    pub fn segment(self) -> Result<Option<&'a macho::SegmentCommand64<LE>>> {
        (self.kind == macho::LC_SEGMENT_64)
            .then(|| self.fields())
            .transpose()
    }

    pub(super) fn sections(self) -> Result<&'a [macho::Section64<LE>]> {
        let Some(segment) = self.segment()? else {
            return Ok(&[]);
        };
        let sections = object::slice_from_bytes(
            &self.bytes[size_of_val(segment)..],
            segment.nsects.get(LE) as usize,
        );
        sections
            .map(|(sections, _)| sections)
            .map_err(|()| damaged("more sections than their command holds"))
    }
}

fn fields<T: Pod>(bytes: &[u8]) -> Result<&T> {
    object::from_bytes(bytes)
        .map(|(fields, _)| fields)
        .map_err(|()| damaged("a short load command"))
}
