//! Reads the settings that are compiled into an `ld.so` from its file, without running it.

use crate::binary::position;
use crate::platform::Cpu;
use crate::version::Version;

/// The release of a loader that was not identified. It compares as the newest.
const UNKNOWN_RELEASE: (u32, u32) = (2, u32::MAX);

pub struct Interpreter {
    pub release: (u32, u32),
    /// The default folders, without a trailing slash.
    pub folders: Vec<String>,
    /// Whether the loader searches `glibc-hwcaps`. glibc does from 2.33, and so does Red Hat's 2.28.
    pub has_cpu_levels: bool,
    /// Whether the loader knows platforms such as `haswell`. glibc does from 2.26.
    pub has_cpu_platforms: bool,
    /// Whether the loader accepts a position-independent executable as a library. glibc did before 2.30.
    pub loads_pie: bool,
    /// Whether the search for a versioned symbol ends at the library that should have it. It did before glibc 2.30.
    pub stops_at_named_library: bool,
    /// Whether the loader aborts when a versioned symbol comes from a library without a version table.
    /// glibc did before 2.41, if it was built with assertions.
    pub demands_version_tables: bool,
    /// The path of `ld.so.cache`. Nix and Homebrew keep it outside `/etc`.
    pub cache: String,
    /// The path of `ld.so.preload`. Nix and Homebrew keep it outside `/etc`.
    pub preload_list: String,
}

/// Returns the usual path of the loader for this CPU. A library, unlike a program, does not name its loader.
pub(crate) fn usual_path(cpu: Cpu) -> Option<&'static str> {
    match cpu {
        Cpu::X86_64 => Some("/lib64/ld-linux-x86-64.so.2"),
        Cpu::Aarch64 => Some("/lib/ld-linux-aarch64.so.1"),
        Cpu::X86 => Some("/lib/ld-linux.so.2"),
        Cpu::Ppc64le => Some("/lib64/ld64.so.2"),
        Cpu::S390x => Some("/lib/ld64.so.1"),
        Cpu::Riscv64 => Some("/lib/ld-linux-riscv64-lp64d.so.1"),
        _ => None,
    }
}

impl Interpreter {
    /// Reads the settings from a loader's bytes. Returns `None` if it is not glibc's loader.
    pub(crate) fn identify(file: &[u8]) -> Option<Self> {
        position(file, b"GLIBC_PRIVATE")?;
        // Only loaders from 2.33 on, and Red Hat's 2.28, contain their version as text.
        const LABEL: &[u8] = b"version 2.";
        let release = position(file, LABEL).and_then(|at| {
            let text = &file[at + LABEL.len() - 2..];
            Version::leading(&String::from_utf8_lossy(&text[..text.len().min(8)]))
        });
        let mut facts = Self::typical(Cpu::host());
        facts.release = release.map_or((2, 32), |version| version.series());
        facts.folders = default_folders(file).unwrap_or(facts.folders);
        facts.has_cpu_levels = position(file, b"glibc-hwcaps").is_some();
        facts.has_cpu_platforms = facts.release >= (2, 33) || position(file, b"haswell").is_some();
        // Distributions backport these changes, so each is detected by its error message and not by the release.
        facts.loads_pie = position(file, b"load position-independent executable").is_none();
        facts.stops_at_named_library = position(file, b" with link time reference").is_some();
        facts.demands_version_tables = position(file, b"version->filename == NULL").is_some();
        facts.cache = path_ending(file, "ld.so.cache").unwrap_or(facts.cache);
        facts.preload_list = path_ending(file, ".so.preload").unwrap_or(facts.preload_list);
        Some(facts)
    }

    /// Returns the settings to assume when the loader's file cannot be read.
    pub(crate) fn typical(cpu: Cpu) -> Self {
        let multiarch = cpu
            .multiarch()
            .into_iter()
            .flat_map(|name| [format!("/lib/{name}"), format!("/usr/lib/{name}")]);
        let folders = multiarch
            .chain(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(String::from))
            .collect();
        Self {
            release: UNKNOWN_RELEASE,
            folders,
            has_cpu_levels: true,
            has_cpu_platforms: true,
            loads_pie: false,
            stops_at_named_library: false,
            demands_version_tables: false,
            cache: "/etc/ld.so.cache".to_owned(),
            preload_list: "/etc/ld.so.preload".to_owned(),
        }
    }

    /// Whether the settings were read from a real loader, and are not just [`typical`](Self::typical).
    pub(crate) fn is_identified(&self) -> bool {
        self.release != UNKNOWN_RELEASE
    }

    /// Returns the value of `$LIB`: the last part of libc's folder, or the last two on Debian.
    pub(crate) fn lib_token(&self) -> &str {
        let first = self.folders.first().map_or("/lib", String::as_str);
        &first[first.rfind("/lib").map_or(0, |at| at + 1)..]
    }
}

/// Finds the absolute path among the loader's strings that ends with `name`.
fn path_ending(file: &[u8], name: &str) -> Option<String> {
    let end = position(file, format!("{name}\0").as_bytes())? + name.len();
    let word = file[..end].rsplit(|byte| !byte.is_ascii_graphic()).next()?;
    let path = &word[word.iter().position(|&byte| byte == b'/')?..];
    Some(String::from_utf8_lossy(path).into_owned())
}

/// Finds the list of default folders, which is the first run of strings that start and end with a slash.
fn default_folders(file: &[u8]) -> Option<Vec<String>> {
    let folder = |bytes: &[u8]| {
        let text = str::from_utf8(bytes).ok()?.strip_suffix('/')?;
        let plausible = text.starts_with('/')
            && text.contains("/lib")
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        plausible.then(|| text.to_owned())
    };
    let mut offset = 0;
    loop {
        offset += position(file.get(offset..)?, b"/")?;
        let window = &file[offset..file.len().min(offset + 1024)];
        if window.get(1).is_some_and(u8::is_ascii_lowercase)
            && (offset == 0 || !file[offset - 1].is_ascii_graphic())
        {
            let folders: Vec<String> = window.split(|&byte| byte == 0).map_while(folder).collect();
            if !folders.is_empty() {
                return Some(folders);
            }
        }
        offset += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_and_folders_are_read_from_the_file() {
        let file = b"GLIBC_PRIVATE\0/etc/ld.so.cache\0/lib/x86_64-linux-gnu/\0/usr/lib/\0\0release version 2.36.\n";
        let loader = Interpreter::identify(file).unwrap();
        assert_eq!(loader.release, (2, 36));
        assert_eq!(loader.folders, ["/lib/x86_64-linux-gnu", "/usr/lib"]);
        assert_eq!(loader.lib_token(), "lib/x86_64-linux-gnu");
        assert!(Interpreter::identify(b"musl libc\0/lib/\0").is_none());
    }
}
