#[allow(unsafe_code)]
fn loaded_files() -> ::std::io::Result<Vec<PathBuf>> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleW(name: *const u16) -> *mut ::std::ffi::c_void;
        fn GetModuleFileNameW(module: *mut ::std::ffi::c_void, path: *mut u16, size: u32) -> u32;
    }
    let file = |name: &&str| {
        let name: Vec<u16> = format!("{name}.dll\0").encode_utf16().collect();
        // SAFETY: the name ends in NUL.
        let module =
            Some(unsafe { GetModuleHandleW(name.as_ptr()) }).filter(|module| !module.is_null())?;
        let mut path = vec![0; 32768];
        // SAFETY: the buffer has the size given.
        let length = unsafe { GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32) };
        Some(
            <::std::ffi::OsString as ::std::os::windows::ffi::OsStringExt>::from_wide(
                &path[..length as usize],
            )
            .into(),
        )
    };
    Ok(BUILT_AGAINST
        .iter()
        .flat_map(|built| built.backend.iter().chain([&built.core]))
        .filter_map(file)
        .collect())
}
