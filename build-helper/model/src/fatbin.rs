//! The GPU code that nvcc embeds in a library. goblin does not know this format.

use std::fmt::{self, Display};
use std::ops::Range;

use scroll::{LE, Pread};
use torch_link_guard_loader::binary::{Error, MappedFile, Result, Section};
use torch_link_guard_loader::stored;

use crate::Capability;

/// The section in which nvcc puts GPU code.
pub const SECTION: Section = Section::Named(".nv_fatbin");

const MAGIC: u32 = 0xBA55_ED50;
const CONTAINER_HEADER_SIZE: u64 = 16;
const ENTRY_HEADER_SIZE: u64 = 48;
const KIND_PTX: u16 = 1;
const KIND_MACHINE_CODE: u16 = 2;
const FLAG_EXACT: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// The GPUs that a kernel runs on, relative to its own architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// The kernel runs on its architecture, and on later ones as far as machine code or PTX allows.
    General,
    /// The kernel also runs on later architectures of the same major version, as `sm_100f` does.
    Family,
    /// The kernel runs only on its own architecture, as `sm_90a` does.
    Exact,
}

stored! { enum Reach { General, Family, Exact } }

/// An architecture for which there is machine code or PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel {
    pub is_ptx: bool,
    pub capability: Capability,
    pub reach: Reach,
}

stored! { struct Kernel { is_ptx, capability, reach } }

impl Kernel {
    /// Sorts the kernels and removes duplicates. Returns `None` if there are none.
    pub fn sorted(mut kernels: Vec<Self>) -> Option<Vec<Self>> {
        kernels.sort_unstable();
        kernels.dedup();
        (!kernels.is_empty()).then_some(kernels)
    }

    pub fn runs_on(self, gpu: Capability) -> bool {
        match self.reach {
            Reach::Exact => gpu == self.capability,
            Reach::General if self.is_ptx => gpu >= self.capability,
            _ => gpu >= self.capability && gpu.major == self.capability.major,
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.reach {
            Reach::General => "",
            Reach::Family => "f",
            Reach::Exact => "a",
        };
        let kind = if self.is_ptx { "compute" } else { "sm" };
        write!(
            f,
            "{kind}_{}{}{suffix}",
            self.capability.major, self.capability.minor
        )
    }
}

#[derive(Pread)]
struct ContainerHeader {
    _magic: u32,
    _version: u16,
    header_size: u16,
    body_size: u64,
}

/// The part of an entry's header that all releases of nvcc have in common.
#[derive(Pread)]
struct EntryHeader {
    kind: u16,
    _version: u16,
    header_size: u32,
    body_size: u64,
    _compressed_size: u32,
    _options: u32,
    _code_version: u32,
    architecture: u32,
    _name: u64,
    flags: u64,
}

impl EntryHeader {
    /// Returns the entry's kernel, or `None` for other kinds of code, such as that for link-time optimisation.
    fn kernel(&self) -> Option<Kernel> {
        let reach = match self.flags {
            flags if flags & FLAG_EXACT != 0 => Reach::Exact,
            flags if flags & FLAG_FAMILY != 0 => Reach::Family,
            _ => Reach::General,
        };
        matches!(self.kind, KIND_PTX | KIND_MACHINE_CODE).then(|| Kernel {
            is_ptx: self.kind == KIND_PTX,
            capability: Capability::from_sm(self.architecture),
            reach,
        })
    }
}

/// Returns the architectures of each container in `range`. A container has the code of one source file.
pub fn containers(file: &MappedFile, range: Range<u64>) -> Result<Vec<Vec<Kernel>>> {
    let (mut offset, mut containers) = (range.start, Vec::new());
    while range.end.saturating_sub(offset) >= CONTAINER_HEADER_SIZE {
        if u32::from_le_bytes(file.array(offset)?) != MAGIC {
            // This is padding between containers.
            offset += 8 - (offset - range.start) % 8;
            continue;
        }
        let header: ContainerHeader = file.parse(offset, LE)?;
        let header_size = u64::from(header.header_size).max(CONTAINER_HEADER_SIZE);
        let body = file.require(offset + header_size, header.body_size)?;
        offset = body.end;
        file.budget().spend(256)?;
        containers.extend(Kernel::sorted(kernels(file, body)?));
    }
    Ok(containers)
}

fn kernels(file: &MappedFile, body: Range<u64>) -> Result<Vec<Kernel>> {
    let (mut offset, mut kernels) = (body.start, Vec::new());
    while offset < body.end {
        let entry: EntryHeader = file.parse(offset, LE)?;
        let header_size = u64::from(entry.header_size);
        if header_size < ENTRY_HEADER_SIZE {
            return Err(Error::Damaged("a bad fatbin entry"));
        }
        kernels.extend(entry.kernel());
        offset = file.require(offset + header_size, entry.body_size)?.end;
    }
    Ok(kernels)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(values: &[u32]) -> Vec<u8> {
        values.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn entry(kind: u16, architecture: u32, flags: u64) -> Vec<u8> {
        let header = words(&[kind.into(), 48, 8, 0, 0, 0, 0, architecture, 0, 0]);
        [&header[..], &flags.to_le_bytes(), b"the code"].concat()
    }

    fn container(entries: &[Vec<u8>]) -> Vec<u8> {
        let body = entries.concat();
        [words(&[MAGIC, 16 << 16 | 1, body.len() as u32, 0]), body].concat()
    }

    fn read(bytes: &[u8]) -> Result<Vec<Vec<Kernel>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mapped = MappedFile::open(file.path(), &Default::default()).unwrap();
        containers(&mapped, 0..bytes.len() as u64)
    }

    #[test]
    fn each_container_lists_its_architectures_once() {
        let first = container(&[
            entry(KIND_PTX, 120, 0),
            entry(KIND_MACHINE_CODE, 100, FLAG_FAMILY),
            entry(KIND_MACHINE_CODE, 90, FLAG_EXACT),
            entry(KIND_MACHINE_CODE, 90, FLAG_EXACT),
        ]);
        let without_kernels = container(&[entry(8, 80, 0)]);
        let last = container(&[entry(KIND_MACHINE_CODE, 75, 0)]);
        let names: Vec<Vec<String>> = read(&[first, vec![0; 24], without_kernels, last].concat())
            .unwrap()
            .iter()
            .map(|kernels| kernels.iter().map(Kernel::to_string).collect())
            .collect();
        assert_eq!(
            names,
            [&["sm_90a", "sm_100f", "compute_120"][..], &["sm_75"]]
        );
    }

    #[test]
    fn entries_must_advance_and_end_in_the_file() {
        assert_eq!(
            read(&container(&[vec![0; 48]])),
            Err(Error::Damaged("a bad fatbin entry"))
        );
        let whole = container(&[entry(KIND_PTX, 75, 0)]);
        assert_eq!(read(&whole[..70]), Err(Error::CutShort { length: 70 }));
    }

    #[test]
    fn each_kind_of_code_has_its_reach() {
        for (is_ptx, reach, expected) in [
            (false, Reach::General, [false, true, true, false]),
            (true, Reach::General, [false, true, true, true]),
            (true, Reach::Family, [false, true, true, false]),
            (true, Reach::Exact, [false, true, false, false]),
        ] {
            let kernel = Kernel {
                is_ptx,
                capability: Capability::from_sm(100),
                reach,
            };
            let runs = [90, 100, 103, 120].map(|gpu| kernel.runs_on(Capability::from_sm(gpu)));
            assert_eq!(runs, expected, "{kernel}");
        }
    }
}
