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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
    X86,
    /// A number that is equal for files that can share a process; 0 when read from a triple.
    Other(u32),
}

impl Cpu {
    pub fn host() -> Self {
        Self::named(std::env::consts::ARCH)
    }

    fn named(arch: &str) -> Self {
        match arch {
            "x86_64" | "x86_64h" => Self::X86_64,
            "aarch64" | "arm64" | "arm64e" => Self::Aarch64,
            "x86" | "i586" | "i686" => Self::X86,
            _ => Self::Other(0),
        }
    }

    /// Debian's name for this CPU's library folder.
    pub fn multiarch(self) -> Option<&'static str> {
        match self {
            Self::X86_64 => Some("x86_64-linux-gnu"),
            Self::Aarch64 => Some("aarch64-linux-gnu"),
            Self::X86 => Some("i386-linux-gnu"),
            Self::Other(_) => None,
        }
    }
}

impl Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::X86 => "x86",
            Self::Other(_) => "another CPU",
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

    /// False only where the two are known to differ.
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
}

impl FromStr for Target {
    type Err = String;

    fn from_str(triple: &str) -> Result<Self, String> {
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
        let cpu = Cpu::named(triple.split('-').next().unwrap_or_default());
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
        use {Cpu::*, Os::*, Toolchain::*};
        for (triple, os, cpu, toolchain) in [
            ("x86_64-unknown-linux-gnu", Linux, X86_64, Usual),
            ("aarch64-unknown-linux-musl", Linux, Aarch64, Musl),
            ("x86_64-pc-windows-gnullvm", Windows, X86_64, Mingw),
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
}
