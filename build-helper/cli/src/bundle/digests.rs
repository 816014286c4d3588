//! Computes and caches the digests of files.
//!
//! The digests of a bundle and its sources are kept in the user's cache, so that the next run reads only the files that
//! changed, and the bundle itself contains no timestamps or source paths.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::{files, paths};
use torch_link_guard_model::{Content as ModelContent, Depth, Model};
use twox_hash::XxHash3_128;

use super::manifest;
use super::patch::{Content, Patch};
use super::stamp::{self, Fingerprint, Stamp};
use crate::{access, interrupt, user_cache};

const CHUNK: u64 = 256 << 10;

/// The contents of the cache file for one bundle.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    folder: PathBuf,
    /// The digests, keyed by a file's stamp followed by the digest of its patch, if it has one.
    digests: BTreeMap<String, String>,
    /// The stamps of the models whose weights matched their checksums.
    #[serde(default)]
    sound_models: Vec<String>,
}

/// A digest that this run has computed or looked up.
#[derive(Clone)]
struct KnownDigest {
    digest: String,
    /// The digest's key in the cache file. It is None if the file changed too recently to be cached.
    key: Option<String>,
}

pub struct Digests {
    file: Option<PathBuf>,
    record: Record,
    known: Mutex<HashMap<(PathBuf, Fingerprint, String), KnownDigest>>,
    /// The stamp that each model had before this run read it.
    models: HashMap<PathBuf, String>,
}

fn format_digest(digest: u128) -> String {
    format!("xxh128:{digest:032x}")
}

impl Digests {
    /// Loads the cached digests for a bundle. If the cache file is missing or damaged, the files will be read again.
    pub fn load(bundle: &Path, environment: &Environment) -> Self {
        let name = XxHash3_128::oneshot(bundle.as_os_str().as_encoded_bytes());
        let cache = user_cache::folder(environment).ok();
        let file = cache.map(|cache| cache.join(format!("bundles/{name:032x}.json")));
        Self {
            record: Record {
                folder: bundle.to_owned(),
                ..file.as_deref().and_then(read_record).unwrap_or_default()
            },
            file,
            known: Mutex::default(),
            models: HashMap::new(),
        }
    }

    /// Returns how much of a model must be read. Its weights are skipped if the last run verified them and the file is
    /// unchanged.
    pub fn depth_for(&mut self, model: &Path) -> Depth {
        let stamp = model
            .metadata()
            .ok()
            .and_then(|metadata| Stamp::of(&metadata).cache_key());
        let is_verified = stamp
            .as_ref()
            .is_some_and(|stamp| self.record.sound_models.contains(stamp));
        self.models
            .extend(stamp.map(|stamp| (model.to_owned(), stamp)));
        if is_verified {
            Depth::Code
        } else {
            Depth::Whole
        }
    }

    /// Returns the file in which all bundles remember the trials that they have passed.
    pub fn trial_memory(&self) -> Option<PathBuf> {
        let file = self.file.as_ref()?.with_file_name("trials");
        access::create_folders(paths::folder_of(&file), &mut Vec::new()).ok()?;
        File::options().create(true).append(true).open(&file).ok()?;
        access::inherit_owner(&file);
        Some(file)
    }

    /// Returns the digest of a file or link in the output folder. Returns None for a file that this user may not read,
    /// that is being written, or that is not a regular file.
    pub fn of_existing(&self, path: &Path, metadata: &Metadata) -> anyhow::Result<Option<String>> {
        if metadata.is_symlink() {
            return Ok(Some(manifest::link_digest(&path.read_link()?)));
        }
        let is_unchanged = || {
            path.metadata()
                .is_ok_and(|now| Fingerprint::of(&now) == Fingerprint::of(metadata))
        };
        let is_permission_denied = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied;
        match self.of(path, &Patch::default()) {
            _ if !metadata.is_file() || !is_unchanged() => Ok(None),
            Err(error) if error.downcast_ref().is_some_and(is_permission_denied) => Ok(None),
            digest => digest.map(Some),
        }
    }

    /// Returns the digest that the file would have with the patch applied.
    pub fn of(&self, path: &Path, patch: &Patch) -> anyhow::Result<String> {
        let cannot_read = || format!("cannot read {}", path.display());
        let stamp = Stamp::of(&path.metadata().with_context(cannot_read)?);
        let variant = patch_digest(patch);
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let name = (path.to_owned(), stamp.fingerprint, variant.clone());
        if let Some(known) = known().get(&name) {
            return Ok(known.digest.clone());
        }
        let key = stamp.cache_key().map(|stamp| stamp + &variant);
        let digest = match key.as_ref().and_then(|key| self.record.digests.get(key)) {
            Some(digest) => digest.clone(),
            None => read(path, patch).with_context(cannot_read)?,
        };
        let result = digest.clone();
        known().insert(name, KnownDigest { digest, key });
        Ok(result)
    }

    /// Writes the cache file. `copies` has the path, fingerprint and digest of each bundled file as it was written. A
    /// failure only makes the next run slower.
    pub fn save(self, copies: Vec<(PathBuf, Fingerprint, String)>, models: &[Model]) -> Option<()> {
        let (file, mut record) = (self.file?, self.record);
        let known = self.known.into_inner().ok()?.into_iter();
        let sources = known.filter(|((path, ..), _)| !path.starts_with(&record.folder));
        let mut digests =
            BTreeMap::from_iter(sources.filter_map(|(_, known)| Some((known.key?, known.digest))));
        stamp::wait_for_tick();
        digests.extend(
            copies
                .into_iter()
                .filter_map(|(path, fingerprint, digest)| {
                    let stamp = Stamp::of(&record.folder.join(path).metadata().ok()?);
                    Some((
                        stamp
                            .cache_key()
                            .filter(|_| stamp.fingerprint == fingerprint)?,
                        digest,
                    ))
                }),
        );
        record.digests = digests;
        let is_verified = |model: &&Model| !matches!(model.content, ModelContent::Unreadable(_));
        let verified = models.iter().filter(is_verified);
        record.sound_models = verified
            .filter_map(|model| self.models.get(&model.path).cloned())
            .collect();
        let folder = paths::folder_of(&file);
        access::create_folders(folder, &mut Vec::new()).ok()?;
        if !file.exists() {
            let is_orphan =
                |other: &PathBuf| read_record(other).is_some_and(|cached| !cached.folder.exists());
            for orphan in files::expand(folder, "*.json")
                .into_iter()
                .filter(is_orphan)
            {
                let _ = fs::remove_file(orphan);
            }
        }
        let new = tempfile::NamedTempFile::new_in(folder).ok()?;
        fs::write(&new, serde_json::to_vec(&record).ok()?).ok()?;
        access::inherit_owner(new.path());
        new.persist(file).ok().map(drop)
    }
}

fn read_record(file: &Path) -> Option<Record> {
    serde_json::from_slice(&files::read_small(file)?).ok()
}

fn patch_digest(patch: &Patch) -> String {
    match patch.edits.is_empty() {
        true => String::new(),
        false => format_digest(XxHash3_128::oneshot(
            format!("{:?}", patch.edits).as_bytes(),
        )),
    }
}

/// Reads the whole file, and returns the digest that it would have with the patch.
pub fn read(path: &Path, patch: &Patch) -> anyhow::Result<String> {
    let (file, mut hasher) = (files::open(path)?, XxHash3_128::new());
    let fingerprint = Fingerprint::of(&file.metadata()?);
    let size = patch.size_after(fingerprint.size);
    let mut buffer = vec![0; size.min(CHUNK) as usize];
    for start in (0..size).step_by(CHUNK as usize) {
        interrupt::check()?;
        let end = size.min(start + CHUNK);
        let chunk = &mut buffer[..(end - start) as usize];
        let (original, beyond) =
            chunk.split_at_mut((end.min(fingerprint.size).saturating_sub(start)) as usize);
        read_at(&file, start, original)?;
        beyond.fill(0);
        for (offset, content) in &patch.edits {
            let (from, to) = (start.max(*offset), end.min(offset + content.size()));
            if from < to {
                let (part, skipped) = (
                    &mut chunk[(from - start) as usize..(to - start) as usize],
                    from - offset,
                );
                match content {
                    Content::Bytes(bytes) => {
                        part.copy_from_slice(&bytes[skipped as usize..][..part.len()])
                    }
                    Content::Original(range) => read_at(&file, range.start + skipped, part)?,
                }
            }
        }
        hasher.write(chunk);
    }
    ensure!(
        Fingerprint::of(&path.metadata()?) == fingerprint,
        "it changed meanwhile"
    );
    Ok(format_digest(hasher.finish_128()))
}

fn read_at(mut file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
