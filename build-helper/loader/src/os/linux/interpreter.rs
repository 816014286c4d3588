//! What a particular `ld.so` has compiled in, read from its file. It is never run.

use crate::binary::position;
use crate::platform::Cpu;
use crate::version::Version;

/// Counts as the newest.
const UNKNOWN_RELEASE: (u32, u32) = (2, u32::MAX);

pub struct Interpreter {
    pub release: (u32, u32),
    /// The default folders, without a closing slash.
    pub folders: Vec<String>,
    /// It searches `glibc-hwcaps`: from 2.33, and in Red Hat's 2.28.
    pub has_cpu_levels: bool,
    /// It knows `haswell` and the like: from 2.26.
    pub has_cpu_platforms: bool,
    /// It takes a position-independent executable for a library: before 2.30.
    pub loads_pie: bool,
    /// It gives up on a versioned symbol at the library that should have it: before 2.30.
    pub stops_at_named_library: bool,
    /// It aborts on a versioned symbol from a library without version table: before 2.41, if it has assertions.
    pub demands_version_tables: bool,
    /// Nix and Homebrew have these two elsewhere than in `/etc`.
    pub cache: String,
    pub preload_list: String,
}

/// The loader of a process that opens a library for this CPU.
pub(crate) fn usual_path(cpu: Cpu) -> Option<&'static str> {
    match cpu {
        Cpu::X86_64 => Some("/lib64/ld-linux-x86-64.so.2"),
        Cpu::Aarch64 => Some("/lib/ld-linux-aarch64.so.1"),
        Cpu::X86 => Some("/lib/ld-linux.so.2"),
        Cpu::Ppc64le => Some("/lib64/ld64.so.2"),
        Cpu::Ppc64 => Some("/lib64/ld64.so.1"),
        Cpu::S390x => Some("/lib/ld64.so.1"),
        Cpu::Riscv64 => Some("/lib/ld-linux-riscv64-lp64d.so.1"),
        _ => None,
    }
}

impl Interpreter {
    /// None if this is not glibc's loader.
    pub(crate) fn identify(file: &[u8]) -> Option<Self> {
        position(file, b"GLIBC_PRIVATE")?;
        // Only loaders from 2.33 on print their version, and Red Hat's 2.28.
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
        // Distributions take such changes into older releases, so each is told by its message.
        facts.loads_pie = position(file, b"load position-independent executable").is_none();
        facts.stops_at_named_library = position(file, b" with link time reference").is_some();
        facts.demands_version_tables = position(file, b"version->filename == NULL").is_some();
        facts.cache = path_ending(file, "ld.so.cache").unwrap_or(facts.cache);
        facts.preload_list = path_ending(file, ".so.preload").unwrap_or(facts.preload_list);
        Some(facts)
    }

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

    /// False for one that is only typical.
    pub(crate) fn is_identified(&self) -> bool {
        self.release != UNKNOWN_RELEASE
    }

    /// The value of `$LIB`: the last part of libc's folder, or the last two on Debian.
    pub(crate) fn lib_token(&self) -> &str {
        let first = self.folders.first().map_or("/lib", String::as_str);
        &first[first.rfind("/lib").map_or(0, |at| at + 1)..]
    }
}

/// The absolute path among the loader's strings that ends with `name`.
fn path_ending(file: &[u8], name: &str) -> Option<String> {
    let end = position(file, format!("{name}\0").as_bytes())? + name.len();
    let word = file[..end].rsplit(|byte| !byte.is_ascii_graphic()).next()?;
    let path = &word[word.iter().position(|&byte| byte == b'/')?..];
    Some(String::from_utf8_lossy(path).into_owned())
}

/// The list is the first run of strings that start and end with a slash.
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
