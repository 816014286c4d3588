//! The stable words by which problems are known.

use std::fmt::{self, Display};
use std::str::FromStr;

use torch_link_guard_loader::stored;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $word:literal,)*) => {
        /// The kind of a problem. Its word, such as `library-not-found`, is stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code { $($(#[$doc])* $variant,)* }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            /// The word shown in messages and accepted in settings.
            pub fn as_str(self) -> &'static str {
                match self { $(Code::$variant => $word,)* }
            }
        }
    };
}

/// Passes the list of all codes to the macro `$define`. The guard crate defines its public `Code` from this list too.
#[macro_export]
#[rustfmt::skip]
macro_rules! with_all_codes { ($define:ident) => { $define! {
    /// No libtorch is where the settings point.
    LibtorchNotFound = "libtorch-not-found",
    /// libtorch lacks the GPU backend that was asked for.
    LibtorchCpuOnly = "libtorch-cpu-only",
    /// Two settings name different installs.
    LibtorchConflict = "libtorch-conflict",
    /// libtorch is for another system, CPU or toolchain.
    WrongPlatform = "wrong-platform",
    /// torch-sys expects another libtorch version.
    VersionMismatch = "version-mismatch",
    /// The guard cannot tell whether libtorch is the release that torch-sys needs.
    VersionUnverified = "version-unverified",
    /// The C++ ABI or C runtime differs from libtorch's.
    AbiMismatch = "abi-mismatch",
    /// torch-sys will not compile with this C++ compiler.
    CompilerUnsuitable = "compiler-unsuitable",
    /// A setting has a value that cannot be used.
    InvalidSetting = "invalid-setting",
    /// A `Cargo.toml` cannot be read, or Cargo refuses it.
    InvalidManifest = "invalid-manifest",
    /// A project uses tch, but no build script calls the guard.
    GuardNotCalled = "guard-not-called",
    /// The linker dropped the backend, or another library that was to be kept.
    BackendNotLinked = "backend-not-linked",
    /// The backend should load only where there is a GPU, but the binary loads it on every machine.
    BackendAlwaysLoaded = "backend-always-loaded",
    /// The binary uses no libtorch.
    LibtorchNotLinked = "libtorch-not-linked",
    /// Something could not be verified. Allowing it allows each code that says what.
    VerificationUnavailable = "verification-unavailable",
    /// A library needed at start cannot be found.
    LibraryNotFound = "library-not-found",
    /// A library is damaged, or is not a library.
    LibraryInvalid = "library-invalid",
    /// A library is found and sound, and this loader still refuses it.
    LibraryUnloadable = "library-unloadable",
    /// Another copy of a library wins over the intended one.
    LibraryShadowed = "library-shadowed",
    /// The binary loads a library from Cargo's target folder.
    LibraryInTargetFolder = "library-in-target-folder",
    /// No loaded library defines a symbol.
    SymbolMissing = "symbol-missing",
    /// libtorch and another file define one symbol, and calls go to the wrong one.
    SymbolClash = "symbol-clash",
    /// A library is older than its user needs.
    SymbolVersionMissing = "symbol-version-missing",
    /// A library that is opened on first use cannot be found.
    CompanionMissing = "companion-missing",
    /// The CUDA libraries do not suit this libtorch.
    CudaVersionMismatch = "cuda-version-mismatch",
    /// cuDNN does not suit this libtorch, or its parts come from several releases.
    CudnnVersionMismatch = "cudnn-version-mismatch",
    /// The toolkit's link-time stub would be loaded in place of the driver.
    DriverStub = "driver-stub",
    /// No NVIDIA driver is installed.
    DriverMissing = "driver-missing",
    /// The driver is too old for this CUDA version or GPU.
    DriverTooOld = "driver-too-old",
    /// The driver's library and its kernel module are of two releases, until the machine is restarted.
    DriverRestartNeeded = "driver-restart-needed",
    /// `CUDA_VISIBLE_DEVICES` hides every GPU.
    GpuHidden = "gpu-hidden",
    /// libtorch or cuDNN has no code for a GPU.
    GpuArchUnsupported = "gpu-arch-unsupported",
    /// A model file is in another format.
    ModelNotTorchscript = "model-not-torchscript",
    /// A model file is cut short, damaged, or saved in a way that cannot be read back.
    ModelCorrupt = "model-corrupt",
    /// A model's format is newer than libtorch reads.
    ModelTooNew = "model-too-new",
    /// A model was saved in training mode.
    ModelInTrainingMode = "model-in-training-mode",
    /// Nothing that the program loads provides an operator of a model.
    ModelOperatorMissing = "model-operator-missing",
    /// A model's code names a device that the program will not be using.
    ModelDeviceBaked = "model-device-baked",
    /// A model has no `forward` method.
    ModelWithoutForward = "model-without-forward",
    /// A real start, computation or model load failed, and no rule explains it.
    TrialFailed = "trial-failed",
    /// The trial ran out of time or memory, or could not run as it was asked to.
    TrialUnverified = "trial-unverified",
    /// A relocatable program names a library by its absolute path.
    NotRelocatable = "not-relocatable",
    /// A file of a bundle is gone.
    BundleFileMissing = "bundle-file-missing",
    /// A file of a bundle is not what was bundled.
    BundleFileChanged = "bundle-file-changed",
    /// An update of a bundle was cut short, so its files may be of two releases.
    BundleUnfinished = "bundle-unfinished",
    /// A program that is bundled for the CPU still loads a GPU backend.
    BackendStillLinked = "backend-still-linked",
    /// `setup` took its edits back, because they did more than it had planned, or Cargo refused them.
    SetupUndone = "setup-undone",
    /// `setup` cannot make an edit safely, so the user has to make it.
    ManualEditNeeded = "manual-edit-needed",
    /// The call is in a library crate, whose dependents get neither the rpath nor the checks.
    PackageIsLibrary = "package-is-library",
    /// The anchor could not be compiled, so dependents may lose the backend.
    AnchorUnavailable = "anchor-unavailable",
    /// The guard cannot check each file after it is linked.
    HookUnavailable = "hook-unavailable",
    /// The linker writes a search path that loses to the library path.
    RpathWeak = "rpath-weak",
    /// The program's loader is not one that the guard models.
    LoaderUnknown = "loader-unknown",
    /// The target's system libraries are not on this machine.
    SysrootMissing = "sysroot-missing",
    /// A file could not be read to its end.
    FileUnverified = "file-unverified",
    /// A static libtorch shows no sure sign of its backend, or of its absence.
    StaticBackendUnverified = "static-backend-unverified",
    /// The install does not tell whether it suits a driver or a GPU.
    MachineUnverified = "machine-unverified",
    /// The guard cannot write its own files.
    CannotWrite = "cannot-write",
}}}

with_all_codes!(codes);

impl Code {
    /// The wider code that allows this one too.
    pub fn group(self) -> Option<Self> {
        use Code::*;
        let is_unverified = matches!(
            self,
            PackageIsLibrary
                | AnchorUnavailable
                | HookUnavailable
                | RpathWeak
                | LoaderUnknown
                | SysrootMissing
                | FileUnverified
                | StaticBackendUnverified
                | MachineUnverified
                | VersionUnverified
                | TrialUnverified
                | CannotWrite
        );
        is_unverified.then_some(VerificationUnavailable)
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

stored!(
    Code,
    |code, serializer| code.as_str().serialize(serializer),
    |deserializer| {
        let word = String::deserialize(deserializer)?;
        word.parse().map_err(serde_core::de::Error::custom)
    }
);

impl FromStr for Code {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let known = Self::ALL
            .iter()
            .find(|code| code.as_str().eq_ignore_ascii_case(&word.replace('_', "-")));
        known.copied().ok_or_else(|| {
            let expected = "a diagnostic code, such as companion-missing".to_owned();
            super::text::with_nearest(expected, word, Self::ALL.iter().map(|code| code.as_str()))
        })
    }
}
