//! A model's zip archive, with limits on the work that it can cause.

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use rawzip::{CompressionMethod, Crc32, ZipArchive, ZipArchiveEntryWayfinder, ZipSliceArchive};

use crate::content::ModelError;

const MOST_ENTRIES: usize = 200_000;
/// The most bytes by which an archive may grow when it is unpacked. Real models store their tensors
/// uncompressed, so only source code grows.
const MOST_GROWTH: u64 = 1 << 30;
/// The most bytes that are unpacked into memory, for code, pickles and metadata together.
const MOST_UNPACKED: u64 = 32 << 20;

pub struct Archive<'a> {
    zip: ZipSliceArchive<&'a [u8]>,
    bytes: &'a [u8],
    /// The entries, sorted by name.
    entries: Vec<Entry>,
    unpacked: Cell<u64>,
}

pub struct Entry {
    /// The entry's path without the top folder, which is named after the file as it was first saved.
    pub name: String,
    pub size: u64,
    method: CompressionMethod,
    /// The CRC-32, or 0 if PyTorch was told to write none.
    checksum: u32,
    place: ZipArchiveEntryWayfinder,
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, ModelError> {
        let unreadable = |error: rawzip::Error| {
            let error = error.to_string().to_lowercase();
            ModelError::damaged(format_args!(
                "it is cut short, or its zip directory is unreadable ({error})"
            ))
        };
        let zip = ZipArchive::from_slice(bytes).map_err(unreadable)?;
        let (mut entries, mut packed, mut size) = (Vec::new(), 0_u64, 0_u64);
        for record in zip.entries() {
            let record = record.map_err(unreadable)?;
            if entries.len() == MOST_ENTRIES {
                return Err(ModelError::PastLimit(format!("{MOST_ENTRIES} entries")));
            }
            packed = packed.saturating_add(record.compressed_size_hint());
            size = size.saturating_add(record.uncompressed_size_hint());
            let path = record.file_path();
            let name = String::from_utf8_lossy(path.as_ref());
            entries.push(Entry {
                name: name.split_once('/').map_or("", |(_, rest)| rest).to_owned(),
                size: record.uncompressed_size_hint(),
                method: record.compression_method(),
                checksum: record.crc32(),
                place: record.wayfinder(),
            });
        }
        if packed > bytes.len() as u64 {
            return Err(ModelError::damaged(
                "its entries overlap, or reach past its end",
            ));
        } else if size.saturating_sub(packed) > MOST_GROWTH {
            return Err(ModelError::damaged(
                "it unpacks to far more bytes than a real model would",
            ));
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            zip,
            bytes,
            entries,
            unpacked: Cell::new(0),
        })
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.with_prefix(name)
            .next()
            .filter(|entry| entry.name == name)
    }

    /// Returns the entries whose names begin with `start`.
    pub fn with_prefix(&self, start: &str) -> impl Iterator<Item = &Entry> {
        let first = self.entries.partition_point(|entry| *entry.name < *start);
        let rest = &self.entries[first..];
        rest[..rest.partition_point(|entry| entry.name.starts_with(start))].iter()
    }

    /// Returns the range of the entry's bytes in the file, or `None` if they are compressed.
    pub(crate) fn stored_range(&self, entry: &Entry) -> Result<Option<Range<u64>>, ModelError> {
        let range = self.range(entry)?;
        Ok((entry.method == CompressionMethod::STORE).then_some(range))
    }

    pub fn contents(&self, entry: &Entry) -> Result<Cow<'a, [u8]>, ModelError> {
        if let Some(range) = self.stored_range(entry)? {
            return Ok(self.slice(range).into());
        }
        let total = self.unpacked.get().saturating_add(entry.size);
        if total > MOST_UNPACKED {
            let limit = MOST_UNPACKED >> 20;
            return Err(ModelError::PastLimit(format!(
                "{limit} MiB of compressed records"
            )));
        }
        self.unpacked.set(total);
        let mut contents = Vec::with_capacity(entry.size as usize);
        self.unpack(entry, |chunk| contents.extend_from_slice(chunk))?;
        Ok(contents.into())
    }

    /// Verifies the checksums. libtorch does not, and computes with corrupted weights. The weights are
    /// read from `file`, because the mapping would keep all of them in memory.
    pub(crate) fn verify_checksums(&self, mut file: &File) -> Result<(), ModelError> {
        let mut buffer = vec![0; 256 << 10];
        for entry in self.entries.iter().filter(|entry| entry.checksum != 0) {
            let mut sum = Crc32::new();
            match self.stored_range(entry)? {
                None => self.unpack(entry, |chunk| sum.update(chunk))?,
                Some(range) => {
                    file.seek(SeekFrom::Start(range.start))
                        .map_err(ModelError::damaged)?;
                    let mut rest = file.take(range.end - range.start);
                    while let length @ 1.. = rest.read(&mut buffer).map_err(ModelError::damaged)? {
                        sum.update(&buffer[..length]);
                    }
                }
            }
            if sum.checksum() != entry.checksum {
                return Err(entry.flaw("invalid checksum"));
            }
        }
        Ok(())
    }

    fn range(&self, entry: &Entry) -> Result<Range<u64>, ModelError> {
        let found = self.zip.get_entry(entry.place);
        let (start, end) = found
            .map_err(|error| entry.flaw(&error.to_string().to_lowercase()))?
            .compressed_data_range();
        Ok(start..end)
    }

    fn slice(&self, range: Range<u64>) -> &'a [u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    /// Passes the entry's contents to `take` in chunks. Never unpacks more than the size that the directory states.
    fn unpack(&self, entry: &Entry, mut take: impl FnMut(&[u8])) -> Result<(), ModelError> {
        let mut packed = self.slice(self.range(entry)?);
        if entry.method == CompressionMethod::STORE {
            take(packed);
            return Ok(());
        } else if entry.method != CompressionMethod::DEFLATE {
            return Err(entry.flaw("a kind of compression that libtorch does not read"));
        }
        let mut state = InflateState::new_boxed(DataFormat::Raw);
        let (mut chunk, mut left) = (vec![0; entry.size.min(1 << 16) as usize + 1], entry.size);
        loop {
            let step = inflate(&mut state, packed, &mut chunk, MZFlush::None);
            packed = &packed[step.bytes_consumed..];
            left = left
                .checked_sub(step.bytes_written as u64)
                .ok_or_else(|| entry.flaw("it is longer than its stated size"))?;
            take(&chunk[..step.bytes_written]);
            match step.status {
                Ok(MZStatus::StreamEnd) => return Ok(()),
                Ok(_) if step.bytes_consumed + step.bytes_written > 0 => {}
                _ => return Err(entry.flaw("its compressed data is broken")),
            }
        }
    }
}

impl Entry {
    pub fn flaw(&self, how: &str) -> ModelError {
        ModelError::damaged(format_args!("{}: {how}", self.name))
    }
}
