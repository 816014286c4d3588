//! What the library and the hook have in common. Each compiles this module, and uses its own half.

pub mod clang;
mod plan;

pub use plan::{Plan, Relay, Route};
use torch_link_guard_core::diagnostic::Diagnostic;

/// Below the caller's `OUT_DIR`. It holds the hook, its plan and the probe.
pub const HOOK_FOLDER: &str = "torch-link-guard-hook";
pub const PLAN_FILE: &str = "torch-link-guard.plan";
/// The hook writes this when it sees the probe being linked.
pub const PROOF_FILE: &str = "hook-ran";

/// Set off by rules, since Cargo and rustc print it among much else.
pub fn framed(diagnostics: &[Diagnostic]) -> String {
    let body: Vec<String> = diagnostics.iter().map(Diagnostic::to_string).collect();
    format!(
        "\n{:=^78}\n{}\n{:=^78}",
        " torch-link-guard ",
        body.join("\n\n"),
        ""
    )
}
