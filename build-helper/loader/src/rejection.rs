//! Why a loader refuses a file that it has found.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RejectReason {
    /// With the file offset of the byte that asks for it. None where the file does not say.
    ExecutableStack(Option<u64>),
    ForbidsDlopen,
    /// With the bytes that all the opened files need together.
    StaticTls(u64),
    Misaligned,
    PackedRelocations,
    /// The 3 of `x86-64-v3`.
    CpuLevel(u32),
    /// With the mount point.
    NoExecMount(PathBuf),
    RepeatedRpath(OsString),
    RepeatedNeed(OsString),
}

impl RejectReason {
    /// The same file would load at the start of a program.
    pub fn is_about_dlopen(&self) -> bool {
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
    /// False where it depends on something that the files do not tell.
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
