//! Picks the reader by a file's first bytes, and by the names in its archive.

use std::io;
use std::path::Path;

use torch_link_guard_loader::binary::{Budget, MappedFile};
use torch_link_guard_loader::files;

use crate::content::{Content, Model, ModelError, OtherFormat};
use crate::files::archive::Archive;
use crate::files::{compiled, flatbuffer, torchscript};

/// How much of a model file to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Reads the directory and the code, which takes the same time for any size of model.
    Code,
    /// Also reads the weights, to verify their checksums.
    Whole,
}

pub fn read(path: &Path, depth: Depth) -> io::Result<Model> {
    let stamp = files::stamp(path);
    let file = MappedFile::open(path, &Budget::default())?;
    Ok(Model {
        path: path.to_owned(),
        stamp,
        content: content(path, &file, depth).unwrap_or_else(Content::Unreadable),
        is_named_to_build: true,
        is_screened: false,
    })
}

fn content(path: &Path, file: &MappedFile, depth: Depth) -> Result<Content, ModelError> {
    let bytes = file.all();
    Ok(Content::Other(match &bytes[..bytes.len().min(64)] {
        [] => return Err(ModelError::damaged("it is empty")),
        [_, _, _, _, b'P', b'T', b'M', b'F', ..] => {
            return flatbuffer::script(bytes).map(Content::TorchScript);
        }
        [b'P'] | [b'P', b'K', ..] => return archive_content(path, file, depth),
        text if text.starts_with(b"version https://git-lfs") => OtherFormat::LfsPointer,
        [0x80, 2..=5, ..] => OtherFormat::Pickle,
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => OtherFormat::Safetensors,
        text if text.trim_ascii_start().starts_with(b"<") => OtherFormat::WebPage,
        _ => OtherFormat::NotZip,
    }))
}

fn archive_content(path: &Path, file: &MappedFile, depth: Depth) -> Result<Content, ModelError> {
    let archive = Archive::open(file.all())?;
    if depth == Depth::Whole {
        archive.verify_checksums(&files::open(path).map_err(ModelError::damaged)?)?;
    }
    let has = |name: &str| archive.entry(name).is_some();
    let has_folder = |start: &str| archive.with_prefix(start).next().is_some();
    Ok(if has("constants.pkl") && has("data.pkl") {
        Content::TorchScript(torchscript::script(&archive)?)
    } else if let Some(package) = compiled::compiled(&archive, file)? {
        Content::Compiled(package)
    } else if has("archive_format")
        || has("serialized_exported_program.json")
        || has_folder("models/")
    {
        Content::Other(OtherFormat::Export)
    } else if has("model.json") && has("version") {
        Content::Other(OtherFormat::Legacy)
    } else if has("data.pkl") {
        Content::Other(OtherFormat::StateDict)
    } else {
        Content::Other(OtherFormat::Zip)
    })
}
