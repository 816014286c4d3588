//! Reads pages and parts of files, from this machine or through curl.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use rawzip::{FileReader, ReaderAt};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::{files, paths};

use crate::output::without_password;
use crate::setup::installer::Sources;

const BLOCK: u64 = 1 << 20;
/// The limit on what is fetched from one URL. A server that ignores ranges would otherwise send the whole wheel.
const MAX_BYTES: u64 = 32 << 20;

pub struct Fetcher {
    environment: Environment,
    /// The installer's certificate and proxy settings, as options for curl.
    settings: Vec<(&'static str, String)>,
}

struct Reply {
    body: Vec<u8>,
    /// The final URL, after redirections.
    address: String,
    /// The size of the whole file, where the body is only a part of it.
    total: Option<u64>,
}

/// Returns the path for a local location, or `None` for one on a server.
pub fn local_path(location: &str) -> Option<PathBuf> {
    paths::from_file_url(location).or_else(|| (!location.contains("://")).then(|| location.into()))
}

impl Fetcher {
    pub fn new(environment: &Environment, sources: &Sources) -> Self {
        let settings = [("cacert", &sources.certificates), ("proxy", &sources.proxy)];
        Self {
            environment: environment.clone(),
            settings: (settings.into_iter())
                .filter_map(|(name, value)| Some((name, value.clone()?)))
                .collect(),
        }
    }

    /// Returns the text of a page, and the base address of its relative links.
    pub fn page(&self, location: &str) -> Result<(String, String), String> {
        let Some(path) = local_path(location) else {
            let Reply { body, address, .. } = self.get(location, None)?;
            return Ok((String::from_utf8_lossy(&body).into_owned(), address));
        };
        let (file, slash) = match path.is_dir() {
            true => (path.join("index.html"), "/"),
            false => (path, ""),
        };
        let text =
            files::read_text(&file).ok_or_else(|| format!("cannot read {}", file.display()))?;
        Ok((text, format!("{}{slash}", location.trim_end_matches('/'))))
    }

    /// Opens a file for reading at any offset, and returns it with its size.
    pub fn open(&self, location: &str) -> Result<(Box<dyn ReaderAt + '_>, u64), String> {
        if let Some(path) = local_path(location) {
            let opened = files::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
            let (size, file) = opened.map_err(|error| format!("{}: {error}", path.display()))?;
            return Ok((Box::new(FileReader::from(file)), size));
        }
        let Reply { body, total, .. } = self.get(location, Some("0-0".to_owned()))?;
        let Some(size) = total else {
            let size = body.len() as u64;
            return Ok((Box::new(body), size));
        };
        let file = RemoteFile {
            fetcher: self,
            url: location.to_owned(),
            size,
            blocks: RefCell::default(),
        };
        Ok((Box::new(file), size))
    }

    fn get(&self, url: &str, range: Option<String>) -> Result<Reply, String> {
        let failure = |reason: String| format!("{}: {reason}", without_password(url));
        let curl = self
            .environment
            .program("curl")
            .ok_or("curl is not on PATH")?;
        let fetch = || -> io::Result<Reply> {
            let folder = tempfile::tempdir()?;
            let [body, headers] = ["body", "headers"].map(|name| folder.path().join(name));
            // Other users can read a command line, and the URL may hold a password.
            let mut config = tempfile::NamedTempFile::new()?;
            let own = [
                ("url", url.to_owned()),
                ("output", body.display().to_string()),
                ("dump-header", headers.display().to_string()),
                ("write-out", "\n%{url_effective}".to_owned()),
                ("header", "Accept: text/html, */*;q=0.1".to_owned()),
                ("max-filesize", MAX_BYTES.to_string()),
                ("proto", "=http,https".to_owned()),
            ];
            let range = range.map(|range| ("range", range));
            for (name, value) in own.iter().chain(&range).chain(&self.settings) {
                let value = value
                    .replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n");
                writeln!(config, "{name} = \"{value}\"")?;
            }
            let flags = [
                "--disable",
                "--fail",
                "--silent",
                "--show-error",
                "--location",
                "--globoff",
                "--netrc-optional",
                "--config",
            ];
            let words = Vec::from_iter(
                flags
                    .iter()
                    .map(AsRef::as_ref)
                    .chain([config.path().as_os_str()]),
            );
            // After its error message, curl still prints the URL, with any password in it.
            let stderr = |text: String| {
                let line = text.lines().find(|line| !line.contains("://"));
                io::Error::other(line.unwrap_or("curl failed"))
            };
            let address = self
                .environment
                .ask_with_full_error(&curl, &words)
                .map_err(stderr)?;
            let headers = String::from_utf8_lossy(&fs::read(headers)?).to_ascii_lowercase();
            let range = headers
                .lines()
                .rfind(|line| line.starts_with("content-range:"));
            Ok(Reply {
                body: fs::read(body)?,
                address: address.trim().to_owned(),
                total: range.and_then(|line| line.rsplit('/').next()?.trim().parse().ok()),
            })
        };
        fetch().map_err(|error| failure(error.to_string()))
    }
}

struct RemoteFile<'a> {
    fetcher: &'a Fetcher,
    url: String,
    size: u64,
    /// The blocks that were fetched, by their offsets.
    blocks: RefCell<HashMap<u64, Vec<u8>>>,
}

impl ReaderAt for RemoteFile<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.size {
            return Ok(0);
        }
        let (start, mut blocks) = (offset / BLOCK * BLOCK, self.blocks.borrow_mut());
        if blocks.len() as u64 * BLOCK > MAX_BYTES {
            return Err(io::Error::other(
                "its directory is larger than any real wheel's",
            ));
        }
        let block = match blocks.entry(start) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let range = format!("{start}-{}", self.size.min(start + BLOCK) - 1);
                let reply = self.fetcher.get(&self.url, Some(range));
                new.insert(reply.map_err(io::Error::other)?.body)
            }
        };
        block.read_at(buffer, offset - start)
    }
}
