//! A static library that refers to each kept library. Unlike link arguments, it reaches the
//! dependents of a library crate.

use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::platform::Os;

use crate::cargo::{Build, Directive, text};
use crate::{Error, rustc};

/// The inner error is a warning: the link arguments alone keep the package's own files right.
pub fn compile(
    build: &Build,
    symbols: &[String],
) -> Result<Result<Vec<Directive>, Diagnostic>, Error> {
    // Two crates in one program may each have an anchor.
    let version = build
        .environment
        .peek("CARGO_PKG_VERSION")
        .unwrap_or_default()
        .to_string_lossy();
    let name = format!("torch_link_guard_{}_{version}", build.package)
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let (source, file) = if build.target.platform.os == Os::Windows {
        let options: String = symbols
            .iter()
            .map(|symbol| format!(" /INCLUDE:{symbol}"))
            .collect();
        // A static would not do: the linker drops this section, and then misses the static's symbol.
        let assembly = format!(".section .drectve,\"yn\"\n.ascii {options:?}\n.text");
        (
            format!("core::arch::global_asm!({assembly:?}, options(raw));"),
            format!("{name}.lib"),
        )
    } else {
        let pointers: String = (0..symbols.len())
            .map(|index| format!("symbol_{index},"))
            .collect();
        let item = format!(
            "static ANCHORS: [unsafe extern \"C\" fn(); {}] = [{pointers}];",
            symbols.len()
        );
        (
            format!("{}#[used] {item}", rustc::declarations(symbols)),
            format!("lib{name}.a"),
        )
    };
    // An rlib is an archive in the target's own format, and making one needs no C toolchain.
    let folder = build.out_dir.join("torch-link-guard-anchor");
    let mut command = rustc::command(
        build,
        &format!("#![no_std]\n{source}\n"),
        &folder.join(file),
    )?;
    let (_, result) = rustc::finish(command.args([
        "--crate-type=rlib",
        "-Cembed-bitcode=no",
        "--crate-name",
        &name,
    ]));
    let directives = vec![
        Directive::LinkSearch(text(&folder)?.to_owned()),
        Directive::LinkLib(format!("static:+whole-archive={name}")),
    ];
    Ok(result.map(|()| directives).map_err(|complaint| {
        let message = "the anchor could not be compiled, so packages that depend on this one may lose the backend";
        Diagnostic::warning(
            Code::VerificationUnavailable,
            message,
            "call torch_link_guard::link() in those packages too",
        )
        .with("rustc", complaint)
    }))
}
