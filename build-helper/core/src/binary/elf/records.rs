//! ELF's 32-bit and 64-bit records, each decoded into one form.

use object::{Endian, Endianness, elf};

use crate::binary::{Result, Source, damaged};

/// A file's word size and byte order.
#[derive(Clone, Copy)]
pub struct Class {
    pub is_64: bool,
    pub endian: Endianness,
}

impl Class {
    pub fn of(ident: &[u8; 16]) -> Option<Self> {
        let is_64 = match elf::FileClass(ident[4]) {
            elf::ELFCLASS32 => false,
            elf::ELFCLASS64 => true,
            _ => return None,
        };
        let endian = match elf::DataEncoding(ident[5]) {
            elf::ELFDATA2LSB => Endianness::Little,
            elf::ELFDATA2MSB => Endianness::Big,
            _ => return None,
        };
        ident
            .starts_with(&elf::ELFMAG)
            .then_some(Self { is_64, endian })
    }

    pub fn word_size(self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }
}

pub trait Record: Sized {
    fn size(class: Class) -> usize;
    /// None if `bytes` is too short.
    fn decode(bytes: &[u8], class: Class) -> Option<Self>;
}

/// Entry `index` of the array at `offset`.
pub fn record<R: Record>(source: &Source, class: Class, offset: u64, index: u64) -> Result<R> {
    let (size, mut record) = (R::size(class), None);
    let offset = offset.saturating_add(index.saturating_mul(size as u64));
    source.with_record(offset, size, &mut |bytes| record = R::decode(bytes, class))?;
    record.ok_or_else(|| damaged("a misplaced record"))
}

pub fn records<R: Record>(
    source: &Source,
    class: Class,
    offset: u64,
    count: u64,
) -> Result<Vec<R>> {
    let bytes = source.bytes(offset, count.saturating_mul(R::size(class) as u64))?;
    Ok(bytes
        .chunks(R::size(class))
        .filter_map(|bytes| R::decode(bytes, class))
        .collect())
}

/// Declares a record whose fields have the same names in both widths.
macro_rules! record {
    ($name:ident($raw:ident: $narrow:ident | $wide:ident, $endian:ident) { $($field:ident: $type:ty = $value:expr,)* }) => {
        #[derive(Clone, Copy)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl Record for $name {
            fn size(class: Class) -> usize {
                if class.is_64 { size_of::<elf::$wide<Endianness>>() } else { size_of::<elf::$narrow<Endianness>>() }
            }

            fn decode(bytes: &[u8], class: Class) -> Option<Self> {
                let $endian = class.endian;
                Some(if class.is_64 {
                    let ($raw, _) = object::from_bytes::<elf::$wide<Endianness>>(bytes).ok()?;
                    Self { $($field: $value.into(),)* }
                } else {
                    let ($raw, _) = object::from_bytes::<elf::$narrow<Endianness>>(bytes).ok()?;
                    Self { $($field: $value.into(),)* }
                })
            }
        }
    };
}

record!(Header(raw: FileHeader32 | FileHeader64, endian) {
    ident: elf::Ident = raw.e_ident,
    kind: elf::FileType = raw.e_type.get(endian),
    machine: elf::Machine = raw.e_machine.get(endian),
    version: u32 = raw.e_version.get(endian),
    segments_offset: u64 = raw.e_phoff.get(endian),
    segment_size: usize = raw.e_phentsize.get(endian),
    segment_count: u64 = raw.e_phnum.get(endian),
    sections_offset: u64 = raw.e_shoff.get(endian),
    section_count: u64 = raw.e_shnum.get(endian),
    section_of_names: usize = raw.e_shstrndx.get(endian).0,
});

record!(Segment(raw: ProgramHeader32 | ProgramHeader64, endian) {
    kind: elf::ProgramType = raw.p_type.get(endian),
    offset: u64 = raw.p_offset.get(endian),
    file_size: u64 = raw.p_filesz.get(endian),
    address: u64 = raw.p_vaddr.get(endian),
    memory_size: u64 = raw.p_memsz.get(endian),
    alignment: u64 = raw.p_align.get(endian),
});

record!(SectionHeader(raw: SectionHeader32 | SectionHeader64, endian) {
    name: u64 = raw.sh_name.get(endian),
    kind: elf::SectionType = raw.sh_type.get(endian),
    offset: u64 = raw.sh_offset.get(endian),
    size: u64 = raw.sh_size.get(endian),
    link: u32 = raw.sh_link.get(endian),
});

record!(Symbol(raw: Sym32 | Sym64, endian) {
    name: u64 = raw.st_name.get(endian),
    info: elf::SymbolInfo = raw.st_info,
    other: elf::SymbolOther = raw.st_other,
    section: elf::SymbolSection = raw.st_shndx.get(endian),
    address: u64 = raw.st_value.get(endian),
});

/// One word, of which dynamic entries and relocations are made.
impl Record for u64 {
    fn size(class: Class) -> usize {
        class.word_size()
    }

    fn decode(bytes: &[u8], class: Class) -> Option<Self> {
        Some(if class.is_64 {
            class.endian.read_u64(*bytes.first_chunk()?)
        } else {
            class.endian.read_u32(*bytes.first_chunk()?).into()
        })
    }
}
