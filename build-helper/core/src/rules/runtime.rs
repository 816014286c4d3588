//! Microsoft's debug and release runtimes lay out C++ types differently.

use crate::catalog::{self, MsvcRuntime};
use crate::diagnostic::{Code, Diagnostic};
use crate::loader::{Image, Object};

pub(super) fn judge(image: &Image) -> Option<Diagnostic> {
    let runtime = |object: &Object| {
        object
            .links
            .iter()
            .find_map(|link| catalog::msvc_runtime(&catalog::stem(&link.name)))
    };
    let (program, core) = (&image.objects[0], super::loaded_libtorch(image)?);
    let own = runtime(program)?;
    let of_libtorch = runtime(core).filter(|&other| other != own)?;
    let word = |runtime: MsvcRuntime| {
        if runtime == MsvcRuntime::Debug {
            "debug"
        } else {
            "release"
        }
    };
    let message = format!(
        "{} uses the {} C runtime, and libtorch the {} one",
        program.file_name(),
        word(own),
        word(of_libtorch)
    );
    let fix = format!(
        "use the {} build of libtorch; Rust links the release runtime in every profile",
        word(own)
    );
    Some(Diagnostic::error(Code::AbiMismatch, message, fix).with("libtorch", core.path.display()))
}
