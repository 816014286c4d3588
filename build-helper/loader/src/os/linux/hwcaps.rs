//! The hardware-specific subfolders that glibc searches first. The CPU is assumed to be this machine's.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::interpreter::Interpreter;
use crate::platform::Cpu;

const MODERN: &str = "glibc-hwcaps";
const LEGACY: [&str; 5] = ["tls", "haswell", "avx512_1", "x86_64", "aarch64"];
/// Each x86-64 level with the CPU flags that it adds, as `/proc/cpuinfo` names them.
const LEVELS: [(&str, &str); 3] = [
    ("x86-64-v2", "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3"),
    ("x86-64-v3", "avx avx2 bmi1 bmi2 f16c fma abm movbe"),
    ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
];

pub(crate) struct Hwcaps {
    cpu: Cpu,
    has_levels: bool,
    has_platforms: bool,
    has_legacy_folders: bool,
    /// This machine's CPU flags. They are read on demand, since few folders have hardware-specific subfolders.
    features: OnceCell<HashSet<String>>,
    supported: OnceCell<Vec<PathBuf>>,
}

impl Hwcaps {
    pub fn new(cpu: Cpu, loader: &Interpreter) -> Self {
        Self {
            cpu,
            has_levels: loader.has_cpu_levels,
            has_platforms: loader.has_cpu_platforms,
            has_legacy_folders: loader.release < (2, 37),
            features: OnceCell::new(),
            supported: OnceCell::new(),
        }
    }

    fn has(&self, wanted: &str) -> bool {
        let features = self.features.get_or_init(|| {
            let mut text = String::new();
            let _ = std::fs::File::open("/proc/cpuinfo")
                .map(|file| file.take(8192).read_to_string(&mut text));
            text.split_whitespace().map(str::to_owned).collect()
        });
        self.cpu == Cpu::X86_64 && wanted.split(' ').all(|flag| features.contains(flag))
    }

    /// Whether this is an x86-64 CPU below `x86-64-v{level}`.
    pub(crate) fn lacks_level(&self, level: u32) -> bool {
        let mut needed = LEVELS.iter().take((level as usize).saturating_sub(1));
        needed.any(|(_, flags)| !self.has(flags)) && self.has("sse2")
    }

    /// Returns the value of `$PLATFORM`.
    pub fn platform(&self) -> &'static str {
        match self.cpu {
            Cpu::X86_64
                if self.has_platforms
                    && self.has("GenuineIntel avx2 fma bmi1 bmi2 abm movbe popcnt") =>
            {
                "haswell"
            }
            Cpu::X86_64 => "x86_64",
            Cpu::Aarch64 => "aarch64",
            Cpu::X86 => "i686",
            _ => "",
        }
    }

    /// Returns the relative subfolders that the loader tries, best first.
    fn supported(&self) -> &[PathBuf] {
        self.supported.get_or_init(|| self.list_supported())
    }

    fn list_supported(&self) -> Vec<PathBuf> {
        let levels = LEVELS
            .iter()
            .take_while(|(_, flags)| self.has_levels && self.has(flags));
        let mut folders: Vec<PathBuf> = levels
            .map(|(level, _)| Path::new(MODERN).join(level))
            .collect();
        folders.reverse();
        if self.has_legacy_folders {
            let mut parts = vec!["tls", self.platform()];
            if self.has_platforms && self.cpu == Cpu::X86_64 {
                parts.extend(
                    self.has("GenuineIntel avx512cd avx512bw avx512dq avx512vl")
                        .then_some("avx512_1"),
                );
                parts.push("x86_64");
            }
            // The loader tries every combination of the parts, counting down with the first part as the highest bit.
            for chosen in (1..1_u32 << parts.len()).rev() {
                let bits = (0..parts.len()).rev().zip(&parts);
                folders.push(
                    bits.filter(|(bit, _)| chosen >> bit & 1 == 1)
                        .map(|(_, part)| part)
                        .collect(),
                );
            }
        }
        folders
    }

    pub fn subfolders(&self, folder: &Path, exists: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let legacy = LEGACY.iter().filter(|_| self.has_legacy_folders);
        if !exists(folder)
            || !legacy
                .chain([&MODERN])
                .any(|name| exists(&folder.join(name)))
        {
            return Vec::new();
        }
        self.supported()
            .iter()
            .map(|relative| folder.join(relative))
            .filter(|path| exists(path))
            .collect()
    }

    /// Returns a folder's position among the subfolders that the loader tries, where lower is better.
    /// Returns `None` if the folder is not one of them on this CPU.
    pub fn rank(&self, folder: &Path) -> Option<usize> {
        self.supported()
            .iter()
            .position(|relative| folder.ends_with(relative))
    }
}
