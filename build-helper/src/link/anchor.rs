//! Builds the static libraries that keep the backend and the kept libraries in a program. Unlike link arguments, they
//! reach the dependents of a library crate.
//!
//! The anchor refers to a symbol of each kept library. It may also refer to the *backend archive*, which holds either
//! the late loader or the references that keep the backend linked. Every package gives that archive the same name, so
//! the linker takes only the first on its search path, which is the program's own if it has one.

use std::path::PathBuf;

use torch_link_guard_core::hook::messages::AnchorFailed;

use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::rustc;
use crate::error::Failure;
use crate::warnings::Messages;

/// The name of the backend archive, and of the one function that it exports.
pub const BACKEND: &str = "torch_link_guard_backend";

/// A static library, and the directives that link it.
pub struct Archive {
    pub file: PathBuf,
    pub directives: Vec<Directive>,
}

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
    let source = build.system().anchor_source(symbols);
    let anchor = archive(
        build,
        "torch-link-guard-anchor",
        &name,
        "+whole-archive",
        &source,
        messages,
    )?;
    Ok(anchor.map(|anchor| anchor.directives).unwrap_or_default())
}

/// Returns the source of a backend archive that keeps the libraries with these symbols linked.
pub fn backend_source(build: &Build, symbols: &[String]) -> String {
    let references = build.system().anchor_source(symbols);
    format!("{references}\n#[unsafe(no_mangle)] pub extern \"C\" fn {BACKEND}() {{}}")
}

/// Compiles the backend archive. Returns `None`, with a warning, if that fails.
pub fn compile_backend(
    build: &Build,
    source: &str,
    messages: &mut Messages,
) -> Result<Option<Archive>, Failure> {
    archive(
        build,
        "torch-link-guard-backend",
        BACKEND,
        "-bundle",
        source,
        messages,
    )
}

fn archive(
    build: &Build,
    folder: &str,
    name: &str,
    modifiers: &str,
    source: &str,
    messages: &mut Messages,
) -> Result<Option<Archive>, Failure> {
    let (conventions, folder) = (
        build.target.platform.os.conventions(),
        build.out_dir.join(folder),
    );
    let file = folder.join(format!(
        "{}{name}{}",
        conventions.library_prefix, conventions.archive_suffix
    ));
    // An rlib is an archive in the target's own format, and making one needs no C toolchain. Optimised, it is one
    // object that needs nothing from Rust's own libraries, whose symbols are gone after LTO.
    let mut command = rustc::command(build, &format!("#![no_std]\n{source}\n"), &file)?;
    command.args([
        "--crate-type=rlib",
        "-Cembed-bitcode=no",
        "-Copt-level=2",
        "-Ccodegen-units=1",
        "-Cpanic=abort",
    ]);
    if let (_, Err(stderr)) = rustc::run(command.args(["--crate-name", name])) {
        return messages.report([AnchorFailed { stderr }]).map(|()| None);
    }
    let directives = vec![
        Directive::LinkSearch(text(&folder)?.to_owned()),
        Directive::LinkLib(format!("static:{modifiers}={name}")),
    ];
    Ok(Some(Archive { file, directives }))
}
