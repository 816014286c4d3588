//! Operating systems, CPUs and Rust target triples.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    Linux,
    Windows,
    Macos,
}

impl Os {
    pub const HOST: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Macos
    } else {
        Self::Linux
    };

    pub const ALL: [Self; 3] = [Self::Linux, Self::Windows, Self::Macos];
}

/// The CPUs that PyTorch is built for, and the 32-bit ones whose libraries often lie beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
    Ppc64le,
    S390x,
    Riscv64,
    Loongarch64,
    X86,
    Arm,
    /// Files that can share a process have the same number. The number is 0 for a CPU named by a triple.
    Other(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    #[default]
    Little,
    Big,
}

impl Cpu {
    /// Chooses the slice of a universal file when no target is named: this Mac's own, or else Apple silicon's.
    pub(crate) fn usual_slice() -> Self {
        if Os::HOST == Os::Macos {
            Self::host()
        } else {
            Self::Aarch64
        }
    }

    pub fn host() -> Self {
        match std::env::consts::ARCH {
            // Rust gives both byte orders this name.
            "powerpc64" if cfg!(target_endian = "little") => Self::Ppc64le,
            arch => Self::named(arch),
        }
    }

    /// Whether a program for this CPU can load a file for `other`. A triple that names an unknown CPU gives no number
    /// to compare, so it accepts any file for an unknown CPU.
    pub(crate) fn loads(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Other(0), Self::Other(_)))
    }

    /// Parses the first word of a triple.
    fn named(arch: &str) -> Self {
        match arch {
            "x86_64" | "x86_64h" | "amd64" => Self::X86_64,
            "aarch64" | "arm64" | "arm64e" => Self::Aarch64,
            "ppc64le" | "powerpc64le" | "ppc64el" => Self::Ppc64le,
            "s390x" => Self::S390x,
            "loongarch64" => Self::Loongarch64,
            "x86" | "i686" | "i586" | "i386" => Self::X86,
            _ if arch.starts_with("riscv64") => Self::Riscv64,
            _ if arch == "arm" || arch.starts_with("armv") || arch.starts_with("thumbv") => {
                Self::Arm
            }
            _ => Self::Other(0),
        }
    }

    /// Returns the first word of rustc's triples for this CPU.
    pub fn in_triple(self) -> Option<&'static str> {
        Some(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Ppc64le => "powerpc64le",
            Self::S390x => "s390x",
            Self::Loongarch64 => "loongarch64",
            Self::Riscv64 => "riscv64gc",
            Self::X86 => "i686",
            Self::Arm => "arm",
            Self::Other(_) => return None,
        })
    }

    pub(crate) fn byte_order(self) -> Option<ByteOrder> {
        match self {
            Self::S390x => Some(ByteOrder::Big),
            Self::Other(_) => None,
            _ => Some(ByteOrder::Little),
        }
    }

    /// Returns Debian's name for this CPU's library folder.
    pub fn multiarch(self) -> Option<&'static str> {
        match self {
            Self::X86_64 => Some("x86_64-linux-gnu"),
            Self::Aarch64 => Some("aarch64-linux-gnu"),
            Self::X86 => Some("i386-linux-gnu"),
            Self::Ppc64le => Some("powerpc64le-linux-gnu"),
            Self::S390x => Some("s390x-linux-gnu"),
            Self::Loongarch64 => Some("loongarch64-linux-gnu"),
            Self::Riscv64 => Some("riscv64-linux-gnu"),
            _ => None,
        }
    }
}

impl Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Ppc64le => "ppc64le",
            Self::S390x => "s390x",
            Self::Loongarch64 => "loongarch64",
            Self::Riscv64 => "riscv64",
            Self::X86 => "x86",
            Self::Arm => "arm",
            Self::Other(0) => "an unknown CPU",
            Self::Other(number) => return write!(f, "CPU type {number:#x}"),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub os: Os,
    pub cpu: Cpu,
}

impl Platform {
    pub fn host() -> Self {
        Self {
            os: Os::HOST,
            cpu: Cpu::host(),
        }
    }

    /// Whether the two platforms can be equal. Two CPUs without a name here are assumed to be.
    pub fn may_be(self, other: Self) -> bool {
        let unnamed = matches!((self.cpu, other.cpu), (Cpu::Other(_), Cpu::Other(_)));
        self.os == other.os && (self.cpu == other.cpu || unnamed)
    }
}

impl Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let os = match self.os {
            Os::Linux => "Linux",
            Os::Windows => "Windows",
            Os::Macos => "macOS",
        };
        write!(f, "{os} on {}", self.cpu)
    }
}

/// The C library and C++ ABI of a target, where they are not the system's usual ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Toolchain {
    Usual,
    Musl,
    Mingw,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub platform: Platform,
    pub toolchain: Toolchain,
}

impl Target {
    pub fn host() -> Self {
        Self {
            platform: Platform::host(),
            toolchain: Toolchain::Usual,
        }
    }

    /// Returns rustc's usual name for this target.
    pub fn triple(self) -> Option<String> {
        let system = match (self.platform.os, self.toolchain) {
            (Os::Linux, Toolchain::Musl) => "unknown-linux-musl",
            (Os::Linux, _) => "unknown-linux-gnu",
            (Os::Windows, Toolchain::Mingw) => "pc-windows-gnu",
            (Os::Windows, _) => "pc-windows-msvc",
            (Os::Macos, _) => "apple-darwin",
        };
        Some(format!("{}-{system}", self.platform.cpu.in_triple()?))
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(triple: &str) -> Result<Self, String> {
        let triple = triple.to_ascii_lowercase();
        let has = |part: &str| triple.contains(part);
        let (os, toolchain) = match () {
            () if has("-linux-musl") => (Os::Linux, Toolchain::Musl),
            () if has("-linux") && !has("android") => (Os::Linux, Toolchain::Usual),
            () if has("-windows-msvc") => (Os::Windows, Toolchain::Usual),
            () if has("-windows-gnu") => (Os::Windows, Toolchain::Mingw),
            () if has("-apple-darwin") => (Os::Macos, Toolchain::Usual),
            () => {
                return Err(
                    "a Linux, Windows or macOS triple, such as x86_64-unknown-linux-gnu".to_owned(),
                );
            }
        };
        let cpu = match Cpu::named(triple.split('-').next().unwrap_or_default()) {
            Cpu::X86_64 if triple.ends_with("x32") => Cpu::Other(0),
            cpu => cpu,
        };
        Ok(Self {
            platform: Platform { os, cpu },
            toolchain,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triples_give_the_system_cpu_and_toolchain() {
        use Cpu::*;
        use Os::*;
        use Toolchain::*;
        for (triple, os, cpu, toolchain) in [
            ("x86_64-unknown-linux-gnu", Linux, X86_64, Usual),
            ("aarch64-unknown-linux-musl", Linux, Aarch64, Musl),
            ("x86_64-pc-windows-gnullvm", Windows, X86_64, Mingw),
            ("PowerPC64LE-unknown-Linux-GNU", Linux, Ppc64le, Usual),
            ("riscv64a23-unknown-linux-gnu", Linux, Riscv64, Usual),
            ("armv7-unknown-linux-gnueabihf", Linux, Arm, Usual),
            ("x86_64-unknown-linux-gnux32", Linux, Other(0), Usual),
            ("arm64ec-pc-windows-msvc", Windows, Other(0), Usual),
            ("arm64e-apple-darwin", Macos, Aarch64, Usual),
        ] {
            let platform = Platform { os, cpu };
            assert_eq!(
                triple.parse(),
                Ok(Target {
                    platform,
                    toolchain
                })
            );
        }
        assert!("aarch64-linux-android".parse::<Target>().is_err());
    }

    #[test]
    fn every_cpu_reads_back_from_its_names() {
        use Cpu::*;
        for cpu in [
            X86_64,
            Aarch64,
            Ppc64le,
            S390x,
            Riscv64,
            Loongarch64,
            X86,
            Arm,
        ] {
            assert_eq!(Cpu::named(&cpu.to_string()), cpu);
            assert_eq!(Cpu::named(cpu.in_triple().unwrap()), cpu);
        }
        assert_ne!(Cpu::Other(1).to_string(), Cpu::Other(2).to_string());
    }
}
