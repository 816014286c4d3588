//! [`Binary`], the description of a file that ELF, PE and Mach-O share.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use super::demands::Demands;
use super::error::Result;
use super::linkage::Linkage;
use super::mapped_file::MappedFile;
use super::symbols::{Export, Import, Symbols};
use crate::files::Identity;
use crate::platform::Platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Executable,
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Code,
    Constants,
    /// String literals, which only Mach-O keeps apart from other constants.
    Strings,
    /// An ELF or PE section with this name.
    Named(&'static str),
    /// The resources of a PE file.
    Resources,
}

/// The parts of a file that are read only when asked for.
pub(super) trait Contents {
    fn file(&self) -> &MappedFile;
    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>>;
    fn section(&self, section: Section) -> Option<Range<u64>>;

    fn demands(&self) -> Demands {
        Demands::default()
    }
}

/// An executable or a shared library.
pub struct Binary {
    pub platform: Platform,
    pub kind: Kind,
    /// Whether the loader accepts the file as a library. This is also true of an ELF executable that is
    /// not marked as one.
    pub serves_as_library: bool,
    pub linkage: Linkage,
    contents: Rc<dyn Contents>,
    symbols: OnceCell<Result<Box<dyn Symbols>>>,
}

impl Binary {
    pub(super) fn new(
        platform: Platform,
        kind: Kind,
        linkage: Linkage,
        contents: Rc<dyn Contents>,
    ) -> Self {
        Self {
            platform,
            kind,
            serves_as_library: kind == Kind::Library,
            linkage,
            contents,
            symbols: OnceCell::new(),
        }
    }

    pub fn file(&self) -> &MappedFile {
        self.contents.file()
    }

    pub fn identity(&self) -> &Identity {
        self.file().identity()
    }

    pub fn symbols(&self) -> Result<&dyn Symbols> {
        self.symbols
            .get_or_init(|| Rc::clone(&self.contents).symbols())
            .as_deref()
            .map_err(Clone::clone)
    }

    fn export(&self, name: &str) -> Option<Export> {
        let import = Import::named(name.into());
        self.symbols().ok()?.export(&import).ok()?
    }

    pub fn exports(&self, name: &str) -> bool {
        self.export(name).is_some()
    }

    /// Returns the first `N` bytes of an exported constant or function.
    pub fn exported_bytes<const N: usize>(&self, name: &str) -> Option<[u8; N]> {
        match self.export(name)? {
            Export::At(offset) => self.file().array(offset).ok(),
            _ => None,
        }
    }

    /// Returns the range of file offsets that a section occupies.
    pub fn section(&self, section: Section) -> Option<Range<u64>> {
        self.contents.section(section)
    }

    /// Returns a section's bytes. They are empty if the section is missing, or larger than any real file's.
    pub fn section_bytes(&self, section: Section) -> &[u8] {
        const LONGEST: u64 = 512 << 20;
        let range = self
            .section(section)
            .filter(|range| range.end - range.start <= LONGEST);
        let bytes = range.and_then(|range| {
            self.file()
                .all()
                .get(range.start as usize..range.end as usize)
        });
        bytes.unwrap_or_default()
    }

    pub fn demands(&self) -> Demands {
        self.contents.demands()
    }

    /// Returns the first three numbers of the version that Windows shows for the file.
    pub fn file_version(&self) -> Option<[u16; 3]> {
        const SIGNATURE: [u8; 4] = 0xfeef_04bd_u32.to_le_bytes();
        let start = self
            .file()
            .find(self.section(Section::Resources)?, &SIGNATURE)?;
        let number = |offset: u64| {
            self.file()
                .array(start + offset)
                .map(u16::from_le_bytes)
                .ok()
        };
        Some([number(10)?, number(8)?, number(14)?])
    }

    /// Returns the file offset of `text` among the file's constants.
    pub fn find_constant(&self, text: &str) -> Option<u64> {
        let range = self.section(Section::Constants).unwrap_or(0..u64::MAX);
        self.file().find(range, text.as_bytes())
    }
}
