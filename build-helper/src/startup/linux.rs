fn loaded_files() -> ::std::io::Result<Vec<PathBuf>> {
    let maps = fs::read("/proc/self/maps")?;
    let path = |line: &[u8]| {
        let bytes = &line[line.iter().position(|&byte| byte == b'/')?..];
        #[cfg(unix)]
        return Some(PathBuf::from(
            <::std::ffi::OsStr as ::std::os::unix::ffi::OsStrExt>::from_bytes(bytes),
        ));
        // docs.rs compiles this for every target.
        #[cfg(not(unix))]
        return Some(PathBuf::from(&*String::from_utf8_lossy(bytes)));
    };
    Ok(maps.split(|&byte| byte == b'\n').filter_map(path).collect())
}
