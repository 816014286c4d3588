//! A `std::string` that C++ code may read, in the layout of each standard library.

use std::ffi::c_void;

#[derive(Clone, Copy)]
pub enum StandardLibrary {
    /// libstdc++ with `_GLIBCXX_USE_CXX11_ABI=1`.
    Gnu,
    /// libstdc++ with its old, reference-counted string.
    GnuOldAbi,
    /// LLVM's libc++.
    Llvm,
    /// Microsoft's library, in a release build.
    Microsoft,
}

/// A capacity that is too large for any library's small-string optimisation.
const MIN_CAPACITY: usize = 32;

/// Returns a `const std::string &` with this text. Its memory is never freed, since the child exits soon.
pub fn new(library: StandardLibrary, text: &[u8]) -> *const c_void {
    const WORD: usize = size_of::<usize>();
    let (length, capacity) = (text.len(), text.len().next_multiple_of(16) + MIN_CAPACITY);
    // The old ABI keeps this header before the characters. A count of -1 forbids sharing them.
    let header = [length, capacity, usize::MAX];
    let memory = vec![0_usize; header.len() + capacity / WORD + 1].leak();
    let (start, characters) = memory.split_at_mut(header.len());
    start.copy_from_slice(&header);
    // SAFETY: `characters` has room for more than `length` bytes.
    unsafe {
        text.as_ptr()
            .copy_to(characters.as_mut_ptr().cast(), length)
    };
    let data = memory.as_mut_ptr().expose_provenance() + size_of_val(&header);
    let object = match library {
        StandardLibrary::Gnu => [data, length, capacity, 0],
        StandardLibrary::GnuOldAbi => [data, 0, 0, 0],
        // In libc++, one bit of the capacity marks a string whose characters are on the heap.
        StandardLibrary::Llvm if cfg!(all(target_vendor = "apple", target_arch = "aarch64")) => {
            [data, length, capacity | 1 << (usize::BITS - 1), 0]
        }
        StandardLibrary::Llvm => [capacity | 1, length, data, 0],
        StandardLibrary::Microsoft => [data, 0, length, capacity],
    };
    Box::into_raw(Box::new(object)).cast()
}
