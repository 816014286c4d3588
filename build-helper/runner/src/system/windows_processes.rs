//! Limits and kills the child, with every process that it starts, on Windows.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::ptr::null;

const EXTENDED_LIMIT_INFORMATION: i32 = 9;
const KILL_ON_JOB_CLOSE: u64 = 0x2000;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn CreateJobObjectW(security: *const c_void, name: *const u16) -> HandleOrNull;
    fn SetInformationJobObject(
        job: RawHandle,
        class: i32,
        information: &[u64; 18],
        size: u32,
    ) -> i32;
    fn AssignProcessToJobObject(job: RawHandle, process: RawHandle) -> i32;
    fn K32GetProcessMemoryInfo(process: RawHandle, counters: &mut [usize; 9], size: u32) -> i32;
}

/// A job object. Windows ends its processes when this value is dropped, or when this process is killed.
pub struct Group(OwnedHandle);

impl Group {
    pub fn new(_host: &Path, _folder: &Path) -> io::Result<Self> {
        // The third word of `JOBOBJECT_EXTENDED_LIMIT_INFORMATION` holds the flags.
        let mut limits = [0; 18];
        limits[2] = KILL_ON_JOB_CLOSE;
        // SAFETY: the job needs neither argument, and the array has the size given.
        unsafe {
            let job = OwnedHandle::try_from(CreateJobObjectW(null(), null()));
            let job = job.map_err(|_| io::Error::last_os_error())?;
            let size = size_of_val(&limits) as u32;
            SetInformationJobObject(
                job.as_raw_handle(),
                EXTENDED_LIMIT_INFORMATION,
                &limits,
                size,
            );
            Ok(Self(job))
        }
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let child = command.spawn()?;
        // SAFETY: both handles are open.
        unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) };
        Ok(child)
    }
}

/// Exits at once. Windows needs no watchdog, since the job object kills the processes.
pub fn run_watchdog(_folder: &Path) -> ! {
    std::process::exit(0)
}

pub fn is_privileged(_program: &Path) -> io::Result<bool> {
    Ok(false)
}

/// Returns the bytes of the child's working set.
pub fn memory_of(child: &Child) -> Option<u64> {
    // In `PROCESS_MEMORY_COUNTERS`, this word is `WorkingSetSize`.
    const WORKING_SET: usize = 2;
    let mut counters = [0; 9];
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is open, and the array has the size given.
    let is_read =
        unsafe { K32GetProcessMemoryInfo(child.as_raw_handle(), &mut counters, size) != 0 };
    is_read.then_some(counters[WORKING_SET] as u64)
}

/// Returns false. When memory runs out, Windows refuses an allocation and kills nothing.
pub fn was_killed(_status: ExitStatus) -> bool {
    false
}

pub fn has_memory_limit() -> bool {
    false
}
