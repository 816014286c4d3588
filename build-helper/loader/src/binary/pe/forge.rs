//! Builds small PE files for unit tests. One section, `.text`, holds everything.

use goblin::pe::header::PE_MAGIC;
use goblin::pe::optional_header::{MAGIC_32, MAGIC_64};

use crate::binary::testing::words;

const SECTION_ADDRESS: u32 = 0x1000;
pub(crate) const SECTION_OFFSET: u32 = 0x200;

pub(crate) struct Forge {
    is_64: bool,
    /// The address and size of each data directory.
    pub directories: [[u32; 2]; 16],
    section: Vec<u8>,
}

impl Forge {
    pub fn new(is_64: bool) -> Self {
        Self {
            is_64,
            directories: Default::default(),
            section: Vec::new(),
        }
    }

    /// Appends `bytes` to the section, and returns their address.
    pub fn add(&mut self, bytes: &[u8]) -> u32 {
        let address = SECTION_ADDRESS + self.section.len() as u32;
        self.section.extend(bytes);
        address
    }

    pub fn finish(self) -> Vec<u8> {
        let (magic, fields_size) = match self.is_64 {
            true => (MAGIC_64, 112),
            false => (MAGIC_32, 96),
        };
        let size = self.section.len() as u32;
        let mut bytes = [
            &b"MZ"[..],
            &[0; 58],
            &words(&[64, PE_MAGIC, 1 << 16, 0, 0, 0]),
            &words(&[fields_size + 128, magic.into()]),
            &vec![0; fields_size as usize - 8],
            &words(&[16]),
            &words(self.directories.as_flattened()),
            b".text\0\0\0",
            &words(&[size, SECTION_ADDRESS, size, SECTION_OFFSET]),
        ]
        .concat();
        bytes.resize(SECTION_OFFSET as usize, 0);
        [bytes, self.section].concat()
    }
}
