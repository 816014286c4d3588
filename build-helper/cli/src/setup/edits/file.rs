//! Planned edits of text files, which keep a file's line endings and byte order mark.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_loader::files;

use crate::setup::messages::EditByHand;

const BOM: &str = "\u{feff}";

/// The new text, `None` if the text has the change already, or the reason why the change cannot be made safely.
pub type Outcome = Result<Option<String>, String>;

pub struct Change<'a> {
    /// The change as an instruction to the user.
    pub description: String,
    /// Further instructions, which are appended if the user has to make the change.
    pub follow_up: String,
    /// Makes the change. Its argument is empty or ends with a newline.
    make: Box<dyn FnOnce(&str) -> Outcome + 'a>,
}

impl<'a> Change<'a> {
    pub fn new(description: String, make: impl FnOnce(&str) -> Outcome + 'a) -> Self {
        Self {
            description,
            follow_up: String::new(),
            make: Box::new(make),
        }
    }
}

pub struct FileEdit {
    pub path: PathBuf,
    /// The description of each change.
    pub changes: Vec<String>,
    /// The file as it is now.
    saved: String,
    /// The new text, with plain newlines and no byte order mark.
    text: String,
}

/// The planned edits of all files, and the diagnostics for those that the user has to make.
#[derive(Default)]
pub struct Files {
    edits: Vec<FileEdit>,
    left_to_user: Vec<Diagnostic>,
}

impl Files {
    /// Plans a change. If it cannot be made safely, adds a diagnostic with `code` and returns false.
    pub fn edit(&mut self, path: &Path, code: Code, change: Change) -> bool {
        let Change {
            description,
            follow_up,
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
                edit.changes.push(description.clone());
            }
            Ok(())
        });
        let result = result
            .map_err(|reason| self.leave_to_user(path, code, reason, description + &follow_up));
        result.is_ok()
    }

    /// Adds a diagnostic that asks the user to make an edit.
    pub fn leave_to_user(&mut self, path: &Path, code: Code, reason: String, instruction: String) {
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

impl FileEdit {
    fn read(path: &Path) -> io::Result<Self> {
        let mut saved = String::new();
        match files::open(path) {
            Ok(mut file) => drop(file.read_to_string(&mut saved)?),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
            Err(error) => return Err(error),
        }
        let lines = saved.trim_start_matches(BOM).lines();
        Ok(Self {
            path: path.to_owned(),
            changes: Vec::new(),
            text: lines.flat_map(|line| [line, "\n"]).collect(),
            saved,
        })
    }

    /// Returns the new contents. Each old line keeps its own ending, and a new line gets that of the line before it.
    pub fn contents(&self) -> String {
        let saved = self.saved.trim_start_matches(BOM);
        let mut endings: HashMap<&str, VecDeque<&str>> = HashMap::new();
        for (line, whole) in saved.lines().zip(saved.split_inclusive('\n')) {
            endings
                .entry(line)
                .or_default()
                .push_back(&whole[line.len()..]);
        }
        let is_crlf = saved
            .split_inclusive('\n')
            .next()
            .is_some_and(|first| first.ends_with("\r\n"));
        let mut ending = if is_crlf { "\r\n" } else { "\n" };
        let mut contents = self.saved[..self.saved.len() - saved.len()].to_owned();
        for line in self.text.lines() {
            let own = endings.get_mut(line).and_then(VecDeque::pop_front);
            ending = own.filter(|own| !own.is_empty()).unwrap_or(ending);
            contents.extend([line, ending]);
        }
        contents
    }
}
