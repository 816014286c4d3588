use core::ffi::{c_int, c_long};

type Unit = u8;

const SEPARATOR: Unit = b'/';
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const RTLD_GLOBAL: c_int = 0x100;
const RTLD_DI_LINKMAP: c_int = 2;
const SEEK_END: c_int = 2;

/// 101 is the earliest priority that is not reserved, so this runs before the program's other constructors.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = construct;

// SAFETY, for every call below: each pointer is a `Text`, which ends in NUL, or came from these functions.
unsafe extern "C" {
    fn dlopen(path: *const u8, flags: c_int) -> Pointer;
    fn dlclose(library: Pointer) -> c_int;
    fn dlerror() -> *const u8;
    fn dlsym(library: Pointer, name: *const u8) -> Pointer;
    fn dlinfo(library: Pointer, request: c_int, link_map: &mut *const [*const u8; 2]) -> c_int;
    fn dladdr(address: Pointer, info: &mut [Pointer; 4]) -> c_int;
    fn getenv(name: *const u8) -> *const u8;
    fn setenv(name: *const u8, value: *const u8, overwrite: c_int) -> c_int;
    fn unsetenv(name: *const u8) -> c_int;
    fn strlen(text: *const u8) -> usize;
    fn access(path: *const u8, mode: c_int) -> c_int;
    #[link_name = "open"]
    fn open_file(path: *const u8, flags: c_int, ...) -> c_int;
    fn lseek(file: c_int, offset: c_long, from: c_int) -> c_long;
    fn read(file: c_int, bytes: *mut u8, count: usize) -> isize;
    fn close(file: c_int) -> c_int;
    fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
    fn _exit(status: c_int) -> !;
}

impl Text {
    fn push_utf8(&mut self, text: &[u8]) {
        self.push(text);
    }

    unsafe fn from_c(text: *const u8) -> Option<Self> {
        (!text.is_null())
            .then(|| Self::of(&[unsafe { core::slice::from_raw_parts(text, strlen(text)) }]))
    }
}

/// Takes the loader's last error, so that the program does not mistake it for one of its own.
fn take_error() -> Text {
    unsafe { Text::from_c(dlerror()) }.unwrap_or_else(|| Text::of(&[]))
}

fn try_open(path: &Text, flags: c_int) -> Result<Pointer, Text> {
    let library = unsafe { dlopen(path.as_ptr(), RTLD_LAZY | flags) };
    if library.is_null() {
        Err(take_error())
    } else {
        Ok(library)
    }
}

fn loaded(name: &Text) -> Option<Pointer> {
    try_open(name, RTLD_NOLOAD).ok()
}

/// Opens a library so that later libraries see its symbols, as they would if it were linked.
fn open(path: &Text) -> Result<(), Text> {
    let has_folder = !split(path.units(), SEPARATOR).1.is_empty();
    let opened = if has_folder && is_cut_short(path) == Some(true) {
        Err(Text::of(&[b"the file is cut short"]))
    } else {
        try_open(path, RTLD_GLOBAL)
    };
    opened.map(drop).map_err(|error| {
        let mut cause = Text::of(&[b"cannot open ", path.units(), b": "]);
        let about_same_file = error
            .units()
            .split_at_checked(path.length)
            .filter(|(start, _)| *start == path.units());
        cause.push(
            about_same_file
                .and_then(|(_, rest)| rest.get(2..))
                .unwrap_or(error.units()),
        );
        cause
    })
}

/// Whether a 64-bit ELF file ends before its section headers, which come last. `dlopen` would crash on such a file.
fn is_cut_short(path: &Text) -> Option<bool> {
    let mut header = [0_u64; 6];
    with_file(path, |file| unsafe {
        read(file, header.as_mut_ptr().cast(), size_of_val(&header))
    })?;
    let [start, .., section_headers] = header;
    let is_elf_64 = matches!(start.to_ne_bytes(), [0x7f, b'E', b'L', b'F', 2, ..]);
    Some(is_elf_64 && section_headers > size_of_file(path)?)
}

/// Closes the library again, since libtorch may bring its own copy under the same name.
fn has_driver_file(name: &Text) -> bool {
    match name.units() {
        [b'/', ..] => unsafe { access(name.as_ptr(), 0) == 0 },
        _ => try_open(name, 0)
            .map(|library| unsafe { dlclose(library) })
            .is_ok(),
    }
}

/// Each library has its own search path on Linux, so nothing needs to be set.
fn with_library_folder<T>(_folder: &Text, work: impl FnOnce() -> Option<T>) -> Option<T> {
    work()
}

fn path_of(library: Pointer) -> Text {
    // A `link_map` starts with the library's address and its path.
    let mut link_map = core::ptr::null();
    unsafe { dlinfo(library, RTLD_DI_LINKMAP, &mut link_map) };
    let path = unsafe { link_map.as_ref().and_then(|&[_, path]| Text::from_c(path)) };
    // glibc records no folder for a library that it found through an empty entry of a search path.
    match path {
        Some(path) if path.units().first() == Some(&b'/') => path,
        path => Text::of(&[b"./", path.as_ref().map_or(&[], Text::units)]),
    }
}

fn symbol(library: Pointer, name: &[u8]) -> Option<Pointer> {
    let address = unsafe { dlsym(library, Text::of(&[name]).as_ptr()) };
    take_error();
    (!address.is_null()).then_some(address)
}

fn file_containing(address: Pointer) -> Pointer {
    let mut info = [core::ptr::null(); 4];
    unsafe { dladdr(address, &mut info) };
    let [_, base, ..] = info;
    base
}

fn with_file<T>(path: &Text, work: impl FnOnce(c_int) -> T) -> Option<T> {
    let file = Some(unsafe { open_file(path.as_ptr(), 0) }).filter(|&file| file >= 0)?;
    let result = work(file);
    unsafe { close(file) };
    Some(result)
}

fn size_of_file(path: &Text) -> Option<u64> {
    with_file(path, |file| unsafe { lseek(file, 0, SEEK_END) })?
        .try_into()
        .ok()
}

fn variable(name: &Text) -> Option<Text> {
    unsafe { Text::from_c(getenv(name.as_ptr())) }
}

fn set_variable(name: &Text, value: Option<&Text>) {
    match value {
        Some(value) => unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) },
        None => unsafe { unsetenv(name.as_ptr()) },
    };
}

fn print_error(line: &Text) {
    unsafe { write(2, line.as_ptr(), line.length) };
}

fn exit_with_failure() -> ! {
    unsafe { _exit(1) }
}
