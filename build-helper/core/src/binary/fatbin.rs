//! The GPU code that nvcc embeds in a library.

use std::fmt::{self, Display};
use std::ops::Range;

use super::{Result, Source, damaged};
use crate::version::Capability;

const MAGIC: u32 = 0xBA55_ED50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// This architecture, and later ones as far as the kind of code allows.
    General,
    /// `sm_100f`: later ones of the same major version.
    Family,
    /// `sm_90a`: this one alone.
    Exact,
}

/// An architecture for which there is machine code or PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel {
    pub is_ptx: bool,
    pub capability: Capability,
    pub reach: Reach,
}

impl Kernel {
    /// Each one once. None if there are none.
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

/// The architectures of each container in `range`. A container holds one source file's code.
pub fn containers(source: &Source, range: Range<u64>) -> Result<Vec<Vec<Kernel>>> {
    let short = |offset: u64| source.value(offset).map(u16::from_le_bytes);
    let word = |offset: u64| source.value(offset).map(u32::from_le_bytes);
    let long = |offset: u64| source.value(offset).map(u64::from_le_bytes);
    let (mut offset, mut containers) = (range.start, Vec::new());
    while offset + 16 <= range.end {
        if word(offset)? != MAGIC {
            // Padding between containers.
            offset += 8 - (offset - range.start) % 8;
            continue;
        }
        let body = source.require(
            offset + u64::from(short(offset + 6)?.max(16)),
            long(offset + 8)?,
        )?;
        let (mut entry, mut kernels) = (body.start, Vec::new());
        while entry < body.end {
            let header_size = Some(word(entry + 4)?)
                .filter(|&size| size >= 48)
                .ok_or_else(|| damaged("a bad fatbin entry"))?;
            let reach = match long(entry + 40)? {
                flags if flags & 0x10_0000 != 0 => Reach::Exact,
                flags if flags & 0x20_0000 != 0 => Reach::Family,
                _ => Reach::General,
            };
            if let kind @ (1 | 2) = short(entry)? {
                kernels.push(Kernel {
                    is_ptx: kind == 1,
                    capability: Capability::from_sm(word(entry + 28)?),
                    reach,
                });
            }
            entry = source
                .require(entry + u64::from(header_size), long(entry + 8)?)?
                .end;
        }
        source.budget().spend(256)?;
        containers.extend(Kernel::sorted(kernels));
        offset = body.end;
    }
    Ok(containers)
}
