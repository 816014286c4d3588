//! Compiles this crate once more, as the shared library that takes the place of a program's `main`.
//! The crate embeds that library, so an installed command needs no compiler.

use std::path::PathBuf;
use std::process::Command;

#[expect(clippy::disallowed_methods, reason = "Cargo sets these variables")]
fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn main() -> std::io::Result<()> {
    println!("cargo:rerun-if-changed=src");
    println!("cargo:rustc-check-cfg=cfg(preload)");
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["src/lib.rs", "--edition=2024", "--crate-type=cdylib"])
        .args(["--cfg=preload", "--cap-lints=allow", "-Cstrip=symbols"])
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(&library);
    let linker = variable("RUSTC_LINKER");
    rustc.args((!linker.is_empty()).then(|| format!("-Clinker={linker}")));
    let uses_glibc = variable("TARGET").contains("-linux-gnu");
    // `cargo check` for another target has no linker. Without the library, a trial of the user's
    // program is reported as skipped.
    if !uses_glibc || !rustc.output()?.status.success() {
        std::fs::write(&library, "")?;
    }
    Ok(())
}
