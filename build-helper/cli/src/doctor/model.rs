//! Tells a TorchScript file from the other things that libtorch calls "corrupted".

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use torch_link_guard_core::binary::position;
use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::files;
use torch_link_guard_core::install::Libtorch;
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

const EXPORT: &str =
    "save it with torch.jit.script(model.eval()).save(path), or with torch.jit.trace";
/// Real models store their tensors uncompressed, so only source code ever grows when unpacked.
const MOST_GROWTH: u64 = 1 << 30;
const LONGEST_PICKLE: u64 = 64 << 20;

pub struct Model {
    pub path: PathBuf,
    content: Content,
}

enum Content {
    TorchScript {
        format: Option<u64>,
        is_training: bool,
    },
    Other {
        what: &'static str,
        fix: &'static str,
    },
    Damaged(String),
}

impl Model {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut file = files::open(path)?;
        let (length, mut start) = (file.metadata()?.len(), Vec::new());
        file.by_ref().take(64).read_to_end(&mut start)?;
        let other = |what: &'static str, fix: &'static str| Content::Other { what, fix };
        let content = match start.as_slice() {
            [] => Content::Damaged("it is empty".to_owned()),
            [b'P'] | [b'P', b'K', ..] => {
                read_archive(file, length).unwrap_or_else(Content::Damaged)
            }
            text if text.starts_with(b"version https://git-lfs") => {
                other("a Git LFS pointer", "git lfs install && git lfs pull")
            }
            [0x80, 2..=5, ..] => other(
                "a Python pickle, as old versions of torch.save write",
                EXPORT,
            ),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => other(
                "a safetensors file, which holds weights but no code",
                "load it with tch's VarStore::load",
            ),
            text if text.trim_ascii_start().starts_with(b"<") => other(
                "a web page",
                "download the file itself, not the page about it",
            ),
            _ => other("not a zip archive, as every TorchScript file is", EXPORT),
        };
        Ok(Self {
            path: path.to_owned(),
            content,
        })
    }

    pub fn summary(&self) -> String {
        match &self.content {
            Content::TorchScript {
                format: Some(format),
                ..
            } => format!("TorchScript, format {format}"),
            Content::TorchScript { .. } => "TorchScript".to_owned(),
            Content::Other { what, .. } => (*what).to_owned(),
            Content::Damaged(_) => "damaged".to_owned(),
        }
    }

    pub fn judge(&self, libtorch: Option<&Libtorch>) -> Option<Diagnostic> {
        let name = self.path.display();
        match (&self.content, libtorch.and_then(Libtorch::newest_model_format)) {
            (Content::Other { what, fix }, _) => {
                Some(Diagnostic::error(Code::ModelNotTorchscript, format!("{name} is {what}"), *fix))
            }
            (Content::Damaged(how), _) => Some(Diagnostic::error(
                Code::ModelCorrupt,
                format!("{name} is damaged: {how}"),
                "download, copy or export it again",
            )),
            (Content::TorchScript { format: Some(format), .. }, Some(newest)) if *format > newest => {
                let message = format!("{name} has format {format}, and this libtorch reads up to {newest}");
                Some(Diagnostic::error(
                    Code::ModelTooNew,
                    message,
                    "use a newer libtorch, or export the model with this version of PyTorch",
                ))
            }
            (Content::TorchScript { is_training, .. }, _) => is_training.then(|| {
                let message =
                    format!("{name} was saved in training mode, so dropout and batch norm will change its results");
                Diagnostic::warning(
                    Code::ModelInTrainingMode,
                    message,
                    "call model.eval() before exporting it, or set_eval() after loading it",
                )
            }),
        }
    }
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
        Content::Other {
            what: "a torch.export (.pt2) archive",
            fix: EXPORT,
        }
    } else if has("data.pkl") {
        Content::Other {
            what: "a state_dict or another torch.save file, which holds no code",
            fix: EXPORT,
        }
    } else {
        Content::Other {
            what: "a zip archive without a TorchScript model",
            fix: "unpack it, if the model is inside",
        }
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
