//! Builds the static libraries that keep the backend and the kept libraries in a program. Unlike link arguments, they
//! reach the dependents of a library crate.
//!
//! The anchor refers to a symbol of each kept library. It may also refer to the *backend archive*, which holds either
//! the late loader or the references that keep the backend linked. Every package gives that archive the same name, so
//! the linker takes only the first on its search path, which is the program's own if it has one.

use std::path::PathBuf;

use torch_link_guard_core::hook::messages::AnchorFailed;
use torch_link_guard_core::request::Mode;

use super::target_os::Library;
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::rustc;
use crate::error::Failure;
use crate::warnings::Messages;

/// The name of the backend archive, and of the empty function by which the linker takes its contents.
const BACKEND: &str = "torch_link_guard_backend";

/// A symbol whose use keeps its library linked.
pub struct Anchor {
    pub symbol: String,
    /// Whether that library is linked only for the GPU backend.
    pub is_for_backend: bool,
}

pub struct Archives {
    pub directives: Vec<Directive>,
    /// The backend archive, if this package has one.
    pub backend: Option<Library>,
}

/// Compiles the anchor and the backend archive. `late_loader` is the source of the late loader, if one is wanted.
///
/// A failure is only a warning. Link arguments keep a linked backend in the package's own files, and the check after
/// the link notices a missing late loader.
pub fn compile(
    build: &Build,
    anchors: &[Anchor],
    late_loader: Option<String>,
    mode: Mode,
    messages: &mut Messages,
) -> Result<Archives, Failure> {
    let symbols = |is_wanted: &dyn Fn(&Anchor) -> bool| {
        Vec::from_iter(
            anchors
                .iter()
                .filter(|anchor| is_wanted(anchor))
                .map(|anchor| anchor.symbol.clone()),
        )
    };
    // A library's references to the backend go where a program's late loader can replace them.
    let of_backend = symbols(&|anchor| anchor.is_for_backend && mode == Mode::Dependents);
    let references = (!of_backend.is_empty()).then(|| build.system().anchor_source(&of_backend));
    let mut backend = None;
    if let Some(source) = late_loader.or(references) {
        let source = format!("{source}\n#[unsafe(no_mangle)] pub extern \"C\" fn {BACKEND}() {{}}");
        backend = archive(
            build,
            "torch-link-guard-backend",
            BACKEND,
            "-bundle",
            &source,
            messages,
        )?;
    }

    let mut wanted = symbols(&|anchor| backend.is_none() || !anchor.is_for_backend);
    wanted.extend(backend.is_some().then(|| BACKEND.to_owned()));
    let mut anchor = None;
    if !wanted.is_empty() {
        // Two crates in one program may each have an anchor.
        let version = build
            .environment
            .get_untracked("CARGO_PKG_VERSION")
            .unwrap_or_default();
        let name = format!("torch_link_guard_{}_{}", build.package, version.display())
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let source = build.system().anchor_source(&wanted);
        anchor = archive(
            build,
            "torch-link-guard-anchor",
            &name,
            "+whole-archive",
            &source,
            messages,
        )?;
    }
    Ok(Archives {
        directives: anchor
            .iter()
            .chain(&backend)
            .flat_map(|(_, directives)| directives.clone())
            .collect(),
        backend: backend.map(|(file, _)| Library {
            file,
            has_soname: true,
            anchor: Some(BACKEND.to_owned()),
            is_kept: true,
            is_for_backend: true,
        }),
    })
}

/// Compiles a static library. Returns its path and the directives that link it, or `None` after a warning.
fn archive(
    build: &Build,
    folder: &str,
    name: &str,
    modifiers: &str,
    source: &str,
    messages: &mut Messages,
) -> Result<Option<(PathBuf, Vec<Directive>)>, Failure> {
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
    Ok(Some((file, directives)))
}
