//! Libraries, threads and crashes in the child, on Linux and macOS.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Pointer = *const c_void;
type Thread = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

const RTLD_LAZY: c_int = 1;
const RTLD_GLOBAL: c_int = if cfg!(target_os = "macos") { 8 } else { 0x100 };
const SIGBUS: c_int = if cfg!(target_os = "linux") { 7 } else { 10 };
/// SIGILL, SIGABRT, SIGFPE, SIGSEGV and SIGBUS.
const CRASH_SIGNALS: [c_int; 5] = [4, 6, 8, 11, SIGBUS];
/// The usual stack size of a main thread. By default, macOS would give another thread only 512 KiB.
const STACK_SIZE: usize = 8 << 20;
/// The starts of the names of libraries that are never blamed for a crash. A crash passes through the
/// runtimes on its way out, and libc10 throws on behalf of all of libtorch.
const NEVER_BLAMED: [&str; 9] = [
    "libc.",
    "libc-",
    "libc++",
    "libc10.",
    "libgcc_s",
    "libpthread",
    "libstdc++",
    "libsystem_",
    "linux-vdso",
];

unsafe extern "C-unwind" {
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
}

unsafe extern "C" {
    fn dlerror() -> *const c_char;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
    fn dladdr(address: Pointer, info: &mut [*const c_char; 4]) -> c_int;
    fn pthread_attr_init(attributes: &mut [u64; 16]) -> c_int;
    fn pthread_attr_setstacksize(attributes: &mut [u64; 16], size: usize) -> c_int;
    fn pthread_create(
        id: &mut usize,
        attributes: &[u64; 16],
        run: Thread,
        argument: *mut c_void,
    ) -> c_int;
    fn pthread_join(id: usize, result: *mut Pointer) -> c_int;
    fn signal(number: c_int, handler: Option<extern "C" fn(c_int)>) -> Pointer;
    safe fn raise(number: c_int) -> c_int;
    #[link_name = "_exit"]
    pub safe fn exit(status: c_int) -> !;
}

pub struct Library(Pointer);

impl Library {
    /// Returns a handle for the program, with all the libraries that it loaded at start.
    pub fn program() -> Self {
        // SAFETY: a null path asks for the program.
        Self(unsafe { dlopen(null(), RTLD_LAZY) })
    }

    pub fn open(path: &Path) -> Result<Self, String> {
        Self::open_with(path, RTLD_LAZY)
    }

    pub fn open_globally(path: &Path) -> Result<Self, String> {
        Self::open_with(path, RTLD_LAZY | RTLD_GLOBAL)
    }

    fn open_with(path: &Path, flags: c_int) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: running the library's constructors is the purpose. After a failure, `dlerror` is not null.
        unsafe {
            match dlopen(path.as_ptr(), flags) {
                handle if handle.is_null() => {
                    Err(CStr::from_ptr(dlerror()).to_string_lossy().into_owned())
                }
                handle => Ok(Self(handle)),
            }
        }
    }

    pub fn symbol(&self, name: &str) -> Option<Pointer> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle came from `dlopen`, and is never closed.
        Some(unsafe { dlsym(self.0, name.as_ptr()) }).filter(|address| !address.is_null())
    }
}

/// Returns the loaded file that contains an address.
pub fn file_containing(address: Pointer) -> Option<PathBuf> {
    let mut info = [null(); 4];
    // SAFETY: `Dl_info` is four pointers, and the first is the file's name.
    unsafe {
        let is_found = dladdr(address, &mut info) != 0 && !info[0].is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info[0]).to_bytes()).into())
    }
}

/// Runs `run` on a native thread that has none of Rust's runtime, and waits for it.
pub fn run_on_native_thread(run: Thread) {
    let (mut attributes, mut id) = ([0; 16], 0);
    // SAFETY: the array is larger than any system's `pthread_attr_t`.
    unsafe {
        pthread_attr_init(&mut attributes);
        pthread_attr_setstacksize(&mut attributes, STACK_SIZE);
        match pthread_create(&mut id, &attributes, run, null_mut()) {
            0 => drop(pthread_join(id, null_mut())),
            error => eprintln!("{}", std::io::Error::from_raw_os_error(error)),
        }
    }
}

type Backtrace = extern "C" fn(frames: *mut Pointer, size: c_int) -> c_int;

static ON_CRASH: OnceLock<(Backtrace, fn(PathBuf))> = OnceLock::new();

/// Installs a crash handler that calls `report` with the library in which the process crashed.
pub fn report_crashes(report: fn(PathBuf)) {
    // musl has no `backtrace`.
    let Some(backtrace) = Library::program().symbol("backtrace") else {
        return;
    };
    // SAFETY: execinfo.h declares `backtrace` with this type, and `on_crash` has the type of a signal handler.
    unsafe {
        ON_CRASH.get_or_init(|| (std::mem::transmute::<Pointer, Backtrace>(backtrace), report));
        for number in CRASH_SIGNALS {
            signal(number, Some(on_crash));
        }
    }
}

/// Handles a crash signal. It allocates, which can hang after a crash inside the allocator, so an alarm
/// ends the process.
extern "C" fn on_crash(number: c_int) {
    unsafe extern "C" {
        safe fn alarm(seconds: u32) -> u32;
    }
    alarm(2);
    for number in CRASH_SIGNALS {
        // SAFETY: no handler means the default action.
        unsafe { signal(number, None) };
    }
    if let Some((backtrace, report)) = ON_CRASH.get() {
        let mut frames = [null(); 64];
        backtrace(frames.as_mut_ptr(), frames.len() as c_int);
        let own = file_containing(on_crash as Pointer);
        let is_culprit = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            Some(file) != own.as_ref() && !NEVER_BLAMED.iter().any(|start| name.starts_with(start))
        };
        frames
            .into_iter()
            .filter_map(file_containing)
            .find(is_culprit)
            .map(report);
    }
    raise(number);
}
