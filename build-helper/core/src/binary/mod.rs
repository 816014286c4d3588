//! ELF, PE and Mach-O files, behind one description of what a loader cares about.

pub mod archive;
mod budget;
pub mod elf;
mod error;
pub mod fatbin;
mod handle;
pub mod macho;
mod pe;
mod source;
mod symbols;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use crate::files::Identity;
use crate::platform::{Cpu, Os, Platform};
pub use budget::Budget;
pub use error::{Error, Result, damaged};
pub use source::{Source, position};
pub use symbols::{Export, Import, Symbols, VersionNeed};

/// More libraries than any real file names.
const MOST_NEEDS: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Executable,
    Library,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedKind {
    Required,
    /// Loaded if it is there.
    Weak,
    /// Loaded at the first call into it.
    Delayed,
    /// Required, and its exports count as this file's.
    Reexported,
}

#[derive(Clone, Debug)]
pub struct Need {
    pub name: OsString,
    pub need_kind: NeedKind,
}

/// What a file asks of the loader.
#[derive(Clone, Debug, Default)]
pub struct Linkage {
    pub soname: Option<OsString>,
    pub interpreter: Option<OsString>,
    pub needs: Vec<Need>,
    /// `DT_RPATH` or `LC_RPATH`: a search path that dependencies inherit.
    pub rpath: Vec<OsString>,
    /// `DT_RUNPATH`: a search path for this file alone.
    pub runpath: Option<Vec<OsString>>,
    pub no_default_folders: bool,
}

impl Linkage {
    /// The file's own search path: a `DT_RUNPATH` silences a `DT_RPATH`.
    pub fn search_path(&self) -> &[OsString] {
        self.runpath.as_ref().unwrap_or(&self.rpath)
    }
}

/// The parts of a file that are read only when asked for.
trait Contents {
    fn source(&self) -> &Source;
    fn symbols(self: Rc<Self>) -> Result<Box<dyn Symbols>>;
    fn section(&self, section: Section) -> Option<Range<u64>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Code,
    Constants,
    GpuCode,
}

pub struct Binary {
    pub platform: Platform,
    pub kind: Kind,
    /// True also for an executable that the loader takes for a library.
    pub serves_as_library: bool,
    pub linkage: Linkage,
    contents: Option<Rc<dyn Contents>>,
    symbols: OnceCell<Result<Box<dyn Symbols>>>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_for(path, Cpu::Aarch64)
    }

    pub fn open_for(path: &Path, preferred: Cpu) -> Result<Self> {
        Self::read(Source::open(path, &Budget::default())?, preferred)
    }

    /// `preferred` picks the slice of a universal Mach-O file.
    pub fn read(source: Source, preferred: Cpu) -> Result<Self> {
        if source.length() == 0 {
            return Err(Error("it is empty".to_owned()));
        }
        let start = source.bytes(0, source.length().min(64))?;
        let binary = match start.as_slice() {
            [0x7f, b'E', b'L', b'F', ..] => elf::read(source)?,
            [b'M', b'Z', ..] => pe::read(source)?,
            [0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..] => {
                macho::read(source, preferred)?
            }
            other => {
                return Err(Error(format!(
                    "it is {}, not an executable or shared library",
                    describe(other)
                )));
            }
        };
        if binary.linkage.needs.len() > MOST_NEEDS {
            return Err(damaged(format_args!(
                "it names more than {MOST_NEEDS} libraries"
            )));
        }
        Ok(binary)
    }

    fn new(
        os: Os,
        cpu: Cpu,
        kind: Kind,
        linkage: Linkage,
        contents: impl Contents + 'static,
    ) -> Self {
        let serves_as_library = kind == Kind::Library;
        Self {
            contents: Some(Rc::new(contents)),
            kind,
            serves_as_library,
            ..Self::imagined(Platform { os, cpu }, linkage)
        }
    }

    /// A program that has not been linked yet.
    pub fn imagined(platform: Platform, linkage: Linkage) -> Self {
        Self {
            platform,
            kind: Kind::Executable,
            serves_as_library: false,
            linkage,
            contents: None,
            symbols: OnceCell::new(),
        }
    }

    pub fn source(&self) -> Option<&Source> {
        self.contents.as_ref().map(|contents| contents.source())
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.source().map(Source::identity)
    }

    pub fn symbols(&self) -> Result<&dyn Symbols> {
        let read = || match &self.contents {
            Some(contents) => Rc::clone(contents).symbols(),
            None => Ok(Box::new(symbols::Listed::default()) as Box<dyn Symbols>),
        };
        self.symbols
            .get_or_init(read)
            .as_deref()
            .map_err(Clone::clone)
    }

    pub fn exports(&self, name: &str) -> bool {
        let found = self
            .symbols()
            .and_then(|symbols| symbols.export(&Import::named(name.into())));
        matches!(found, Ok(Some(_)))
    }

    /// The first bytes of an exported constant or function.
    pub fn exported_bytes<const N: usize>(&self, name: &str) -> Option<[u8; N]> {
        match self
            .symbols()
            .ok()?
            .export(&Import::named(name.into()))
            .ok()??
        {
            Export::At(offset) => self.source()?.value(offset).ok(),
            _ => None,
        }
    }

    pub fn section(&self, section: Section) -> Option<Range<u64>> {
        self.contents.as_ref()?.section(section)
    }

    /// Where `text` stands among the file's constants.
    pub fn find_constant(&self, text: &str) -> Option<u64> {
        let range = self.section(Section::Constants).unwrap_or(0..u64::MAX);
        self.source()?.find(range, text.as_bytes())
    }
}

fn describe(start: &[u8]) -> &'static str {
    match start {
        _ if start.starts_with(b"#!") => "a script",
        _ if start.starts_with(b"version https://git-lfs") => "a Git LFS pointer",
        _ if start.starts_with(b"!<arch>") => "a static library",
        _ if start
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
        {
            "text"
        }
        _ => "data of an unknown format",
    }
}
