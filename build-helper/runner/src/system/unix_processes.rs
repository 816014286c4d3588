//! Limits and kills the child, with every process that it starts, on Linux and macOS.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::job::{JOB_FOLDER, JOB_VARIABLE, WATCHDOG_ARGUMENT};

const SIGKILL: c_int = 9;
const RLIMIT_CORE: c_int = 4;

unsafe extern "C" {
    safe fn kill(process: c_int, signal: c_int) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    safe fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
}

/// A process group that is killed when this value is dropped, or when this process is killed. The
/// group's leader is a watchdog, which waits on a pipe that only this process can write to.
pub struct Group(Child);

impl Group {
    pub fn new(host: &Path, folder: &Path) -> io::Result<Self> {
        let mut watchdog = Command::new(host);
        watchdog.arg(WATCHDOG_ARGUMENT).arg(folder).process_group(0);
        watchdog
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        watchdog.spawn().map(Self)
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        // SAFETY: `setrlimit` is a system call, and so may run between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                setrlimit(RLIMIT_CORE, &[0, 0]);
                Ok(())
            });
        }
        let child = command.process_group(self.0.id() as c_int).spawn()?;
        // If Linux runs out of memory, it should kill the trial and not the user's compiler.
        let _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
        Ok(child)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // The byte tells the watchdog that this process is alive, and will remove the folder itself.
        self.0.stdin.take().map(|mut pipe| pipe.write_all(&[0]));
        let _ = self.0.wait();
    }
}

/// Acts as the watchdog: waits until the parent finishes or dies, and then kills every process of the job.
pub fn run_watchdog(folder: &Path) -> ! {
    let is_parent_alive = io::stdin().read_exact(&mut [0]).is_ok();
    // A daemon leaves the process group. On Linux it can be found by the job's variable in its environment.
    let job = folder.join(JOB_FOLDER);
    let variable = [
        JOB_VARIABLE.as_bytes(),
        b"=",
        job.as_os_str().as_encoded_bytes(),
    ]
    .concat();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let id = entry
            .file_name()
            .to_string_lossy()
            .parse::<u32>()
            .unwrap_or(0);
        let has_variable = |all: Vec<u8>| all.split(|&byte| byte == 0).any(|pair| pair == variable);
        if id > std::process::id()
            && std::fs::read(entry.path().join("environ")).is_ok_and(has_variable)
        {
            kill(id as c_int, SIGKILL);
        }
    }
    if !is_parent_alive && job.is_dir() {
        let _ = std::fs::remove_dir_all(folder);
    }
    kill(-(std::process::id() as c_int), SIGKILL);
    std::process::exit(0)
}

/// Returns the bytes of memory that the child uses, without the files that it maps.
#[cfg(not(target_os = "macos"))]
pub fn memory_of(child: &Child) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let mut words = status
        .split_whitespace()
        .skip_while(|word| *word != "RssAnon:");
    Some(words.nth(1)?.parse::<u64>().ok()? << 10)
}

/// Returns the bytes of memory that the child uses, without the files that it maps.
#[cfg(target_os = "macos")]
pub fn memory_of(child: &Child) -> Option<u64> {
    unsafe extern "C" {
        safe fn proc_pid_rusage(process: c_int, version: c_int, usage: &mut [u64; 12]) -> c_int;
    }
    // In `rusage_info_v0`, this word is `ri_phys_footprint`.
    const FOOTPRINT: usize = 9;
    let mut usage = [0; 12];
    (proc_pid_rusage(child.id() as c_int, 0, &mut usage) == 0).then_some(usage[FOOTPRINT])
}

/// Whether the child inherits a limit on its address space, as from `ulimit -v`, that libtorch could reach.
pub fn has_memory_limit() -> bool {
    const AMPLE: u64 = 32 << 30;
    const RLIMIT_DATA: c_int = 2;
    const RLIMIT_AS: c_int = if cfg!(target_os = "linux") { 9 } else { 5 };
    [RLIMIT_DATA, RLIMIT_AS].into_iter().any(|resource| {
        let mut limits = [0; 2];
        getrlimit(resource, &mut limits) == 0 && limits[0] < AMPLE
    })
}

/// Whether the program would start with other rights than the user's. glibc would then ignore LD_PRELOAD.
pub fn is_privileged(program: &Path) -> io::Result<bool> {
    const SET_USER_OR_GROUP_ID: u32 = 0o6000;
    #[cfg(target_os = "linux")]
    {
        use std::ffi::{CString, c_char};
        unsafe extern "C" {
            fn getxattr(
                path: *const c_char,
                name: *const c_char,
                value: *mut u8,
                size: usize,
            ) -> isize;
        }
        let path = CString::new(program.as_os_str().as_encoded_bytes())?;
        // SAFETY: both strings end in NUL, and with a size of 0 nothing is written.
        if unsafe {
            getxattr(
                path.as_ptr(),
                c"security.capability".as_ptr(),
                std::ptr::null_mut(),
                0,
            )
        } >= 0
        {
            return Ok(true);
        }
    }
    Ok(program.metadata()?.mode() & SET_USER_OR_GROUP_ID != 0)
}

/// Whether the child was killed from outside, as by the system when memory runs out.
pub fn was_killed(status: ExitStatus) -> bool {
    const SIGTERM: c_int = 15;
    const SIGXCPU: c_int = 24;
    const SIGXFSZ: c_int = 25;
    matches!(status.signal(), Some(SIGKILL | SIGTERM | SIGXCPU | SIGXFSZ))
}
