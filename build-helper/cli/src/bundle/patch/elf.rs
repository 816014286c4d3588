//! Gives an ELF file `DT_RPATH=$ORIGIN`, and turns needed paths into plain names.

use goblin::elf::dynamic::{DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, Dyn};
use torch_link_guard_core::binary::elf::{DT_AUXILIARY, DT_FILTER, Elf, needed_versions};
use torch_link_guard_core::binary::{Error, MappedFile};
use torch_link_guard_core::{catalog, paths};

use super::edits::{Patch, encode};
use super::membership::{IsBundled, Role, bundled_leaf};
use super::{elf_segment, elf_strings};

pub fn patch(
    file: MappedFile,
    role: Role,
    below: &str,
    is_bundled: IsBundled,
) -> anyhow::Result<Patch> {
    let wanted = match below {
        "" => "$ORIGIN".to_owned(),
        _ => format!("$ORIGIN/{below}:$ORIGIN"),
    };
    let mut text = [wanted.as_bytes(), b"\0"].concat();
    let (elf, mut patch) = (&Elf::parse(file)?, Patch::default());
    if !elf.dynamic.iter().any(names_library) {
        return Ok(patch);
    }
    let mut dynamic = with_plain_names(elf, is_bundled, &mut patch)?;
    if role == Role::TopLibrary {
        drop_absent_parts(elf, &mut dynamic, is_bundled);
    }
    let old = elf.value(DT_RUNPATH).or(elf.value(DT_RPATH));
    if needs_rpath(elf, old, role, &wanted)? {
        let room = old.map_or(Ok(0), |index| elf_strings::room_at(elf, index))?;
        let Some(index) = old.filter(|_| room >= text.len()) else {
            dynamic.retain(|entry| !is_search_path(entry) && entry.d_tag != DT_NULL);
            elf_segment::append(elf, dynamic, (DT_RPATH, &text), &mut patch)?;
            return Ok(patch);
        };
        text.resize(room, 0);
        patch.write(elf.strings_offset()? + index, text);
        for entry in dynamic.iter_mut().filter(|entry| is_search_path(entry)) {
            (entry.d_tag, entry.d_val) = (DT_RPATH, index);
        }
    }
    if dynamic != elf.dynamic {
        let offset = elf.dynamic_offset()?;
        let offset = offset.ok_or(Error::Damaged("no dynamic section"))?;
        patch.write(offset, encode(dynamic, elf.context)?);
    }
    Ok(patch)
}

/// The dynamic entries, with each path to a bundled library cut down to its name.
fn with_plain_names(
    elf: &Elf,
    is_bundled: IsBundled,
    patch: &mut Patch,
) -> anyhow::Result<Vec<Dyn>> {
    // A path ends in the plain name, so pointing further into the same string is enough.
    let plain = |index: u64| -> anyhow::Result<u64> {
        let path = elf.text(index)?;
        let leaf = bundled_leaf(path, is_bundled).unwrap_or(path);
        Ok(index + (path.len() - leaf.len()) as u64)
    };
    let mut dynamic = elf.dynamic.clone();
    for entry in dynamic.iter_mut().filter(|entry| names_library(entry)) {
        entry.d_val = plain(entry.d_val)?;
    }
    if dynamic != elf.dynamic {
        // The loader matches these against the needed names, and aborts if they differ.
        let mut needs = needed_versions(elf)?;
        needs.dedup_by_key(|need| need.library_field);
        for need in needs {
            let index = u32::try_from(plain(need.library)?)?;
            patch.write(need.library_field, encode([index], elf.context.le)?);
        }
    }
    Ok(dynamic)
}

/// The table keeps its length, with further end marks.
fn drop_absent_parts(elf: &Elf, dynamic: &mut Vec<Dyn>, is_bundled: IsBundled) {
    let is_absent = |name: &[u8]| {
        let stem = catalog::stem(&paths::name_from_bytes(name));
        catalog::is_torch(&stem) && bundled_leaf(name, is_bundled).is_none()
    };
    let length = dynamic.len();
    dynamic.retain(|entry| entry.d_tag != DT_NEEDED || !elf.text(entry.d_val).is_ok_and(is_absent));
    dynamic.resize(length, Dyn::default());
}

fn names_library(entry: &Dyn) -> bool {
    matches!(entry.d_tag, DT_NEEDED | DT_FILTER | DT_AUXILIARY)
}

fn is_search_path(entry: &Dyn) -> bool {
    matches!(entry.d_tag, DT_RPATH | DT_RUNPATH)
}

fn needs_rpath(elf: &Elf, old: Option<u64>, role: Role, wanted: &str) -> anyhow::Result<bool> {
    let Some(index) = old else {
        return Ok(role > Role::Library);
    };
    let text = String::from_utf8_lossy(elf.text(index)?).replace("${ORIGIN}", "$ORIGIN");
    if role == Role::Input {
        return Ok(text != wanted || elf.value(DT_RUNPATH).is_some());
    }
    let looks_beside_first = matches!(
        text.split(':').next(),
        Some("$ORIGIN" | "$ORIGIN/" | "$ORIGIN/.")
    );
    let moves_along = text
        .split(':')
        .all(|entry| entry == "$ORIGIN" || entry.starts_with("$ORIGIN/"));
    Ok(!(looks_beside_first && moves_along))
}
