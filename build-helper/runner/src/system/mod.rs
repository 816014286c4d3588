//! What the child and its supervisor need from the operating system.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
mod unix_processes;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
mod windows_processes;

#[cfg(unix)]
pub use {unix::*, unix_processes::*};
#[cfg(windows)]
pub use {windows::*, windows_processes::*};
