//! What a file asks of a loader beside libraries and symbols, and which some loaders refuse.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stack {
    #[default]
    Plain,
    /// With the file offset of the byte that says so.
    Executable(u64),
    /// The file does not say, which on x86 means executable.
    Unstated,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demands {
    pub stack: Stack,
    pub forbids_dlopen: bool,
    pub has_fixed_address: bool,
    /// Bytes of thread-local variables that must lie at a fixed distance from the thread pointer.
    pub static_tls: u64,
    /// A segment's place in the file does not fit its address.
    pub is_misaligned: bool,
    /// It has a `DT_RELR` table.
    pub has_packed_relocations: bool,
    /// The 3 of `x86-64-v3`.
    pub cpu_level: u32,
    /// The major version of the macOS SDK that built it.
    pub sdk: Option<u32>,
}
