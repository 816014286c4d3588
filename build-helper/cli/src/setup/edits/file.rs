//! Edits of text files, which keep a file's line endings, byte order mark, links and permissions.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use tempfile::NamedTempFile;
use torch_link_guard_core::code::Code;
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::problem::Problem;
use torch_link_guard_core::problem::setup::EditByHand;
use torch_link_guard_core::{files, paths};

const BOM: &str = "\u{feff}";

/// The new text, None where the text has the change already, or why it cannot be made safely.
pub type Outcome = Result<Option<String>, String>;

pub struct Change<'a> {
    /// As the user would be told to make it.
    pub words: String,
    /// What the user has to do besides, where it is left to them.
    pub sequel: String,
    /// Gets text that is empty or ends with a newline.
    make: Box<dyn FnOnce(&str) -> Outcome + 'a>,
}

impl<'a> Change<'a> {
    pub fn new(words: String, make: impl FnOnce(&str) -> Outcome + 'a) -> Self {
        Self {
            words,
            sequel: String::new(),
            make: Box::new(make),
        }
    }
}

pub struct FileEdit {
    pub path: PathBuf,
    pub changes: Vec<String>,
    text: String,
    has_bom: bool,
    has_crlf: bool,
}

#[derive(Default)]
pub struct Files {
    edits: Vec<FileEdit>,
    left_to_user: Vec<Diagnostic>,
}

impl Files {
    /// False where the change is left to the user, in a diagnostic with this code.
    pub fn edit(&mut self, path: &Path, code: Code, change: Change) -> bool {
        let Change {
            words,
            sequel,
            make,
        } = change;
        let result = self.open(path).and_then(|edit| {
            if let Some(text) = make(&edit.text)? {
                if path
                    .metadata()
                    .is_ok_and(|own| own.permissions().readonly())
                {
                    return Err("it is read-only".to_owned());
                }
                edit.text = text;
                edit.changes.push(words.clone());
            }
            Ok(())
        });
        let result = result.map_err(|reason| self.leave(path, code, reason, words + &sequel));
        result.is_ok()
    }

    pub fn leave(&mut self, path: &Path, code: Code, reason: String, instruction: String) {
        let problem = EditByHand {
            path: path.to_owned(),
            reason,
            instruction,
            code,
        };
        self.warn(problem);
    }

    pub fn warn(&mut self, problem: impl Problem) {
        self.left_to_user.push(problem.diagnostic());
    }

    fn open(&mut self, path: &Path) -> Result<&mut FileEdit, String> {
        let known = self.edits.iter().position(|edit| edit.path == path);
        let index = known.unwrap_or(self.edits.len());
        if known.is_none() {
            self.edits
                .push(FileEdit::read(path).map_err(|error| error.to_string())?);
        }
        Ok(&mut self.edits[index])
    }

    pub fn finish(mut self) -> (Vec<FileEdit>, Vec<Diagnostic>) {
        self.edits.retain(|edit| !edit.changes.is_empty());
        (self.edits, self.left_to_user)
    }
}

pub struct Staged(NamedTempFile, PathBuf);

impl FileEdit {
    fn read(path: &Path) -> io::Result<Self> {
        let mut saved = String::new();
        match files::open(path) {
            Ok(mut file) => drop(file.read_to_string(&mut saved)?),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
            Err(error) => return Err(error),
        }
        // A file with both kinds of line ending keeps them as they are.
        let has_crlf =
            saved.contains("\r\n") && saved.matches("\r\n").count() == saved.matches('\n').count();
        let mut text = saved.strip_prefix(BOM).unwrap_or(&saved).to_owned();
        if has_crlf {
            text = text.replace("\r\n", "\n");
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(Self {
            path: path.to_owned(),
            changes: Vec::new(),
            text,
            has_bom: saved.starts_with(BOM),
            has_crlf,
        })
    }

    /// Writes the new text beside the file.
    pub(super) fn stage(&self) -> anyhow::Result<Staged> {
        let path = files::real(&self.path);
        let stage = || -> io::Result<NamedTempFile> {
            let folder = paths::folder_of(&path);
            fs::create_dir_all(folder)?;
            // Unlike a temporary file, this gets the permissions of any new file.
            let mut file =
                tempfile::Builder::new().make_in(folder, |own| fs::File::create_new(own))?;
            if let Ok(metadata) = path.metadata() {
                file.as_file().set_permissions(metadata.permissions())?;
            }
            let text = self
                .text
                .replace('\n', if self.has_crlf { "\r\n" } else { "\n" });
            write!(file, "{}{text}", if self.has_bom { BOM } else { "" })?;
            file.as_file().sync_all()?;
            Ok(file)
        };
        let file = stage().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Staged(file, path))
    }
}

impl Staged {
    pub fn commit(self) -> anyhow::Result<()> {
        let Self(file, path) = self;
        let result = file.persist(&path).map(drop);
        result.with_context(|| format!("cannot write {}", path.display()))
    }
}
