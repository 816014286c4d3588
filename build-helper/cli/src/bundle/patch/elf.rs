//! Gives an ELF file `DT_RPATH=$ORIGIN`, and turns needed paths into plain names.

use object::Endian;
use object::elf::{self, DynamicTag};
use torch_link_guard_core::binary::elf::Elf;
use torch_link_guard_core::binary::{Source, damaged};

use super::{IsBundled, Patch, Role, bundled_leaf, elf_segment, elf_strings};

const ORIGIN: &[u8] = b"$ORIGIN\0";

pub fn patch(source: Source, role: Role, is_bundled: IsBundled) -> anyhow::Result<Patch> {
    let file = &Elf::parse(source)?;
    let (mut patch, mut dynamic) = (Patch::default(), file.dynamic.clone());
    if !dynamic.iter().any(|&(tag, _)| names_library(tag)) {
        return Ok(patch);
    }
    // A path ends in the plain name, so pointing further into the same string is enough.
    let plain =
        |index: u64| -> anyhow::Result<u64> {
            let path = file.text(index)?.into_encoded_bytes();
            Ok(index
                + bundled_leaf(&path, is_bundled).map_or(0, |leaf| path.len() - leaf.len()) as u64)
        };
    for (_, index) in dynamic.iter_mut().filter(|(tag, _)| names_library(*tag)) {
        *index = plain(*index)?;
    }
    if dynamic != file.dynamic {
        // The loader matches these against the needed names, and aborts if they differ.
        for (offset, index) in elf_strings::version_names(file)?.libraries {
            patch.write(
                offset,
                file.class.endian.write_u32(u32::try_from(plain(index)?)?),
            );
        }
    }

    let old = file.value(elf::DT_RUNPATH).or(file.value(elf::DT_RPATH));
    if needs_rpath(file, old, role)? {
        let room = old
            .map(|index| elf_strings::room_at(file, index))
            .transpose()?
            .unwrap_or(0);
        let Some(index) = old.filter(|_| room >= ORIGIN.len()) else {
            dynamic.retain(|&(tag, _)| !is_search_path(tag));
            elf_segment::append(file, dynamic, (elf::DT_RPATH, ORIGIN), &mut patch)?;
            return Ok(patch);
        };
        let mut text = ORIGIN.to_vec();
        text.resize(room, 0);
        patch.write(file.strings()? + index, text);
        dynamic
            .iter_mut()
            .filter(|(tag, _)| is_search_path(*tag))
            .for_each(|entry| *entry = (elf::DT_RPATH, index));
    }
    if dynamic != file.dynamic {
        let segment = file
            .segments_of(elf::PT_DYNAMIC)
            .last()
            .ok_or_else(|| damaged("no dynamic section"))?;
        patch.write(
            file.offset_of(segment.address)?,
            elf_segment::dynamic_bytes(file, &dynamic),
        );
    }
    Ok(patch)
}

fn names_library(tag: DynamicTag) -> bool {
    matches!(tag, elf::DT_NEEDED | elf::DT_FILTER | elf::DT_AUXILIARY)
}

fn is_search_path(tag: DynamicTag) -> bool {
    matches!(tag, elf::DT_RPATH | elf::DT_RUNPATH)
}

fn needs_rpath(file: &Elf, old: Option<u64>, role: Role) -> anyhow::Result<bool> {
    let Some(index) = old else {
        return Ok(role != Role::Library);
    };
    let text = file
        .text(index)?
        .to_string_lossy()
        .replace("${ORIGIN}", "$ORIGIN");
    if role == Role::Input {
        return Ok(text != "$ORIGIN" || file.value(elf::DT_RUNPATH).is_some());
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
