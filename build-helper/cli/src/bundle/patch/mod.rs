//! The changes that make a copy look for its libraries beside itself.
//!
//! They are worked out from the source before anything is written, so a dry run meets every refusal.

mod edits;
mod elf;
mod elf_segment;
mod elf_strings;
mod macho;
mod membership;
mod signature;

use std::ffi::OsStr;
use std::path::Path;

pub use edits::{Content, Patch};
use membership::IsBundled;
pub use membership::Role;
use torch_link_guard_loader::binary::{Budget, MappedFile};
use torch_link_guard_loader::platform::Os;

/// The patch for the file at `source`, which the bundle will call `name`. `below` leads from its
/// folder to the libraries, and is empty where they lie beside it.
pub fn work_out(
    os: Os,
    source: &Path,
    name: &OsStr,
    role: Role,
    below: &str,
    is_bundled: IsBundled,
) -> anyhow::Result<Patch> {
    if role <= Role::Model {
        return Ok(Patch::default());
    }
    let file = MappedFile::open(source, &Budget::default())?;
    match os {
        Os::Linux => elf::patch(file, role, below, is_bundled),
        Os::Macos => macho::patch(
            &file,
            (role == Role::Input).then_some(name),
            below,
            is_bundled,
        ),
        // The program's own folder is searched first already.
        Os::Windows => Ok(Patch::default()),
    }
}

/// Whether the search path of a library that is reached through a symbolic link starts at that link. dyld starts at the real file.
pub fn search_starts_at_link(os: Os) -> bool {
    os != Os::Macos
}

/// Whether a program starts only if its file has the right to execute.
pub fn needs_right_to_execute(os: Os) -> bool {
    os != Os::Windows
}
