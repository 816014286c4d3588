//! Computes the patches that make a copy look for its libraries inside the bundle.
//!
//! Patches are computed from the sources before anything is written, so a dry run also finds every file that cannot be
//! patched.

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
pub use membership::{Placement, Role};
use torch_link_guard_loader::binary::{Budget, MappedFile};
use torch_link_guard_loader::platform::Os;

/// Computes the patch for the file at `source`, which the bundle will call `name`.
pub fn compute(
    os: Os,
    source: &Path,
    name: &OsStr,
    placement: &Placement,
) -> anyhow::Result<Patch> {
    let Placement {
        role,
        lib_dir,
        is_bundled,
        ..
    } = *placement;
    if role <= Role::Model {
        return Ok(Patch::default());
    }
    let file = MappedFile::open(source, &Budget::default())?;
    match os {
        Os::Linux => elf::patch(file, placement),
        Os::Macos => macho::patch(
            &file,
            (role == Role::Input).then_some(name),
            lib_dir,
            is_bundled,
        ),
        // Windows already searches the program's own folder first.
        Os::Windows => Ok(Patch::default()),
    }
}

/// Returns whether a library that is loaded through a symbolic link resolves its search path from the link's folder.
/// dyld uses the folder of the real file instead.
pub fn search_starts_at_link(os: Os) -> bool {
    os != Os::Macos
}

/// Returns whether a program needs the execute permission in order to start.
pub fn needs_execute_permission(os: Os) -> bool {
    os != Os::Windows
}
