//! Libraries, threads and crashes in the child, on Windows.

use std::ffi::{CStr, CString, OsString, c_char, c_void};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Pointer = *const c_void;
type Thread = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

const LOAD_WITH_ALTERED_SEARCH_PATH: u32 = 8;
/// `GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS` and `_UNCHANGED_REFCOUNT`.
const FROM_ADDRESS: u32 = 4 | 2;
/// `SEM_FAILCRITICALERRORS` and `SEM_NOGPFAULTERRORBOX`.
const NO_DIALOGS: u32 = 1 | 2;
/// The exception code of every C++ exception in Microsoft's runtime.
const CXX_EXCEPTION: u32 = 0xe06d_7363;
const STACK_SIZE: usize = 8 << 20;

#[repr(C)]
struct ExceptionRecord {
    code: u32,
    flags: u32,
    nested: Pointer,
    address: Pointer,
    parameter_count: u32,
    parameters: [Pointer; 15],
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn LoadLibraryExW(path: *const u16, file: Pointer, flags: u32) -> Pointer;
    fn GetModuleHandleExW(flags: u32, address: Pointer, module: &mut Pointer) -> i32;
    fn GetModuleFileNameW(module: Pointer, path: *mut u16, size: u32) -> u32;
    fn GetProcAddress(module: Pointer, name: *const c_char) -> Pointer;
    fn CreateThread(
        security: Pointer,
        stack: usize,
        run: Thread,
        argument: Pointer,
        flags: u32,
        id: *mut u32,
    ) -> Pointer;
    fn WaitForSingleObject(object: Pointer, milliseconds: u32) -> u32;
    fn TerminateProcess(process: Pointer, status: u32) -> i32;
    safe fn GetCurrentProcess() -> Pointer;
    safe fn SetErrorMode(mode: u32) -> u32;
    safe fn SetUnhandledExceptionFilter(
        filter: extern "system" fn(&&ExceptionRecord) -> i32,
    ) -> Pointer;
}

pub struct Library(Pointer);

impl Library {
    /// Returns a handle for the program.
    pub fn program() -> Self {
        Self(null())
    }

    pub fn open(path: &Path) -> Result<Self, String> {
        let slash = |unit: u16| {
            if unit == b'/'.into() {
                b'\\'.into()
            } else {
                unit
            }
        };
        let wide = Vec::from_iter(path.as_os_str().encode_wide().map(slash).chain([0]));
        let flags = if path.is_absolute() {
            LOAD_WITH_ALTERED_SEARCH_PATH
        } else {
            0
        };
        // SAFETY: running the library's constructors is the purpose, and the path ends in NUL.
        match unsafe { LoadLibraryExW(wide.as_ptr(), null(), flags) } {
            module if module.is_null() => Err(std::io::Error::last_os_error().to_string()),
            module => Ok(Self(module)),
        }
    }

    /// Windows has no global scope: each import names its DLL.
    pub fn open_globally(path: &Path) -> Result<Self, String> {
        Self::open(path)
    }

    pub fn symbol(&self, name: &str) -> Option<Pointer> {
        let name = CString::new(name).ok()?;
        // SAFETY: the module is never freed.
        Some(unsafe { GetProcAddress(self.0, name.as_ptr()) }).filter(|address| !address.is_null())
    }
}

/// Returns the loaded file that contains an address.
pub fn file_containing(address: Pointer) -> Option<PathBuf> {
    let (mut module, mut path) = (null(), vec![0; 32768]);
    // SAFETY: the buffer has the size given.
    unsafe {
        (GetModuleHandleExW(FROM_ADDRESS, address, &mut module) != 0).then(|| {
            let length = GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32);
            OsString::from_wide(&path[..length as usize]).into()
        })
    }
}

/// Runs `run` on a native thread that has none of Rust's runtime, and waits for it.
pub fn run_on_native_thread(run: Thread) {
    // SAFETY: on 64-bit Windows, `run` has the calling convention of a thread's function.
    unsafe {
        match CreateThread(null(), STACK_SIZE, run, null(), 0, null_mut()) {
            thread if thread.is_null() => eprintln!("{}", std::io::Error::last_os_error()),
            thread => drop(WaitForSingleObject(thread, u32::MAX)),
        }
    }
}

pub fn exit(status: i32) -> ! {
    // SAFETY: the handle stands for this process.
    unsafe { TerminateProcess(GetCurrentProcess(), status as u32) };
    std::process::abort()
}

static ON_CRASH: OnceLock<fn(PathBuf)> = OnceLock::new();

/// Installs a crash handler that calls `report` with the library in which the process crashed.
pub fn report_crashes(report: fn(PathBuf)) {
    ON_CRASH.get_or_init(|| report);
    SetErrorMode(NO_DIALOGS);
    SetUnhandledExceptionFilter(on_crash);
}

/// Handles a crash. It prints the message of an uncaught C++ exception, which Microsoft's runtime does not.
extern "system" fn on_crash(record: &&ExceptionRecord) -> i32 {
    type What = extern "C" fn(exception: Pointer) -> *const c_char;
    let is_thrown = record.code == CXX_EXCEPTION;
    // The last parameter of a thrown exception is the address of the DLL that threw it.
    let address = if is_thrown {
        record.parameters[3]
    } else {
        record.address
    };
    if let Some((report, library)) = ON_CRASH.get().zip(file_containing(address)) {
        report(library);
    }
    if is_thrown {
        let exception = record.parameters[1];
        // SAFETY: libtorch throws only a `std::exception`, whose second virtual function is `what`.
        // Anything else crashes a process that is ending anyway.
        let message =
            unsafe { CStr::from_ptr((**exception.cast::<*const [What; 2]>())[1](exception)) };
        eprintln!("what(): {}", message.to_string_lossy());
    }
    exit(record.code as i32)
}
