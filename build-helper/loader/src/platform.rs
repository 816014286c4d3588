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

macro_rules! cpus {
    ($($variant:ident $name:literal $in_triples:literal $order:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cpu {
            $($variant,)*
            /// A number that is equal for files that can share a process; 0 when read from a triple.
            Other(u32),
        }

        const CPUS: &[(Cpu, &str, &str, ByteOrder)] = &[$((Cpu::$variant, $name, $in_triples, ByteOrder::$order),)*];
    };
}

// Each with its name, the words for it in triples (rustc's usual one first), and its byte order.
cpus! {
    X86_64 "x86_64" "x86_64 x86_64h amd64" Little,
    Aarch64 "aarch64" "aarch64 arm64 arm64e" Little,
    X86 "x86" "i686 i586 i386" Little,
    Ppc64le "ppc64le" "powerpc64le ppc64el" Little,
    S390x "s390x" "s390x" Big,
    Riscv64 "riscv64" "riscv64gc riscv64*" Little,
    Aarch64Be "aarch64_be" "aarch64_be" Big,
    Arm "arm" "arm armv* thumbv*" Little,
    Armeb "armeb" "armeb" Big,
    Csky "csky" "csky" Little,
    Hexagon "hexagon" "hexagon" Little,
    Loongarch64 "loongarch64" "loongarch64" Little,
    M68k "m68k" "m68k" Big,
    Mips "mips" "mips mipsisa32r6" Big,
    Mipsel "mipsel" "mipsel mipsisa32r6el" Little,
    Mips64 "mips64" "mips64 mipsisa64r6" Big,
    Mips64el "mips64el" "mips64el mipsisa64r6el" Little,
    Ppc "ppc" "powerpc" Big,
    Ppc64 "ppc64" "powerpc64" Big,
    Riscv32 "riscv32" "riscv32gc riscv32*" Little,
    Sparc "sparc" "sparc" Big,
    Sparc64 "sparc64" "sparc64" Big,
    X32 "x32" "x32" Little,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    #[default]
    Little,
    Big,
}

impl Cpu {
    /// The slice of a universal file that counts where no target is named: a Mac's own, or else Apple silicon's.
    pub(crate) fn usual_slice() -> Self {
        if Os::HOST == Os::Macos {
            Self::host()
        } else {
            Self::Aarch64
        }
    }

    pub fn host() -> Self {
        // This constant is the same for both byte orders.
        match (
            Self::named(std::env::consts::ARCH),
            cfg!(target_endian = "little"),
        ) {
            (Self::Ppc64, true) => Self::Ppc64le,
            (Self::Mips, true) => Self::Mipsel,
            (Self::Mips64, true) => Self::Mips64el,
            (Self::Aarch64, false) => Self::Aarch64Be,
            (Self::Arm, false) => Self::Armeb,
            (cpu, _) => cpu,
        }
    }

    fn named(arch: &str) -> Self {
        let matches = |word: &str| {
            word.strip_suffix('*')
                .map_or(word == arch, |start| arch.starts_with(start))
        };
        let row = CPUS
            .iter()
            .find(|(_, name, words, _)| *name == arch || words.split(' ').any(matches));
        row.map_or(Self::Other(0), |(cpu, ..)| *cpu)
    }

    fn row(self) -> Option<&'static (Self, &'static str, &'static str, ByteOrder)> {
        CPUS.iter().find(|(cpu, ..)| *cpu == self)
    }

    /// The first word of rustc's triples, such as `powerpc64le`.
    pub fn in_triple(self) -> Option<&'static str> {
        self.row()
            .and_then(|(_, _, words, _)| words.split(' ').next())
    }

    pub(crate) fn byte_order(self) -> Option<ByteOrder> {
        self.row().map(|(.., order)| *order)
    }

    /// Debian's name for this CPU's library folder.
    pub fn multiarch(self) -> Option<&'static str> {
        match self {
            Self::X86_64 => Some("x86_64-linux-gnu"),
            Self::Aarch64 => Some("aarch64-linux-gnu"),
            Self::X86 => Some("i386-linux-gnu"),
            Self::Ppc64le => Some("powerpc64le-linux-gnu"),
            Self::Ppc64 => Some("powerpc64-linux-gnu"),
            Self::S390x => Some("s390x-linux-gnu"),
            Self::Riscv64 => Some("riscv64-linux-gnu"),
            Self::Loongarch64 => Some("loongarch64-linux-gnu"),
            _ => None,
        }
    }
}

impl Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.row(), self) {
            (Some((_, name, ..)), _) => f.write_str(name),
            (None, Self::Other(number @ 1..)) => write!(f, "CPU type {number:#x}"),
            (None, _) => f.write_str("an unknown CPU"),
        }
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

    /// rustc's usual name for it.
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
            Cpu::X86_64 if triple.ends_with("x32") => Cpu::X32,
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
            ("x86_64-unknown-linux-gnux32", Linux, X32, Usual),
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
        for &(cpu, ..) in CPUS {
            assert_eq!(Cpu::named(&cpu.to_string()), cpu);
            assert_eq!(Cpu::named(cpu.in_triple().unwrap()), cpu);
        }
        assert_ne!(Cpu::Other(1).to_string(), Cpu::Other(2).to_string());
    }
}
