//! A program that keeps writing in a bundle's folder, and notices any write that is lost.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::*;

/// The names of its files start with this.
pub const PREFIX: &str = "writer";

pub struct Writer {
    stop: Sender<()>,
    thread: JoinHandle<usize>,
}

impl Writer {
    /// In each folder it replaces a state file by a rename, appends to a log, and makes and deletes a journal.
    pub fn start(folders: Vec<PathBuf>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut round = 0;
            while stopped.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
                folders.iter().for_each(|folder| write_round(folder, round));
                round += 1;
            }
            round
        });
        Self { stop, thread }
    }

    /// Returns how many rounds were written, and panics if one was lost.
    pub fn finish(self) -> usize {
        drop(self.stop);
        self.thread.join().expect("the writer has lost data")
    }
}

fn write_round(folder: &Path, round: usize) {
    let [state, journal, log] =
        ["state", "journal", "log"].map(|name| folder.join(format!("{PREFIX}.{name}")));
    let last = fs::read_to_string(&state).ok();
    assert_eq!(last, round.checked_sub(1).map(|last| last.to_string()));
    write!(fs::File::create_new(&journal).unwrap(), "{round}").unwrap();
    fs::rename(journal, state).unwrap();
    let mut log = fs::File::options()
        .append(true)
        .create(true)
        .open(log)
        .unwrap();
    log.write_all(b".").unwrap();
    assert_eq!(log.metadata().unwrap().len(), round as u64 + 1);
}

#[test]
fn the_writer_notices_a_file_that_goes_back_to_an_older_value() {
    let folder = scratch();
    (0..3).for_each(|round| write_round(folder.path(), round));
    write(folder.path().join("writer.state"), "1");
    assert!(std::panic::catch_unwind(|| write_round(folder.path(), 3)).is_err());
}
