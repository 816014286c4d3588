//! The names of libraries, and the libraries that come with an operating system or a host program.

use std::ffi::OsStr;

/// Returns a library's stem: its name in lower case, without folder, prefix, version or wheel hash. For
/// example, `libfoo_ops.so.9` and `foo_ops64_9.dll` both have the stem `foo_ops`.
pub fn stem(name: &OsStr) -> String {
    let name = crate::paths::name_of(name.as_ref())
        .to_string_lossy()
        .to_ascii_lowercase();
    let base = name.split('.').next().unwrap_or_default();
    if name.ends_with(".dll") {
        return base.split("64_").next().unwrap_or_default().to_owned();
    }
    let base = base.strip_prefix("lib").unwrap_or(base);
    match base.rsplit_once('-') {
        Some((plain, hash)) if hash.len() == 8 && hash.bytes().all(|b| b.is_ascii_hexdigit()) => {
            plain
        }
        _ => base,
    }
    .to_owned()
}

/// Whether a library is part of glibc, and so must match the loader of the machine that it runs on.
pub fn is_glibc(stem: &str) -> bool {
    matches!(
        stem,
        "c" | "m"
            | "dl"
            | "pthread"
            | "rt"
            | "util"
            | "resolv"
            | "anl"
            | "mvec"
            | "brokenlocale"
            | "thread_db"
            | "ld"
            | "ld64"
    ) || stem.starts_with("ld-linux")
}

/// Whether a file name is that of musl's C library, as musl or Alpine names it.
pub fn is_musl(name: &str) -> bool {
    name == "libc.so" || name.starts_with("libc.musl-")
}

/// Whether this is a symbol version of glibc or of GCC's runtimes. Once released, such a version never
/// gains or loses a symbol, so a library that has the version has all of its symbols.
pub(crate) fn is_frozen_version(stem: &str, version: &[u8]) -> bool {
    (is_glibc(stem) || is_language_runtime(stem)) && version.last().is_some_and(u8::is_ascii_digit)
}

/// Returns the Debian package of a library that nearly every Linux distribution offers.
pub fn distribution_package(stem: &str) -> Option<&'static str> {
    Some(match stem {
        "stdc++" => "libstdc++6",
        "gcc_s" => "libgcc-s1",
        "gomp" => "libgomp1",
        "z" => "zlib1g",
        "gfortran" => "libgfortran5",
        "openblas" => "libopenblas0",
        "numa" => "libnuma1",
        _ if is_glibc(stem) => "libc6",
        _ => return None,
    })
}

/// Whether a name is an API set, which Windows maps to one of its own DLLs without any search.
pub(crate) fn is_api_set(lower_name: &str) -> bool {
    lower_name.starts_with("api-ms-") || lower_name.starts_with("ext-ms-")
}

/// Whether a DLL is one of Windows's KnownDLLs, which a copy beside the program cannot replace.
pub fn is_known_dll(stem: &str) -> bool {
    const KNOWN: &str = "advapi32 combase comdlg32 gdi32 gdiplus imagehlp imm32 kernel32 kernelbase msvcrt normaliz ntdll \
        ole32 oleaut32 psapi rpcrt4 sechost setupapi shcore shell32 shlwapi ucrtbase user32 wldap32 ws2_32";
    KNOWN.split(' ').any(|known| known == stem)
}

/// Whether a DLL is one of the other common ones in `System32`. The list serves when there is no such
/// folder to look in.
pub(crate) fn is_system_dll(stem: &str) -> bool {
    const SYSTEM: &str = "authz avicap32 avrt bcrypt bcryptprimitives cabinet cfgmgr32 comctl32 credui crypt32 cryptbase \
        cryptui d2d1 d3d11 d3d12 d3d9 d3dcompiler_47 dbgcore dbghelp dcomp dhcpcsvc dinput8 dnsapi dsound dwmapi dwrite \
        dxcore dxgi dxva2 glu32 hid httpapi iphlpapi mf mfplat mfreadwrite mpr msi msimg32 mswsock ncrypt netapi32 \
        oleacc opengl32 pdh powrprof propsys secur32 shfolder sspicli tdh uiautomationcore urlmon userenv usp10 uxtheme \
        version wer wevtapi windowscodecs winhttp wininet winmm winscard winspool wintrust winusb wlanapi wsock32 \
        wtsapi32 xinput1_4";
    SYSTEM.split(' ').any(|known| known == stem)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MsvcRuntime {
    Release,
    Debug,
}

/// Returns which build of Microsoft's C and C++ runtime a DLL belongs to, if any.
pub fn msvc_runtime(stem: &str) -> Option<MsvcRuntime> {
    let families = [
        "vcruntime140",
        "msvcp140",
        "vcomp140",
        "concrt140",
        "ucrtbase",
    ];
    let rest = families
        .iter()
        .find_map(|family| stem.strip_prefix(family))?;
    let debug = rest.starts_with('d')
        || rest.ends_with("1d")
        || rest.ends_with("2d")
        || rest.ends_with("threadsd");
    Some(if debug {
        MsvcRuntime::Debug
    } else {
        MsvcRuntime::Release
    })
}

/// Whether macOS keeps this library only in dyld's shared cache, so that there is no file for it.
pub fn is_in_dyld_cache(install_name: &str) -> bool {
    ["/usr/lib/", "/System/Library/", "/System/iOSSupport/"]
        .iter()
        .any(|start| install_name.starts_with(start))
}

/// Whether a library is one of those in dyld's shared cache that programs commonly name through `@rpath`.
pub(crate) fn is_apple_runtime(stem: &str) -> bool {
    stem.starts_with("swift")
        || matches!(stem, "c++" | "c++abi" | "iconv" | "objc" | "system" | "z")
}

/// Whether any C++ library may define this symbol, as with the standard library's templates and the
/// unwinder's references.
pub fn is_shared_cxx_symbol(symbol: &[u8]) -> bool {
    const STARTS: [&[u8]; 7] = [
        b"_ZSt",
        b"_ZNS",
        b"_ZNKS",
        b"_ZTIS",
        b"_ZTSS",
        b"_ZN9__gnu_cxx",
        b"DW.ref.",
    ];
    STARTS.iter().any(|start| symbol.starts_with(start))
}

/// Whether a host, such as Python, Node.js or Ruby, exports this symbol to the extensions that it loads.
pub fn is_host_symbol(symbol: &str) -> bool {
    let starts = [
        "Py",
        "napi_",
        "node_api_",
        "uv_",
        "rb_",
        "ruby_",
        "lua",
        "enif_",
        "Rf_",
        "R_",
        "jl_",
        "zend_",
    ];
    starts
        .iter()
        .any(|start| symbol.trim_start_matches('_').starts_with(start))
}

pub fn is_python_symbol(symbol: &str) -> bool {
    symbol.trim_start_matches('_').starts_with("Py")
}

/// Whether a DLL is that of a Python interpreter, which is loaded before any extension that imports it.
pub(crate) fn is_host_dll(stem: &str) -> bool {
    stem.strip_prefix("python3").is_some_and(|rest| {
        rest.trim_end_matches('t')
            .bytes()
            .all(|b| b.is_ascii_digit())
    })
}

/// Whether a library is one of GCC's runtimes. A program depends on these directly, so all its libraries get its copy.
pub fn is_language_runtime(stem: &str) -> bool {
    matches!(stem, "stdc++" | "gcc_s")
}

#[cfg(test)]
mod tests {
    #[test]
    fn stems_agree_across_systems() {
        for (name, stem) in [
            ("libcudart-e409450e.so.11.0", "cudart"),
            ("CUDNN_OPS64_9.DLL", "cudnn_ops"),
            ("@rpath/libtorch_cpu.dylib", "torch_cpu"),
            ("libnvrtc-builtins.so.13.2", "nvrtc-builtins"),
        ] {
            assert_eq!(super::stem(name.as_ref()), stem);
        }
    }
}
