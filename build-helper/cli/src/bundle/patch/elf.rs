//! Gives an ELF file `DT_RPATH=$ORIGIN`, turns needed paths into plain names, and erases the old paths.
//!
//! Every `DT_RUNPATH` becomes a `DT_RPATH`, because only that one outranks `LD_LIBRARY_PATH`.

use std::ops::Range;

use goblin::elf::dynamic::{DT_NEEDED, DT_NULL, DT_RPATH, DT_RUNPATH, Dyn};
use torch_link_guard_loader::binary::elf::{Elf, needed_versions};
use torch_link_guard_loader::binary::{Error, MappedFile};
use torch_link_guard_loader::paths;

use super::edits::{Patch, encode};
use super::elf_strings::{PlainName, names_library};
use super::membership::{Placement, Role, bundled_file_name};
use super::{elf_segment, elf_strings};

pub fn patch(file: MappedFile, placement: &Placement) -> anyhow::Result<Patch> {
    let Placement {
        role, is_bundled, ..
    } = *placement;
    let mut wanted = match placement.lib_dir {
        "" => "$ORIGIN".to_owned(),
        lib_dir => format!("$ORIGIN/{lib_dir}:$ORIGIN"),
    };
    // It is libtorch_cpu that opens the backend's companions, and that library inherits the input's search path.
    if !placement.gpu_dir.is_empty() {
        wanted += &format!(":$ORIGIN/{}", placement.gpu_dir);
    }
    let (elf, mut patch) = (&Elf::parse(file)?, Patch::default());
    if !elf
        .dynamic
        .iter()
        .any(|entry| names_library(entry) || is_search_path(entry))
    {
        return Ok(patch);
    }
    // A path ends in the plain name, so pointing further into the same string is enough.
    let plain = |index: u64| -> anyhow::Result<u64> {
        let path = elf.text(index)?;
        let file_name = bundled_file_name(path, is_bundled).unwrap_or(path);
        Ok(index + (path.len() - file_name.len()) as u64)
    };
    let mut dynamic = with_plain_names(elf, &plain, &mut patch)?;
    let old = elf.value(DT_RUNPATH).or(elf.value(DT_RPATH));
    let is_rewritten = needs_new_search_path(elf, old, role, &wanted)?;
    // The strings that are no longer used contain paths of the build machine, so erase them.
    let replaced = elf
        .dynamic
        .iter()
        .zip(&dynamic)
        .filter(|(before, after)| before != after || is_rewritten && is_search_path(before));
    let old_strings = Vec::from_iter(replaced.map(|(before, _)| before.d_val));
    let erased = elf_strings::unused_prefixes(elf, &old_strings, &plain)?;
    erase(elf.strings_offset()?, &erased, &mut patch);
    drop_needs(elf, &mut dynamic, placement);
    if is_rewritten {
        let text = [wanted.as_bytes(), b"\0"].concat();
        let fits = |room: &&Range<u64>| {
            Some(room.start) == old && room.end - room.start >= text.len() as u64
        };
        let Some(room) = erased.iter().find(fits) else {
            dynamic.retain(|entry| !is_search_path(entry) && entry.d_tag != DT_NULL);
            let strings = elf_segment::append(elf, dynamic, (DT_RPATH, &text), &mut patch)?;
            erase(strings, &erased, &mut patch);
            return Ok(patch);
        };
        patch.write(elf.strings_offset()? + room.start, text);
    }
    if let Some(index) = old {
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

/// Fills these parts of the string table at `offset` with zeros.
fn erase(offset: u64, parts: &[Range<u64>], patch: &mut Patch) {
    for part in parts {
        patch.write(
            offset + part.start,
            vec![0; (part.end - part.start) as usize],
        );
    }
}

/// Returns the dynamic entries, with each path to a bundled library shortened to its file name.
fn with_plain_names(elf: &Elf, plain: PlainName, patch: &mut Patch) -> anyhow::Result<Vec<Dyn>> {
    let mut dynamic = elf.dynamic.clone();
    for entry in dynamic.iter_mut().filter(|entry| names_library(entry)) {
        entry.d_val = plain(entry.d_val)?;
    }
    if dynamic != elf.dynamic {
        // The loader compares the file names in the version requirements with `DT_NEEDED`, and aborts if they differ.
        let mut needs = needed_versions(elf)?;
        needs.dedup_by_key(|need| need.library_field);
        for need in needs {
            let index = u32::try_from(plain(need.library)?)?;
            patch.write(need.library_field, encode([index], elf.context.le)?);
        }
    }
    Ok(dynamic)
}

/// Removes the dependencies that the copy must not have. `DT_NULL` entries pad the table to its old length.
fn drop_needs(elf: &Elf, dynamic: &mut Vec<Dyn>, placement: &Placement) {
    let is_dropped = |name: &[u8]| (placement.is_dropped)(&paths::name_from_bytes(name));
    let length = dynamic.len();
    dynamic
        .retain(|entry| entry.d_tag != DT_NEEDED || !elf.text(entry.d_val).is_ok_and(is_dropped));
    dynamic.resize(length, Dyn::default());
}

fn is_search_path(entry: &Dyn) -> bool {
    matches!(entry.d_tag, DT_RPATH | DT_RUNPATH)
}

fn needs_new_search_path(
    elf: &Elf,
    old: Option<u64>,
    role: Role,
    wanted: &str,
) -> anyhow::Result<bool> {
    let Some(index) = old else {
        return Ok(role > Role::Library && elf.dynamic.iter().any(names_library));
    };
    let text = String::from_utf8_lossy(elf.text(index)?).replace("${ORIGIN}", "$ORIGIN");
    if role == Role::Input {
        return Ok(text != wanted);
    }
    let looks_beside_first = matches!(
        text.split(':').next(),
        Some("$ORIGIN" | "$ORIGIN/" | "$ORIGIN/.")
    );
    let is_relocatable = text
        .split(':')
        .all(|entry| entry == "$ORIGIN" || entry.starts_with("$ORIGIN/"));
    Ok(!(looks_beside_first && is_relocatable))
}
