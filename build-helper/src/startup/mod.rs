//! Generates the expression behind `include!(env!("TORCH_LINK_GUARD_STARTUP"))`.
//!
//! The `.rs` files beside this one are its text. They are compiled as part of the user's crate,
//! in whichever edition that has.

use std::path::Path;

use torch_link_guard_core::analysis::Survey;
use torch_link_guard_core::binary::{Binary, Section};
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::settings::Settings;

use crate::Error;
use crate::cargo::{Directive, text, write_file};

const SAMPLE_SIZE: u64 = 1024;

/// Without a survey, as on docs.rs, the check compiles and has nothing to compare.
pub fn generate(out_dir: &Path, found: Option<(&Survey, &Settings)>) -> Result<Directive, Error> {
    let modules = match found.map_or(Os::Linux, |(survey, _)| survey.layout.target.os) {
        Os::Linux => include_str!("linux.rs"),
        Os::Windows => include_str!("windows.rs"),
        Os::Macos => include_str!("macos.rs"),
    };
    let shared = found.filter(|(survey, _)| !survey.libtorch.is_static);
    let facts = shared.map_or_else(
        || "None".to_owned(),
        |(survey, settings)| format!("Some({})", facts(survey, settings)),
    );
    let check = include_str!("check.rs");
    // The module keeps the user's own names and lints away from this code, and the call keeps
    // clippy from seeing a block in their `match`.
    let source = format!(
        "::std::convert::identity({{\n#[allow(dead_code, unreachable_pub, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]\n\
         mod torch_link_guard {{\n{check}\n{modules}\nconst BUILT_AGAINST: Option<BuiltAgainst> = {facts};\n}}\n\
         torch_link_guard::check()\n}})\n"
    );
    let file = out_dir.join("torch_link_guard_startup.rs");
    write_file(&file, source.as_bytes())?;
    Ok(Directive::Env(
        "TORCH_LINK_GUARD_STARTUP".to_owned(),
        text(&file)?.to_owned(),
    ))
}

fn facts(survey: &Survey, settings: &Settings) -> String {
    let libtorch = &survey.libtorch;
    // Up to the version suffix, which differs between a link and the file behind it.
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
    let backend = libtorch
        .backend
        .filter(|&backend| settings.backend.accepts(backend));
    let backend: Vec<String> = backend
        .iter()
        .flat_map(|&backend| libtorch.libraries.backend_libraries(backend))
        .map(name)
        .collect();
    let (offset, sample) = sample(core).unwrap_or_default();
    let version = libtorch.version.as_ref().map(|version| version.as_str());
    format!(
        "BuiltAgainst {{ core: {:?}, backend: &{backend:?}, version: {version:?}, offset: {offset}, sample: &{sample:?} }}",
        name(core)
    )
}

/// Bytes from the middle of the code, which stripping, signing and a new rpath all leave in place.
fn sample(library: &Path) -> Option<(u64, Vec<u8>)> {
    let binary = Binary::open(library).ok()?;
    let code = binary.section(Section::Code)?;
    let size = SAMPLE_SIZE.min(code.end - code.start);
    let offset = code.start + (code.end - code.start - size) / 2;
    Some((offset, binary.file().bytes(offset, size).ok()?.to_vec()))
}
