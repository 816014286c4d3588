//! Builds small ELF libraries for unit tests. Their addresses equal their offsets.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_NULL, DT_STRSZ, DT_STRTAB, Dyn};
use goblin::elf::header::{ET_DYN, Header};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD, ProgramHeader};
use scroll::Pwrite;
use scroll::ctx::TryIntoCtx;

pub(crate) const CONTEXTS: [Ctx; 4] = [
    context(Container::Big, Endian::Little),
    context(Container::Big, Endian::Big),
    context(Container::Little, Endian::Little),
    context(Container::Little, Endian::Big),
];

const fn context(container: Container, le: Endian) -> Ctx {
    Ctx { container, le }
}

pub(crate) struct Forge {
    pub context: Ctx,
    bytes: Vec<u8>,
    strings: Vec<u8>,
    dynamic: Vec<Dyn>,
}

impl Forge {
    pub fn new(context: Ctx) -> Self {
        Self {
            context,
            bytes: vec![0; Header::size(context) + 2 * ProgramHeader::size(context)],
            strings: vec![0],
            dynamic: Vec::new(),
        }
    }

    /// Adds `text` to the string table, and returns its index.
    pub fn string(&mut self, text: &[u8]) -> u32 {
        let index = self.strings.len();
        self.strings.extend(text.iter().chain(&[0]));
        index as u32
    }

    pub fn entry(&mut self, d_tag: u64, d_val: u64) {
        self.dynamic.push(Dyn { d_tag, d_val });
    }

    /// Starts the table with this dynamic tag. The records that are pushed next belong to it.
    pub(crate) fn begin(&mut self, tag: u64) {
        self.entry(tag, self.bytes.len() as u64);
    }

    pub fn push<T, C: Copy>(&mut self, record: T, context: C)
    where
        T: TryIntoCtx<C, Error: std::fmt::Debug>,
    {
        let mut room = [0; 64];
        let size = record.try_into_ctx(&mut room, context).unwrap();
        self.bytes.extend(&room[..size]);
    }

    pub(crate) fn halves(&mut self, values: &[u16]) {
        for &value in values {
            self.push(value, self.context.le);
        }
    }

    pub fn words(&mut self, values: &[u32]) {
        for &value in values {
            self.push(value, self.context.le);
        }
    }

    pub fn finish(mut self) -> Vec<u8> {
        let context = self.context;
        self.begin(DT_STRTAB);
        self.entry(DT_STRSZ, self.strings.len() as u64);
        self.entry(DT_NULL, 0);
        self.bytes.append(&mut self.strings);
        let dynamic = self.bytes.len() as u64;
        for entry in std::mem::take(&mut self.dynamic) {
            self.push(entry, context);
        }
        let header = Header {
            e_type: ET_DYN,
            e_phoff: Header::size(context) as u64,
            e_phnum: 2,
            ..Header::new(context)
        };
        let mut offset = self.bytes.pwrite_with(header, 0, context.le).unwrap();
        for (p_type, start) in [(PT_LOAD, 0), (PT_DYNAMIC, dynamic)] {
            let segment = ProgramHeader {
                p_type,
                p_offset: start,
                p_vaddr: start,
                p_filesz: self.bytes.len() as u64 - start,
                ..ProgramHeader::default()
            };
            offset += self.bytes.pwrite_with(segment, offset, context).unwrap();
        }
        self.bytes
    }
}
