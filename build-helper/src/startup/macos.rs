#[allow(unsafe_code)]
fn loaded_files() -> ::std::io::Result<Vec<PathBuf>> {
    unsafe extern "C" {
        fn _dyld_image_count() -> u32;
        fn _dyld_get_image_name(index: u32) -> *const ::std::ffi::c_char;
    }
    // SAFETY: dyld returns null for an index out of range, and otherwise a C string.
    let file = |index: u32| unsafe {
        let name = ::std::ffi::CStr::from_ptr(_dyld_get_image_name(index).as_ref()?);
        Some(PathBuf::from(
            <::std::ffi::OsStr as ::std::os::unix::ffi::OsStrExt>::from_bytes(name.to_bytes()),
        ))
    };
    // SAFETY: it takes no arguments.
    Ok((0..unsafe { _dyld_image_count() })
        .filter_map(file)
        .collect())
}
