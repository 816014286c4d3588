//! Makes room in an ELF file: a new last segment holds a longer dynamic section and string table.

use anyhow::{Context, ensure};
use object::Endian;
use object::elf::{self, DynamicTag, ProgramType};
use torch_link_guard_core::binary::damaged;
use torch_link_guard_core::binary::elf::{Elf, Record, SectionHeader};

use super::{Content, Patch};

/// Where something lies in the file and in memory.
#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    address: u64,
    size: u64,
}

/// Replaces the dynamic section by `dynamic` and one more entry, whose string ends in a NUL.
pub fn append(
    file: &Elf,
    mut dynamic: Vec<(DynamicTag, u64)>,
    (tag, text): (DynamicTag, &[u8]),
    patch: &mut Patch,
) -> anyhow::Result<()> {
    let old_size = file
        .value(elf::DT_STRSZ)
        .ok_or_else(|| damaged("no string table size"))?;
    let old_strings = file.source.require(file.strings()?, old_size)?;
    dynamic.extend([(tag, old_size), (elf::DT_NULL, 0)]);
    let (table_size, strings_size) = (
        (dynamic.len() * 2 * file.class.word_size()) as u64,
        old_size + text.len() as u64,
    );

    let alignments = file.segments_of(elf::PT_LOAD).map(|load| load.alignment);
    let alignment = alignments.fold(4096, u64::max);
    let whole = free_place(file, table_size + strings_size, alignment)
        .ok_or_else(|| damaged("no free addresses"))?;
    let table = Place {
        size: table_size,
        ..whole
    };
    let strings = Place {
        offset: whole.offset + table_size,
        address: whole.address + table_size,
        size: strings_size,
    };
    for (tag, value) in &mut dynamic {
        match *tag {
            elf::DT_STRTAB => *value = strings.address,
            elf::DT_STRSZ => *value = strings.size,
            _ => {}
        }
    }
    patch.write(table.offset, dynamic_bytes(file, &dynamic));
    patch
        .edits
        .push((strings.offset, Content::Original(old_strings)));
    patch.write(strings.offset + old_size, text);
    patch.write(
        file.header.segments_offset,
        program_headers(file, whole, table, alignment)?,
    );
    move_sections(file, table, strings, patch)
}

/// Past the end of both the file and its image, at the same position within a page.
fn free_place(file: &Elf, size: u64, alignment: u64) -> Option<Place> {
    let end = file
        .segments_of(elf::PT_LOAD)
        .try_fold(0, |end: u64, load| {
            Some(end.max(load.address.checked_add(load.memory_size)?))
        })?;
    let offset = file.source.length().next_multiple_of(16);
    let address = end
        .checked_next_multiple_of(alignment)?
        .checked_add(offset % alignment)?;
    let limit = if file.class.is_64 {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    (address.max(offset).checked_add(size)? <= limit).then_some(Place {
        offset,
        address,
        size,
    })
}

/// The table cannot grow where it is, so a header that the loader does not need gives up its slot.
fn program_headers(
    file: &Elf,
    load: Place,
    table: Place,
    alignment: u64,
) -> anyhow::Result<Vec<u8>> {
    let last = |wanted: ProgramType| {
        file.segments
            .iter()
            .rposition(|header| header.kind == wanted)
    };
    // The note that PT_GNU_PROPERTY points at as well is the one that nobody will miss.
    let repeated = file.segments_of(elf::PT_GNU_PROPERTY).find_map(|property| {
        let range = (property.offset, property.file_size);
        file.segments.iter().position(|header| {
            header.kind == elf::PT_NOTE && (header.offset, header.file_size) == range
        })
    });
    let spare = last(elf::PT_NULL).or(repeated).or(last(elf::PT_NOTE));
    let spare =
        spare.context("it has no room for a search path; link it with -Wl,-rpath,'$ORIGIN'")?;
    let (mut bytes, size) = (Vec::new(), file.header.segment_size as u64);
    for (index, header) in file
        .segments
        .iter()
        .enumerate()
        .filter(|&(index, _)| index != spare)
    {
        match header.kind {
            elf::PT_DYNAMIC => bytes.extend(program_header(
                file,
                elf::PT_DYNAMIC,
                table,
                file.class.word_size() as u64,
            )),
            _ => bytes.extend(
                file.source
                    .bytes(file.header.segments_offset + index as u64 * size, size)?,
            ),
        }
        // Loadable segments must be listed by rising address.
        if Some(index) == last(elf::PT_LOAD) {
            bytes.extend(program_header(file, elf::PT_LOAD, load, alignment));
        }
    }
    Ok(bytes)
}

/// Writable, since the loader relocates the dynamic section in place.
fn program_header(file: &Elf, kind: ProgramType, place: Place, alignment: u64) -> Vec<u8> {
    let (kind, flags) = (
        file.class.endian.write_u32(kind.0),
        file.class.endian.write_u32(elf::PF_R.0 | elf::PF_W.0),
    );
    let extent = words(
        file,
        [
            place.offset,
            place.address,
            place.address,
            place.size,
            place.size,
        ],
    );
    let (second, third) = if file.class.is_64 {
        (&flags[..], &extent[..])
    } else {
        (&extent[..], &flags[..])
    };
    [&kind, second, third, &words(file, [alignment])].concat()
}

/// The loader ignores sections, but debuggers, linkers and `strip` go by them.
fn move_sections(
    file: &Elf,
    table: Place,
    strings: Place,
    patch: &mut Patch,
) -> anyhow::Result<()> {
    let sections = file.section_headers().unwrap_or_default();
    let Some(dynamic) = sections
        .iter()
        .position(|section| section.kind == elf::SHT_DYNAMIC)
    else {
        return Ok(());
    };
    let of_strings = sections[dynamic].link as usize;
    ensure!(of_strings < sections.len(), damaged("a bad section link"));
    for (index, place) in [(dynamic, table), (of_strings, strings)] {
        // The name, type and flags come before the address.
        let field = index * SectionHeader::size(file.class) + 8 + file.class.word_size();
        patch.write(
            file.header.sections_offset + field as u64,
            words(file, [place.address, place.offset, place.size]),
        );
    }
    Ok(())
}

pub fn dynamic_bytes(file: &Elf, dynamic: &[(DynamicTag, u64)]) -> Vec<u8> {
    words(
        file,
        dynamic
            .iter()
            .flat_map(|&(tag, value)| [tag.0 as u64, value]),
    )
}

/// In the file's own width and byte order.
fn words(file: &Elf, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        if file.class.is_64 {
            bytes.extend(file.class.endian.write_u64(value));
        } else {
            bytes.extend(file.class.endian.write_u32(value as u32));
        }
    }
    bytes
}
