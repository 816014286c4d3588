//! Runs the build's own compiler, for the anchor and for probe links.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::build::{Build, write_file};
use super::directive::Directive;
use crate::error::Failure;
use crate::link::target_os::declarations;

/// The outcome of linking an almost empty program in the way that the package will be linked.
pub struct Probe {
    /// The linked file, or what went wrong.
    pub output: Result<PathBuf, String>,
    /// The linker command, as `--print link-args` shows it.
    pub command: String,
}

/// Writes `source` to a file, and returns a rustc command that compiles it to `output`.
pub fn command(build: &Build, source: &str, output: &Path) -> Result<Command, Failure> {
    let file = output.with_extension("rs");
    write_file(&file, source.as_bytes())?;
    let _ = std::fs::remove_file(output);
    let mut rustc = Command::new(
        build
            .environment
            .get_untracked("RUSTC")
            .unwrap_or("rustc".as_ref()),
    );
    rustc
        .args([
            "--edition=2024",
            "--cap-lints=allow",
            "--target",
            &build.triple,
        ])
        .arg(file)
        .arg("-o")
        .arg(output);
    rustc.stdin(Stdio::null());
    Ok(rustc)
}

/// Runs rustc. Returns its standard output and, if it failed, the first useful lines of its standard error.
pub fn run(rustc: &mut Command) -> (String, Result<(), String>) {
    match rustc.output() {
        Err(error) => (String::new(), Err(error.to_string())),
        Ok(output) => {
            let errors = String::from_utf8_lossy(&output.stderr);
            // The longest lines only repeat the linker command.
            let useful = errors
                .lines()
                .map(str::trim)
                .filter(|line| (4..300).contains(&line.len()) && !line.contains("aborting"));
            let stderr = useful.take(5).collect::<Vec<_>>().join("\n");
            (
                String::from_utf8_lossy(&output.stdout).into_owned(),
                if output.status.success() {
                    Ok(())
                } else {
                    Err(stderr)
                },
            )
        }
    }
}

/// Links a program that refers to `symbols`, with the user's linker and flags.
pub fn probe(
    build: &Build,
    symbols: &[String],
    directives: &[Directive],
) -> Result<Probe, Failure> {
    let uses: String = (0..symbols.len())
        .map(|index| format!("std::hint::black_box(symbol_{index} as unsafe extern \"C\" fn());"))
        .collect();
    let output = build.hook_folder().join(build.system().probe_name());
    let mut rustc = command(
        build,
        &format!("{}fn main() {{ {uses} }}", declarations(symbols)),
        &output,
    )?;
    rustc.args(["--print=link-args", "-Cstrip=debuginfo"]);
    if let Some(linker) = build.environment.get_untracked("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    let flags = build
        .environment
        .get_untracked("CARGO_ENCODED_RUSTFLAGS")
        .unwrap_or_default()
        .to_string_lossy();
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    for directive in directives {
        match directive {
            Directive::LinkSearch(folder) => rustc.arg(format!("-Lnative={folder}")),
            Directive::LinkLib(library) => rustc.arg(format!("-l{library}")),
            Directive::LinkArg(argument) => rustc.arg(format!("-Clink-arg={argument}")),
            Directive::Env(name, value) => rustc.env(name, value),
            _ => continue,
        };
    }
    let (command, result) = run(rustc.current_dir(build.compiler_dir()));
    Ok(Probe {
        output: result.map(|()| output),
        command,
    })
}
