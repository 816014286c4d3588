//! Takes the place of a program's `main`. Every program that glibc starts hands its `main` to
//! `__libc_start_main`, which runs the program's constructors and then calls it.

use std::ffi::{c_char, c_int, c_void};
use std::mem::transmute;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::{child, job, system};

type Pointer = *const c_void;
type Start = extern "C" fn(Pointer, c_int, Pointer, Pointer, Pointer, Pointer, Pointer) -> c_int;

const AT_BASE: usize = 7;
const RTLD_NEXT: Pointer = -1_isize as Pointer;

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

unsafe extern "C" {
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
    safe fn getauxval(entry: usize) -> usize;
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
    // Through LD_PRELOAD, this library also reaches any program that a constructor starts. The kernel gives such a
    // program the address of its loader. It gives the child none, since the child is an argument of the loader.
    let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
    let is_descendant = preloads.contains(job::PRELOAD_FILE) && getauxval(AT_BASE) != 0;
    // A constructor may clear the environment.
    FOLDER.get_or_init(|| job::folder_in(job::CHILD_VARIABLE).unwrap_or_default());
    let main = if is_descendant {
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
    child::serve(&FOLDER.get().cloned().unwrap_or_default());
    system::exit(1)
}
