//! The public enums. Each mirrors an enum of the core crate, which keeps that crate and serde out of the public API.

use std::fmt::{self, Display};
use std::str::FromStr;

use torch_link_guard_core::report::code;
use torch_link_guard_core::settings::choices;

/// Defines a public enum, its conversions to and from the core's enum, and `FromStr`.
/// The conversions do not compile unless both enums have the same variants.
macro_rules! mirror {
    (
        $(#[$attribute:meta])*
        $name:ident = $module:ident::$core:ident {
            $($(#[$variant_attribute:meta])* $variant:ident $(($field:ident: $type:ty))?,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attribute])* $variant $(($type))?,)*
        }

        impl $name {
            pub(crate) fn from_core(value: $module::$core) -> Self {
                match value {
                    $($module::$core::$variant $(($field))? => Self::$variant $(($field))?,)*
                }
            }

            pub(crate) fn into_core(self) -> $module::$core {
                match self {
                    $(Self::$variant $(($field))? => $module::$core::$variant $(($field))?,)*
                }
            }
        }

        /// Parses the words that the environment variable accepts. The error says what was expected.
        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                word.parse().map(Self::from_core)
            }
        }
    };
}

mirror! {
    /// Which GPU backend must end up in the binary.
    #[derive(Copy, Default)]
    Backend = choices::BackendChoice {
        /// CUDA, ROCm or XPU. A CPU-only libtorch is an error, except on macOS.
        #[default]
        Gpu,
        /// NVIDIA's CUDA.
        Cuda,
        /// AMD's ROCm.
        Rocm,
        /// Intel's XPU.
        Xpu,
        /// A GPU backend if libtorch has one.
        Auto,
        /// No GPU backend.
        Cpu,
    }
}

mirror! {
    /// When the binary loads its GPU backend.
    #[derive(Copy, Default, Hash)]
    Load = choices::Load {
        /// The backend is linked, so the binary needs it and its libraries in order to start.
        #[default]
        Always,
        /// The binary opens the backend before `main` on a machine that has the GPU's driver, and otherwise uses the
        /// CPU. When the program runs, `TORCH_LINK_GUARD_GPU_BACKEND=on` or `off` overrides that choice.
        IfGpu,
    }
}

mirror! {
    /// Where the binary looks for libtorch.
    #[derive(Default)]
    Rpath = choices::Rpath {
        /// The binary looks where libtorch is now. On Windows, the DLLs are staged beside the executables.
        #[default]
        Absolute,
        /// The binary looks in this folder, which is relative to its own.
        Origin(folder: String),
        /// The binary records no folder, so only the loader's usual search applies.
        None,
    }
}

mirror! {
    /// What a failed check does.
    #[derive(Copy, Default)]
    Verify = choices::Verify {
        /// A failed check fails the build.
        #[default]
        Deny,
        /// A failed check prints a warning.
        Warn,
        /// Nothing is checked.
        Off,
        /// A failed check fails the build, and so does anything that could not be verified.
        Strict,
    }
}

mirror! {
    /// What the guard runs in a child process, once the files have passed their checks.
    #[derive(Copy, Default, Hash)]
    Trial = choices::Trial {
        /// Nothing runs.
        Off,
        /// The guard loads libtorch, its backend and the kept libraries, computes with them, and loads each model.
        #[default]
        Libraries,
        /// The steps of `Libraries` run inside the linked program, after its constructors and in place of its `main`.
        Program,
    }
}

macro_rules! define_code {
    ($($(#[$doc:meta])* $variant:ident = $word:literal,)*) => {
        mirror! {
            /// The kind of a problem. Its word, such as `library-not-found`, is stable.
            #[derive(Copy, Hash)]
            Code = code::Code { $($(#[$doc])* $variant,)* }
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$(Code::$variant,)*];
        }
    };
}

torch_link_guard_core::with_all_codes!(define_code);

impl Code {
    /// Returns the word that messages show and settings accept.
    pub fn as_str(self) -> &'static str {
        self.into_core().as_str()
    }

    /// Returns the wider code, if any, that allows this one too.
    pub fn group(self) -> Option<Self> {
        self.into_core().group().map(Self::from_core)
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.into_core().fmt(f)
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.into_core().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_match_the_cores() {
        assert_eq!(Backend::default().into_core(), Default::default());
        assert_eq!(Load::default().into_core(), Default::default());
        assert_eq!(Rpath::default().into_core(), Default::default());
        assert_eq!(Verify::default().into_core(), Default::default());
        assert_eq!(Trial::default().into_core(), Default::default());
    }

    #[test]
    fn every_code_parses_from_its_word() {
        for &code in Code::ALL {
            assert_eq!(code.to_string().parse(), Ok(code));
        }
    }
}
