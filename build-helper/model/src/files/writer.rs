//! Writes the TorchScript archives that a trial loads.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use rawzip::ZipArchiveWriter;
use torch_link_guard_loader::binary::{Budget, MappedFile};

use crate::files::archive::{Archive, Entry};

/// A model with fewer bytes of weights than this is loaded as it is.
const MOST_WEIGHTS_LOADED: u64 = 64 << 20;
/// Tensors of up to this many bytes are kept, since a model's code may read them while it loads.
const SMALL_TENSOR: u64 = 4 << 10;

pub struct ArchiveWriter(ZipArchiveWriter<BufWriter<File>>);

impl ArchiveWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self(ZipArchiveWriter::new(BufWriter::new(File::create(
            path,
        )?))))
    }

    /// Adds a file. `name` does not include the top folder that libtorch expects.
    pub fn add(&mut self, name: &str, contents: &[u8]) -> io::Result<()> {
        let name = format!("model/{name}");
        let (mut entry, config) = self.0.new_file(&name).start().map_err(io::Error::other)?;
        let mut writer = config.wrap(&mut entry);
        writer.write_all(contents)?;
        let (_, descriptor) = writer.finish().map_err(io::Error::other)?;
        entry.finish(descriptor).map(drop).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.finish().map_err(io::Error::other)?.flush()
    }
}

/// Copies a large TorchScript archive with its large tensors left empty. libtorch compiles the same
/// code and builds the same modules from the copy, without the memory for the weights.
///
/// Returns false if the model is small or cannot be unpacked, in which case the original should be loaded.
pub fn write_without_weights(model: &Path, copy: &Path) -> io::Result<bool> {
    let file = MappedFile::open(model, &Budget::default())?;
    let Ok(archive) = Archive::open(file.all()) else {
        return Ok(false);
    };
    let is_weight = |entry: &&Entry| {
        entry.size > SMALL_TENSOR
            && ["data/", "constants/"]
                .iter()
                .any(|folder| entry.name.starts_with(folder))
    };
    let sizes = archive
        .with_prefix("")
        .filter(is_weight)
        .map(|entry| entry.size);
    if sizes.sum::<u64>() < MOST_WEIGHTS_LOADED {
        return Ok(false);
    }
    let mut writer = ArchiveWriter::create(copy)?;
    for entry in archive
        .with_prefix("")
        .filter(|entry| !entry.name.is_empty() && !entry.name.ends_with('/'))
    {
        match Some(entry)
            .filter(|kept| !is_weight(kept))
            .map(|kept| archive.contents(kept))
            .transpose()
        {
            Ok(contents) => writer.add(&entry.name, &contents.unwrap_or_default())?,
            Err(_) => return Ok(false),
        }
    }
    writer.finish().map(|()| true)
}
