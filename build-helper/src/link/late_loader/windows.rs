use core::ptr::{null, null_mut};

type Unit = u16;

const SEPARATOR: Unit = b'\\' as Unit;
const CP_UTF8: u32 = 65001;
const SEM_FAILCRITICALERRORS: u32 = 1;
const STD_ERROR_HANDLE: u32 = -12_i32 as u32;
/// The flags that find a module by an address in it, and leave its reference count alone.
const MODULE_FROM_ADDRESS: u32 = 4 | 2;
/// The flags that ask for the system's own message, on one line and without its inserts.
const SYSTEM_MESSAGE: u32 = 0x1000 | 0x200 | 0xff;

/// The C runtime runs `.CRT$XCT` before `.CRT$XCU`, which holds the program's other constructors.
#[used]
#[unsafe(link_section = ".CRT$XCT")]
static CONSTRUCTOR: extern "C" fn() = construct;

// SAFETY, for every call below: each pointer is a `Text`, which ends in NUL, or a buffer of the size given, or came
// from these functions.
unsafe extern "system" {
    fn LoadLibraryW(path: *const u16) -> Pointer;
    fn FreeLibrary(module: Pointer) -> i32;
    fn GetModuleHandleW(name: *const u16) -> Pointer;
    fn GetModuleHandleExW(flags: u32, address: Pointer, module: &mut Pointer) -> i32;
    fn GetModuleFileNameW(module: Pointer, path: *mut u16, size: u32) -> u32;
    fn GetProcAddress(module: Pointer, name: *const u8) -> Pointer;
    fn GetDllDirectoryW(size: u32, path: *mut u16) -> u32;
    fn SetDllDirectoryW(path: *const u16) -> i32;
    fn SetThreadErrorMode(mode: u32, old: &mut u32) -> i32;
    fn GetLastError() -> u32;
    fn FormatMessageW(
        flags: u32,
        source: Pointer,
        error: u32,
        language: u32,
        text: *mut u16,
        size: u32,
        inserts: Pointer,
    ) -> u32;
    fn GetFileAttributesExW(path: *const u16, level: u32, data: &mut [u32; 9]) -> i32;
    fn GetEnvironmentVariableW(name: *const u16, value: *mut u16, size: u32) -> u32;
    fn SetEnvironmentVariableW(name: *const u16, value: *const u16) -> i32;
    fn MultiByteToWideChar(
        page: u32,
        flags: u32,
        bytes: *const u8,
        count: i32,
        units: *mut u16,
        size: i32,
    ) -> i32;
    fn WideCharToMultiByte(
        page: u32,
        flags: u32,
        units: *const u16,
        count: i32,
        bytes: *mut u8,
        size: i32,
        default: Pointer,
        used: *mut i32,
    ) -> i32;
    fn GetStdHandle(which: u32) -> Pointer;
    fn WriteConsoleW(
        console: Pointer,
        units: *const u16,
        count: u32,
        written: &mut u32,
        reserved: Pointer,
    ) -> i32;
    fn WriteFile(
        file: Pointer,
        bytes: *const u8,
        count: u32,
        written: &mut u32,
        overlapped: Pointer,
    ) -> i32;
    fn GetCurrentProcess() -> Pointer;
    fn TerminateProcess(process: Pointer, status: u32) -> i32;
}

impl Text {
    /// Returns what a system function writes. `fill` gets a buffer and its size, and returns the length.
    fn filled(fill: impl FnOnce(*mut u16, u32) -> u32) -> Self {
        let mut text = Self {
            units: [0; CAPACITY],
            length: 0,
        };
        text.length =
            (fill(text.units.as_mut_ptr(), CAPACITY as u32 - 1) as usize).min(CAPACITY - 1);
        text
    }

    fn push_utf8(&mut self, text: &[u8]) {
        let convert = |units, size: u32| unsafe {
            MultiByteToWideChar(
                CP_UTF8,
                0,
                text.as_ptr(),
                text.len() as i32,
                units,
                size as i32,
            ) as u32
        };
        self.push(Self::filled(convert).units());
    }
}

fn unless_null(pointer: Pointer) -> Option<Pointer> {
    (!pointer.is_null()).then_some(pointer)
}

fn loaded(name: &Text) -> Option<Pointer> {
    unless_null(unsafe { GetModuleHandleW(name.as_ptr()) })
}

fn open(path: &Text) -> Result<(), Text> {
    if !unsafe { LoadLibraryW(path.as_ptr()) }.is_null() {
        return Ok(());
    }
    let error = unsafe { GetLastError() };
    let message = Text::filled(|text, size| unsafe {
        FormatMessageW(SYSTEM_MESSAGE, null(), error, 0, text, size, null())
    });
    let mut cause = Text::of(&[b"cannot open "]);
    cause.push(path.units());
    cause.push_utf8(b" or a DLL that it needs: ");
    cause.push(message.units());
    Err(cause)
}

/// Frees the DLL again, since libtorch may bring its own copy under the same name.
fn has_driver_file(name: &Text) -> bool {
    let module = unless_null(unsafe { LoadLibraryW(name.as_ptr()) });
    module
        .map(|module| unsafe { FreeLibrary(module) })
        .is_some()
}

/// Runs `work` with `folder` in place of the current folder in the DLL search order, and with no dialog for a damaged
/// DLL. A bundle's GPU part stays in the search order once it is loaded, because its DLLs open others on first use.
fn with_library_folder(
    folder: &Text,
    work: impl FnOnce() -> Option<Result<(), Text>>,
) -> Option<Result<(), Text>> {
    let (before, mut mode) = (
        Text::filled(|path, size| unsafe { GetDllDirectoryW(size, path) }),
        0,
    );
    unsafe { SetDllDirectoryW(folder.as_ptr()) };
    unsafe { SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mut mode) };
    let result = work();
    unsafe { SetThreadErrorMode(mode, &mut 0) };
    if value(b"folder").is_empty() || !matches!(result, Some(Ok(()))) {
        unsafe {
            SetDllDirectoryW(if before.length == 0 {
                null()
            } else {
                before.as_ptr()
            })
        };
    }
    result
}

fn path_of(module: Pointer) -> Text {
    Text::filled(|path, size| unsafe { GetModuleFileNameW(module, path, size) })
}

/// `name` must be a value of the load list, so that a NUL follows it.
fn symbol(module: Pointer, name: &[u8]) -> Option<Pointer> {
    name.first()?;
    unless_null(unsafe { GetProcAddress(module, name.as_ptr()) })
}

fn file_containing(address: Pointer) -> Pointer {
    let mut module = null();
    unsafe { GetModuleHandleExW(MODULE_FROM_ADDRESS, address, &mut module) };
    module
}

fn size_of_file(path: &Text) -> Option<u64> {
    let mut data = [0; 9];
    let is_found = unsafe { GetFileAttributesExW(path.as_ptr(), 0, &mut data) } != 0;
    let [.., high, low] = data;
    is_found.then_some(u64::from(high) << 32 | u64::from(low))
}

fn variable(name: &Text) -> Option<Text> {
    let value =
        Text::filled(|value, size| unsafe { GetEnvironmentVariableW(name.as_ptr(), value, size) });
    (value.length > 0).then_some(value)
}

fn set_variable(name: &Text, value: Option<&Text>) {
    unsafe { SetEnvironmentVariableW(name.as_ptr(), value.map_or(null(), Text::as_ptr)) };
}

fn print_error(line: &Text) {
    let (stream, mut bytes) = (unsafe { GetStdHandle(STD_ERROR_HANDLE) }, [0; 3 * CAPACITY]);
    if unsafe { WriteConsoleW(stream, line.as_ptr(), line.length as u32, &mut 0, null()) } == 0 {
        let (units, size) = (line.length as i32, bytes.len() as i32);
        let count = unsafe {
            WideCharToMultiByte(
                CP_UTF8,
                0,
                line.as_ptr(),
                units,
                bytes.as_mut_ptr(),
                size,
                null(),
                null_mut(),
            )
        };
        unsafe { WriteFile(stream, bytes.as_ptr(), count as u32, &mut 0, null()) };
    }
}

fn exit_with_failure() -> ! {
    loop {
        unsafe { TerminateProcess(GetCurrentProcess(), 1) };
    }
}
