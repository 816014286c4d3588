//! Makes room in an ELF file: a new last segment holds a longer dynamic section and string table.

use anyhow::Context;
use goblin::elf::dynamic::{DT_NULL, DT_STRSZ, DT_STRTAB, Dyn};
use goblin::elf::program_header::{
    PF_R, PF_W, PT_DYNAMIC, PT_GNU_PROPERTY, PT_LOAD, PT_NOTE, PT_NULL, ProgramHeader,
};
use goblin::elf::section_header::{SHT_DYNAMIC, SectionHeader};
use torch_link_guard_loader::binary::Error;
use torch_link_guard_loader::binary::elf::Elf;

use super::edits::{Content, Patch, encode};

/// A range of bytes, with its offset in the file and its address in memory.
#[derive(Clone, Copy)]
struct Region {
    offset: u64,
    address: u64,
    size: u64,
}

impl Region {
    /// Returns a program header for this range. It is writable, because the loader relocates the dynamic section in
    /// place.
    fn segment(self, kind: u32, alignment: u64) -> ProgramHeader {
        ProgramHeader {
            p_type: kind,
            p_flags: PF_R | PF_W,
            p_offset: self.offset,
            p_vaddr: self.address,
            p_paddr: self.address,
            p_filesz: self.size,
            p_memsz: self.size,
            p_align: alignment,
        }
    }
}

/// Replaces the dynamic section by `dynamic` and one more entry, whose string ends in a NUL.
/// Returns the offset of the new string table, which starts with a copy of the old one.
pub fn append(
    elf: &Elf,
    mut dynamic: Vec<Dyn>,
    (tag, text): (u64, &[u8]),
    patch: &mut Patch,
) -> anyhow::Result<u64> {
    let old_size = elf.value(DT_STRSZ);
    let old_size = old_size.ok_or(Error::Damaged("no string table size"))?;
    let old_strings = elf.file.require(elf.strings_offset()?, old_size)?;
    dynamic.extend([(tag, old_size), (DT_NULL, 0)].map(|(d_tag, d_val)| Dyn { d_tag, d_val }));
    let table_size = (dynamic.len() * Dyn::size(elf.context.container)) as u64;
    let strings_size = old_size + text.len() as u64;

    let alignments = elf.segments_of(PT_LOAD).map(|load| load.p_align);
    let alignment = alignments.fold(4096, u64::max);
    let whole = free_region(elf, table_size + strings_size, alignment)
        .ok_or(Error::Damaged("no free addresses"))?;
    let table = Region {
        size: table_size,
        ..whole
    };
    let strings = Region {
        offset: whole.offset + table_size,
        address: whole.address + table_size,
        size: strings_size,
    };
    for entry in &mut dynamic {
        match entry.d_tag {
            DT_STRTAB => entry.d_val = strings.address,
            DT_STRSZ => entry.d_val = strings.size,
            _ => {}
        }
    }
    patch.write(table.offset, encode(dynamic, elf.context)?);
    patch
        .edits
        .push((strings.offset, Content::Original(old_strings)));
    patch.write(strings.offset + old_size, text);
    let segments = segments_with(elf, whole.segment(PT_LOAD, alignment), table)?;
    patch.write(elf.header.e_phoff, encode(segments, elf.context)?);
    move_sections(elf, table, strings, patch)?;
    Ok(strings.offset)
}

/// Finds a range past the end of both the file and its memory image, with the same offset within a page in both.
fn free_region(elf: &Elf, size: u64, alignment: u64) -> Option<Region> {
    let end = elf.segments_of(PT_LOAD).try_fold(0, |end: u64, load| {
        Some(end.max(load.p_vaddr.checked_add(load.p_memsz)?))
    })?;
    let offset = elf.file.length().next_multiple_of(16);
    let address = end
        .checked_next_multiple_of(alignment)?
        .checked_add(offset % alignment)?;
    let limit = if elf.context.is_big() {
        u64::MAX
    } else {
        u32::MAX.into()
    };
    (address.max(offset).checked_add(size)? <= limit).then_some(Region {
        offset,
        address,
        size,
    })
}

/// Returns the program headers with `load` added. Their table cannot grow in place, so `load` replaces a header that
/// the loader does not need.
fn segments_with(
    elf: &Elf,
    load: ProgramHeader,
    table: Region,
) -> anyhow::Result<Vec<ProgramHeader>> {
    let spare = spare_segment(elf)
        .context("it has no room for a search path; link it with -Wl,-rpath,'$ORIGIN'")?;
    let mut segments = elf.segments.clone();
    segments.remove(spare);
    for segment in &mut segments {
        if segment.p_type == PT_DYNAMIC {
            *segment = table.segment(PT_DYNAMIC, elf.context.size() as u64);
        }
    }
    // Loadable segments must be listed by rising address.
    let after_loads = last(&segments, PT_LOAD).map_or(0, |index| index + 1);
    segments.insert(after_loads, load);
    Ok(segments)
}

fn spare_segment(elf: &Elf) -> Option<usize> {
    // A PT_NOTE that covers the same bytes as PT_GNU_PROPERTY is redundant, so prefer it to other notes.
    let repeated = elf.segments_of(PT_GNU_PROPERTY).find_map(|property| {
        let range = (property.p_offset, property.p_filesz);
        elf.segments.iter().position(|segment| {
            segment.p_type == PT_NOTE && (segment.p_offset, segment.p_filesz) == range
        })
    });
    last(&elf.segments, PT_NULL)
        .or(repeated)
        .or(last(&elf.segments, PT_NOTE))
}

fn last(segments: &[ProgramHeader], kind: u32) -> Option<usize> {
    segments.iter().rposition(|segment| segment.p_type == kind)
}

/// Points the section headers at the new tables. The loader ignores sections, but debuggers, linkers and `strip` use
/// them.
fn move_sections(
    elf: &Elf,
    table: Region,
    strings: Region,
    patch: &mut Patch,
) -> anyhow::Result<()> {
    let sections = elf.section_headers().unwrap_or_default();
    let Some(dynamic) = sections
        .iter()
        .position(|section| section.sh_type == SHT_DYNAMIC)
    else {
        return Ok(());
    };
    let strings_index = sections[dynamic].sh_link as usize;
    for (index, place) in [(dynamic, table), (strings_index, strings)] {
        let old = sections.get(index);
        let moved = SectionHeader {
            sh_addr: place.address,
            sh_offset: place.offset,
            sh_size: place.size,
            ..*old.ok_or(Error::Damaged("a bad section link"))?
        };
        let offset = elf.header.e_shoff + (index * SectionHeader::size(elf.context)) as u64;
        patch.write(offset, encode([moved], elf.context)?);
    }
    Ok(())
}
