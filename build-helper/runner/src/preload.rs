//! Takes the place of a program's `main`. Every program that glibc starts hands its `main` to
//! `__libc_start_main`, which runs the program's constructors and then calls it.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::child;
use crate::job::{JOB_VARIABLE, PROGRAM_VARIABLE};

type Pointer = *const c_void;
type Start = extern "C" fn(Pointer, c_int, Pointer, Pointer, Pointer, Pointer, Pointer) -> c_int;

const RTLD_NEXT: Pointer = -1_isize as Pointer;

unsafe extern "C" {
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

#[unsafe(no_mangle)]
extern "C" fn __libc_start_main(
    main: Pointer,
    argument_count: c_int,
    arguments: Pointer,
    init: Pointer,
    fini: Pointer,
    loader_fini: Pointer,
    stack_end: Pointer,
) -> c_int {
    let main = if is_another_program() {
        main
    } else {
        trial as Pointer
    };
    // SAFETY: glibc defines the function with these parameters.
    let start =
        unsafe { transmute::<Pointer, Start>(dlsym(RTLD_NEXT, c"__libc_start_main".as_ptr())) };
    start(
        main,
        argument_count,
        arguments,
        init,
        fini,
        loader_fini,
        stack_end,
    )
}

extern "C" fn trial() -> c_int {
    child::serve(&variable_at_start(JOB_VARIABLE).unwrap_or_default())
}

/// Whether this process is not the user's program. A program that a constructor starts also gets this
/// library, and must keep its `main`. If that cannot be determined, `main` is replaced.
fn is_another_program() -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let wanted = variable_at_start(PROGRAM_VARIABLE).and_then(|path| identity(&path));
    wanted
        .zip(identity("/proc/self/exe".as_ref()))
        .is_some_and(|(wanted, running)| wanted != running)
}

/// Reads a variable as it was before any constructor could change it.
#[expect(
    clippy::disallowed_methods,
    reason = "only our own parent process sets it"
)]
fn variable_at_start(name: &str) -> Option<PathBuf> {
    let all = std::fs::read("/proc/self/environ").unwrap_or_default();
    let mut variables = all.split(|&byte| byte == 0);
    let value = variables.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    value
        .map(OsStr::from_bytes)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::var_os(name)?.into()))
}
