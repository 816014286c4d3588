//! Reads an ELF file's [`Demands`].

use goblin::container::Endian;
use goblin::elf::dynamic::{DF_1_NOOPEN, DF_STATIC_TLS, DT_FLAGS, DT_FLAGS_1};
use goblin::elf::header::{EM_386, EM_X86_64, ET_EXEC};
use goblin::elf::program_header::{
    PF_X, PT_GNU_PROPERTY, PT_GNU_STACK, PT_LOAD, PT_TLS, ProgramHeader,
};

use super::headers::Elf;
use super::relocations::has_own_static_tls;
use crate::binary::demands::{Demands, Stack};

// goblin has no names for these two.
const DT_RELR: u64 = 36;
const X86_ISA_NEEDED: u32 = 0xc000_8002;
const SMALLEST_PAGE: u64 = 4096;
/// Static TLS of fewer bytes than this is not worth confirming by a walk over the relocations.
const SMALL_TLS: u64 = 256;

pub fn read(elf: &Elf) -> Demands {
    let has = |tag: u64, flag: u64| elf.value(tag).is_some_and(|flags| flags & flag != 0);
    let tls = elf
        .segments_of(PT_TLS)
        .last()
        .map_or(0, |segment| segment.p_memsz);
    // The flag is also set by an initial-exec reference to another file's variable, such as `errno`.
    let is_static = has(DT_FLAGS, DF_STATIC_TLS)
        && (tls < SMALL_TLS || has_own_static_tls(elf).unwrap_or(false));
    Demands {
        stack: stack(elf),
        forbids_dlopen: has(DT_FLAGS_1, DF_1_NOOPEN),
        has_fixed_address: elf.header.e_type == ET_EXEC,
        static_tls: if is_static { tls } else { 0 },
        is_misaligned: elf
            .segments_of(PT_LOAD)
            .any(|segment| segment.p_vaddr % SMALLEST_PAGE != segment.p_offset % SMALLEST_PAGE),
        has_packed_relocations: elf.value(DT_RELR).is_some(),
        cpu_level: cpu_level(elf).unwrap_or(0),
        sdk: None,
    }
}

fn stack(elf: &Elf) -> Stack {
    let Some(index) = elf
        .segments
        .iter()
        .rposition(|segment| segment.p_type == PT_GNU_STACK)
    else {
        let is_x86 = matches!(elf.header.e_machine, EM_X86_64 | EM_386);
        return if is_x86 {
            Stack::Unstated
        } else {
            Stack::Plain
        };
    };
    if elf.segments[index].p_flags & PF_X == 0 {
        return Stack::Plain;
    }
    let field = if elf.context.is_big() { 4 } else { 24 };
    let lowest_byte = if elf.context.le == Endian::Big { 3 } else { 0 };
    Stack::Executable(
        elf.header.e_phoff
            + (index * ProgramHeader::size(elf.context) + field + lowest_byte) as u64,
    )
}

/// Reads the x86-64 level from `PT_GNU_PROPERTY`. That segment is one note: a 16-byte header, and then
/// properties that each have a type, a size and padded data.
fn cpu_level(elf: &Elf) -> Option<u32> {
    let segment = elf
        .segments_of(PT_GNU_PROPERTY)
        .next()
        .filter(|_| elf.header.e_machine == EM_X86_64)?;
    let word = |offset: u64| {
        let offset = segment
            .p_offset
            .checked_add(offset)
            .filter(|_| offset < segment.p_filesz.min(4096))?;
        elf.file.array(offset).map(u32::from_le_bytes).ok()
    };
    let mut offset = 16;
    while word(offset)? != X86_ISA_NEEDED {
        offset += 8 + u64::from(word(offset + 4)?).next_multiple_of(8);
    }
    Some(u32::BITS - word(offset + 8)?.leading_zeros())
}
