//! What a file requires of a loader, apart from libraries and symbols. Some loaders refuse these requirements.

/// The kind of stack that a file asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stack {
    #[default]
    Plain,
    /// The file asks for an executable stack. The value is the file offset of the byte with that flag.
    Executable(u64),
    /// The file has no `PT_GNU_STACK` header, which on x86 means an executable stack.
    Unstated,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demands {
    pub stack: Stack,
    pub forbids_dlopen: bool,
    pub has_fixed_address: bool,
    /// The size in bytes of the file's static TLS: thread-local variables at a fixed offset from the thread pointer.
    pub static_tls: u64,
    /// Whether a segment's file offset and its address differ modulo the page size.
    pub is_misaligned: bool,
    /// Whether the file has a `DT_RELR` table.
    pub has_packed_relocations: bool,
    /// The x86-64 level that the file needs, such as 3 for `x86-64-v3`, or 0 if it states none.
    pub cpu_level: u32,
    /// The major version of the macOS SDK that the file was built with.
    pub sdk: Option<u32>,
}
