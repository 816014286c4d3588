//! Installs the hook: the program that runs in place of the linker and verifies what was linked.

pub(crate) mod installation;
pub(crate) mod linker;
pub(crate) mod linker_family;
pub(crate) mod verification;
