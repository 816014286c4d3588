//! Generates the expression behind `include!(env!("TORCH_LINK_GUARD_STARTUP"))`.
//!
//! The `.rs` files beside this one are the text of that expression. They are compiled as part of the
//! user's crate, so they must work in every edition.

use std::path::Path;

use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::install::LoadList;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_loader::binary::{Binary, Section};
use torch_link_guard_loader::paths;
use torch_link_guard_loader::platform::{Cpu, Os};

use crate::cargo::build::write_file;
use crate::cargo::directive::{Directive, text};
use crate::error::Failure;
use crate::link::target_os;

const SAMPLE_SIZE: u64 = 1024;

/// Writes the check to `out_dir`, and returns the directive that names the file. Without an install, as on docs.rs,
/// the check compiles but compares nothing.
pub fn generate(
    out_dir: &Path,
    install: Option<&Install>,
    wanted: BackendChoice,
) -> Result<Directive, Failure> {
    let os = install.map_or(Os::Linux, |install| install.target.platform.os);
    let loaded_files = target_os::system(os).loaded_files_source();
    let facts = match install.filter(|install| !install.libtorch.is_static) {
        Some(install) => format!("Some({})", built_against(install, wanted)),
        None => "None".to_owned(),
    };
    let check = include_str!("check.rs");
    // The module shields this code from the user's names and lints. The call to `identity` keeps clippy from seeing a
    // block in the user's `match`.
    let source = format!(
        "::std::convert::identity({{\n#[allow(dead_code, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]\n\
         mod torch_link_guard {{\n{check}\n{loaded_files}\nconst BUILT_AGAINST: Option<BuiltAgainst> = {facts};\n}}\n\
         torch_link_guard::check()\n}})\n"
    );
    let file = out_dir.join("torch_link_guard_startup.rs");
    write_file(&file, source.as_bytes())?;
    Ok(Directive::Env(
        "TORCH_LINK_GUARD_STARTUP".to_owned(),
        text(&file)?.to_owned(),
    ))
}

/// Returns the Rust source of a `BuiltAgainst` value.
fn built_against(install: &Install, wanted: BackendChoice) -> String {
    let libtorch = &install.libtorch;
    // The name stops at the first dot, since a symlink and its target have different version suffixes.
    let name = |path: &Path| {
        paths::name_of(path)
            .to_string_lossy()
            .split('.')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase()
    };
    let core = libtorch
        .libraries
        .core_libraries()
        .next()
        .unwrap_or(Path::new(""));
    let cause_variable = install.layout.load_list.as_ref().map(|_| LoadList::CAUSE);
    let backend = libtorch
        .backend
        .filter(|&backend| wanted.accepts(backend) && cause_variable.is_none());
    let backend: Vec<String> = backend
        .iter()
        .flat_map(|&backend| libtorch.libraries.backend_libraries(backend))
        .map(name)
        .collect();
    let (offset, sample) = sample(core, install.target.platform.cpu).unwrap_or_default();
    let version = libtorch.version.as_ref().map(|version| version.as_str());
    format!(
        "BuiltAgainst {{ core: {:?}, backend: &{backend:?}, cause_variable: {cause_variable:?}, version: {version:?}, offset: {offset}, sample: &{sample:?} }}",
        name(core)
    )
}

/// Returns an offset and the bytes there, from the middle of the library's code. Stripping, signing and a new rpath
/// all leave those bytes in place.
fn sample(library: &Path, cpu: Cpu) -> Option<(u64, Vec<u8>)> {
    let binary = Binary::open_for(library, cpu).ok()?;
    let code = binary.section(Section::Code)?;
    let size = SAMPLE_SIZE.min(code.end - code.start);
    let offset = code.start + (code.end - code.start - size) / 2;
    Some((offset, binary.file().bytes(offset, size).ok()?.to_vec()))
}
