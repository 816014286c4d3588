//! Why a loader refuses a file that it has found.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RejectReason {
    /// The file needs an executable stack. The value is the file offset of the flag, or `None` if the
    /// file has no `PT_GNU_STACK` header.
    ExecutableStack(Option<u64>),
    ForbidsDlopen,
    /// The opened files need too much static TLS. The value is their total in bytes.
    StaticTls(u64),
    Misaligned,
    PackedRelocations,
    /// The file needs a higher x86-64 level than the CPU has, such as 3 for `x86-64-v3`.
    CpuLevel(u32),
    /// The file is below this mount point, which is `noexec`.
    NoExecMount(PathBuf),
    RepeatedRpath(OsString),
    RepeatedNeed(OsString),
}

impl RejectReason {
    /// Whether only `dlopen` refuses the file, so that it would load at the start of a program.
    pub fn is_dlopen_only(&self) -> bool {
        matches!(
            self,
            Self::ExecutableStack(_) | Self::ForbidsDlopen | Self::StaticTls(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// An index into the objects of the process.
    pub object: usize,
    pub reject_reason: RejectReason,
    /// Whether the loader is sure to refuse the file. It is false if that depends on something that the
    /// files do not show.
    pub is_certain: bool,
}

impl Rejection {
    pub fn new(object: usize, reject_reason: RejectReason, is_certain: bool) -> Self {
        Self {
            object,
            reject_reason,
            is_certain,
        }
    }
}
