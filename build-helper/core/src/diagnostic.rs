//! What the guard has to say: a code, the cause, the evidence and a fix.

use std::fmt::{self, Display, Write};
use std::str::FromStr;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $word:literal,)*) => {
        /// The kind of a problem. Its word, such as `library-not-found`, is stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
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

codes! {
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
    /// The C++ ABI or C runtime differs from libtorch's.
    AbiMismatch = "abi-mismatch",
    /// A setting has a value that cannot be used.
    InvalidSetting = "invalid-setting",
    /// A project uses tch, but no build script calls the guard.
    GuardNotCalled = "guard-not-called",
    /// The linker dropped the backend, or another library that was to be kept.
    BackendNotLinked = "backend-not-linked",
    /// The binary uses no libtorch.
    LibtorchNotLinked = "libtorch-not-linked",
    /// Something could not be verified.
    VerificationUnavailable = "verification-unavailable",
    /// A library needed at start cannot be found.
    LibraryNotFound = "library-not-found",
    /// A library is damaged, or is not a library.
    LibraryInvalid = "library-invalid",
    /// Another copy of a library wins over the intended one.
    LibraryShadowed = "library-shadowed",
    /// The binary loads a library from Cargo's target folder.
    LibraryInTargetFolder = "library-in-target-folder",
    /// No loaded library defines a symbol.
    SymbolMissing = "symbol-missing",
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
    /// The driver is too old for this CUDA version.
    DriverTooOld = "driver-too-old",
    /// `CUDA_VISIBLE_DEVICES` hides every GPU.
    GpuHidden = "gpu-hidden",
    /// libtorch or cuDNN has no code for a GPU.
    GpuArchUnsupported = "gpu-arch-unsupported",
    /// A model file is in another format.
    ModelNotTorchscript = "model-not-torchscript",
    /// A model file is cut short or damaged.
    ModelCorrupt = "model-corrupt",
    /// A model's format is newer than libtorch reads.
    ModelTooNew = "model-too-new",
    /// A model was saved in training mode.
    ModelInTrainingMode = "model-in-training-mode",
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let known = Self::ALL
            .iter()
            .find(|code| code.as_str() == word.replace('_', "-"));
        known
            .copied()
            .ok_or_else(|| "a diagnostic code, such as companion-missing".to_owned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    pub evidence: Vec<(&'static str, String)>,
    pub fix: String,
}

impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let (message, fix) = (message.into(), fix.into());
        Self {
            code,
            severity: Severity::Error,
            message,
            evidence: Vec::new(),
            fix,
        }
    }

    pub fn warning(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::error(code, message, fix).at_most(Severity::Warning)
    }

    pub fn with(mut self, label: &'static str, text: impl Display) -> Self {
        self.evidence.push((label, text.to_string()));
        self
    }

    /// Lowers the severity to `limit`, and never raises it.
    pub fn at_most(mut self, limit: Severity) -> Self {
        self.severity = self.severity.max(limit);
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn heading(&self) -> String {
        format!("{}[{}]", self.severity.as_str(), self.code)
    }

    /// Everything after the heading, for callers that colour the heading.
    pub fn body(&self) -> String {
        let mut text = format!(": {}", printable(&self.message));
        let evidence = self.evidence.iter().map(|(label, value)| (*label, value));
        for (mut label, value) in evidence.chain([("fix", &self.fix)]) {
            for line in value.lines() {
                let _ = write!(text, "\n  {label:<10} {}", printable(line));
                label = "";
            }
        }
        text
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.heading(), self.body())
    }
}

pub fn has_errors(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(Diagnostic::is_error)
}

/// Names come from untrusted files, and must not steer a terminal or Cargo.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Joins items with commas, and counts those past `limit`.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(limit)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_aligned_and_without_control_characters() {
        let found = Diagnostic::error(Code::LibraryNotFound, "a\x1b[2J\nb", "first\nsecond")
            .with("needed by", "app");
        let text = "error[library-not-found]: a\\u{1b}[2J\\nb\n  needed by  app\n  fix        first\n             second";
        assert_eq!(found.to_string(), text);
    }
}
