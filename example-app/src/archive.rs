//! Tells what a model file is by its contents. PyTorch writes every kind as a zip archive.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use zip::ZipArchive;

/// Whether the file is an AOTInductor package. `torch.export.save` also writes `.pt2`, without code.
pub fn is_package(path: &Path) -> bool {
    let is_compiled = |name: &String| name.contains("data/aotinductor/");
    path.is_file() && entries(path).is_some_and(|names| names.iter().any(is_compiled))
}

/// Why the file is not TorchScript. libtorch calls all of these "corrupted".
pub fn mistake(path: &Path) -> Option<&'static str> {
    let mut start = Vec::new();
    let file = File::open(path).ok()?;
    file.take(64).read_to_end(&mut start).ok()?;
    if start.starts_with(b"version https://git-lfs") {
        return Some("is a Git LFS pointer: run `git lfs pull`");
    }
    if !start.starts_with(b"PK") {
        return Some("is not a TorchScript file or an AOTInductor package");
    }
    let Some(names) = entries(path) else {
        return Some("is cut short or damaged: download or copy it again");
    };
    let holds = |end: &str| names.iter().any(|name| name.ends_with(end));
    Some(match () {
        () if holds("/constants.pkl") => return None,
        () if holds("/archive_format") || holds("serialized_exported_program.json") => {
            "is a torch.export archive, which only Python runs: compile it with \
             torch._inductor.aoti_compile_and_package(torch.export.load(FILE), package_path=\"compiled.pt2\")"
        }
        () if holds("/data.pkl") => {
            "is a state_dict, not TorchScript: save torch.jit._script.script(model)"
        }
        () => "is a zip archive that holds no model",
    })
}

fn entries(path: &Path) -> Option<Vec<String>> {
    let archive = ZipArchive::new(File::open(path).ok()?).ok()?;
    let names = archive.file_names_raw().map(String::from_utf8_lossy);
    Some(names.map(String::from).collect())
}
