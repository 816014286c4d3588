//! The changes that make a copy look for its libraries beside itself.
//!
//! They are worked out from the source before anything is written, so a dry run meets every refusal.

mod elf;
mod elf_segment;
mod elf_strings;
mod macho;
mod signature;

use std::ffi::OsStr;
use std::ops::Range;

use torch_link_guard_core::binary::{Budget, Source};
use torch_link_guard_core::platform::Os;

use super::plan::Member;

/// A file that plays several roles takes the last of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Library,
    /// It needs other bundled libraries, and inherits no search path that leads to them.
    StrandedLibrary,
    Input,
}

pub enum Content {
    Bytes(Vec<u8>),
    /// A part of the source, which may be too large to hold in memory.
    Original(Range<u64>),
}

#[derive(Default)]
pub struct Patch {
    /// What to write at which offset of the copy, in order.
    pub edits: Vec<(u64, Content)>,
    /// The file has a signature that only `codesign` can renew.
    pub breaks_signature: bool,
}

impl Patch {
    fn write(&mut self, offset: u64, bytes: impl Into<Vec<u8>>) {
        self.edits.push((offset, Content::Bytes(bytes.into())));
    }
}

/// Tells whether the bundle has a file of this name.
type IsBundled<'a> = &'a dyn Fn(&OsStr) -> bool;

pub fn work_out(os: Os, member: &Member, is_bundled: IsBundled) -> anyhow::Result<Patch> {
    let source = Source::open(&member.source, &Budget::default())?;
    match os {
        Os::Linux => elf::patch(source, member.role, is_bundled),
        Os::Macos => macho::patch(
            &source,
            (member.role == Role::Input).then_some(&member.name),
            is_bundled,
        ),
        // The program's own folder is searched first already.
        Os::Windows => Ok(Patch::default()),
    }
}

/// The last part of a path in a binary, if the bundle has a file of that name.
fn bundled_leaf<'a>(path: &'a [u8], is_bundled: IsBundled) -> Option<&'a [u8]> {
    let leaf = path.rsplit(|&byte| byte == b'/').next()?;
    is_bundled(&torch_link_guard_core::paths::name_from_bytes(leaf)).then_some(leaf)
}
