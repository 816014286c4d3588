//! Tells a TorchScript file from the other things that libtorch calls "corrupted".

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use torch_link_guard_core::binary::position;
use torch_link_guard_core::files;
use torch_link_guard_core::model::{Content, Model, OtherFormat};
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

/// Real models store their tensors uncompressed, so only source code ever grows when unpacked.
const MOST_GROWTH: u64 = 1 << 30;
const LONGEST_PICKLE: u64 = 64 << 20;

pub fn read(path: &Path) -> io::Result<Model> {
    let mut file = files::open(path)?;
    let (length, mut start) = (file.metadata()?.len(), Vec::new());
    file.by_ref().take(64).read_to_end(&mut start)?;
    let content = match start.as_slice() {
        [] => Content::Damaged("it is empty".to_owned()),
        [b'P'] | [b'P', b'K', ..] => read_archive(file, length).unwrap_or_else(Content::Damaged),
        text if text.starts_with(b"version https://git-lfs") => {
            Content::Other(OtherFormat::LfsPointer)
        }
        [0x80, 2..=5, ..] => Content::Other(OtherFormat::Pickle),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Content::Other(OtherFormat::Safetensors),
        text if text.trim_ascii_start().starts_with(b"<") => Content::Other(OtherFormat::WebPage),
        _ => Content::Other(OtherFormat::NotZip),
    };
    Ok(Model {
        path: path.to_owned(),
        content,
    })
}

fn read_archive(file: File, length: u64) -> Result<Content, String> {
    // Left to guess where the archive starts, the reader is misled by a zip nested in it.
    let from_start = Config {
        archive_offset: ArchiveOffset::Known(0),
    };
    let mut archive = ZipArchive::with_config(from_start, BufReader::with_capacity(1 << 16, file))
        .map_err(|error| {
            format!("it is cut short, or its zip directory is unreadable ({error})")
        })?;
    let (mut names, mut version, mut pickle) = (Vec::new(), Vec::new(), Vec::new());
    let mut allowance = length.saturating_add(MOST_GROWTH);
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| error.to_string())?;
        let full_name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Everything lies in one top folder, named after the file as it was first saved.
        let name = full_name
            .split_once('/')
            .map_or("", |(_, name)| name)
            .to_owned();
        // PyTorch can be told to write no checksums.
        let has_checksum = entry.crc32() != 0;
        let mut entry = entry.take(allowance);
        let read = match name.as_str() {
            "version" | ".data/version" => entry.by_ref().take(32).read_to_end(&mut version),
            "data.pkl" if pickle.is_empty() => {
                entry.by_ref().take(LONGEST_PICKLE).read_to_end(&mut pickle)
            }
            _ => Ok(0),
        };
        if let Err(error) = read.and_then(|_| io::copy(&mut entry, &mut io::sink()))
            && has_checksum
        {
            return Err(format!("{full_name}: {}", error.to_string().to_lowercase()));
        }
        allowance = Some(entry.limit())
            .filter(|&left| left > 0)
            .ok_or("it unpacks to far more than a model would")?;
        names.push(name);
    }
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    Ok(if has("constants.pkl") && has("data.pkl") {
        let format = String::from_utf8_lossy(&version)
            .split_whitespace()
            .next()
            .and_then(|number| number.parse().ok());
        Content::TorchScript {
            format,
            is_training: is_training(&pickle),
        }
    } else if has("archive_format")
        || has("serialized_exported_program.json")
        || names.iter().any(|name| name.starts_with("models/"))
    {
        Content::Other(OtherFormat::Export)
    } else if has("data.pkl") {
        Content::Other(OtherFormat::StateDict)
    } else {
        Content::Other(OtherFormat::Zip)
    })
}

/// The first `training` attribute in the pickle is the top module's.
fn is_training(pickle: &[u8]) -> bool {
    const KEY: &[u8] = b"X\x08\0\0\0training";
    const TRUE: u8 = 0x88;
    let after_key = position(pickle, KEY).map_or(&[][..], |at| &pickle[at + KEY.len()..]);
    // The key may be memoised first, with a short or a long index.
    matches!(
        after_key,
        [TRUE, ..] | [b'q', _, TRUE, ..] | [b'r', _, _, _, _, TRUE, ..]
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_training_flag_decides_with_or_without_a_memo() {
        let is_training =
            |rest: &[u8]| super::is_training(&[b"..X\x08\0\0\0training", rest].concat());
        assert!(is_training(b"\x88") && is_training(b"q\x01\x88") && is_training(b"r\0\0\0\0\x88"));
        assert!(!is_training(b"q\x88\x89X\x08\0\0\0training\x88") && !is_training(b""));
    }
}
