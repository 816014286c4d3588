//! Builds the anchor: a static library that refers to a symbol of each kept library. Unlike link arguments, it
//! reaches the dependents of a library crate.

use torch_link_guard_core::hook::messages::AnchorFailed;

use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::rustc;
use crate::error::Failure;
use crate::warnings::Messages;

/// Compiles the anchor, and returns the directives that link it. A failure is only a warning, since the link
/// arguments are enough for the package's own files.
pub fn compile(
    build: &Build,
    symbols: &[String],
    messages: &mut Messages,
) -> Result<Vec<Directive>, Failure> {
    if symbols.is_empty() {
        return Ok(Vec::new());
    }
    // Two crates in one program may each have an anchor.
    let version = build
        .environment
        .get_untracked("CARGO_PKG_VERSION")
        .unwrap_or_default();
    let name = format!("torch_link_guard_{}_{}", build.package, version.display())
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let conventions = build.target.platform.os.conventions();
    let file = format!(
        "{}{name}{}",
        conventions.library_prefix, conventions.archive_suffix
    );
    let source = format!("#![no_std]\n{}\n", build.system().anchor_source(symbols));
    // An rlib is an archive in the target's own format, and making one needs no C toolchain.
    let folder = build.out_dir.join("torch-link-guard-anchor");
    let mut command = rustc::command(build, &source, &folder.join(file))?;
    command.args([
        "--crate-type=rlib",
        "-Cembed-bitcode=no",
        "--crate-name",
        &name,
    ]);
    if let (_, Err(stderr)) = rustc::run(&mut command) {
        return messages
            .report([AnchorFailed { stderr }])
            .map(|()| Vec::new());
    }
    Ok(vec![
        Directive::LinkSearch(text(&folder)?.to_owned()),
        Directive::LinkLib(format!("static:+whole-archive={name}")),
    ])
}
