//! The parent process. It starts the child, enforces its limits, and collects its events.

use std::io::{self, PipeReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::job::{self, END_OF_TASK, Event, JOB_FOLDER, Task};
use crate::launch::{self, Launch};
use crate::system::{self, Group};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MOST_OUTPUT: usize = 256 << 10;

pub struct Limits<'a> {
    /// Returns the time limit of the task at an index. The first task's time includes starting the child.
    pub time: &'a dyn Fn(usize) -> Duration,
    /// The most bytes of memory that the child may use.
    pub memory: u64,
    /// The bytes of memory that a healthy child can be expected to need.
    pub expected_memory: u64,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// How the child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The child exited or crashed. Only its events show whether it had finished.
    Exited(ExitStatus),
    /// The system or the user ended the child.
    Killed,
    OutOfTime(Duration),
    OutOfMemory(u64),
}

#[derive(Debug)]
pub struct Outcome {
    /// One event for each task that the child survived.
    pub events: Vec<Event>,
    pub end: End,
    /// What the child printed after its last event.
    pub output: String,
    /// The library or program in which the child ended, if that is known.
    pub ended_in: Option<PathBuf>,
    /// Every file whose constructors ran, on Linux.
    pub initialised: Vec<PathBuf>,
    /// Whether the child may have been refused the memory that it was expected to need. If not, a
    /// failed allocation was a bug.
    pub is_memory_scarce: bool,
}

/// Runs the tasks in a child process. No process is left when this returns.
///
/// `trial_folder` is the absolute path of a folder that only this trial uses. On Unix, the folder is
/// removed if this process is killed.
pub fn run(
    launch: &Launch,
    tasks: &[Task],
    trial_folder: &Path,
    limits: &Limits,
) -> io::Result<Outcome> {
    let folder = &trial_folder.join(JOB_FOLDER);
    let _ = std::fs::remove_dir_all(folder);
    std::fs::create_dir(folder)?;
    job::write_tasks(folder, tasks)?;
    let (group, mut open_files) = (Group::new(&launch.host, trial_folder)?, Vec::new());
    let (reader, writer) = io::pipe()?;
    let output = read_in_background(reader)?;
    let mut child = group.spawn(
        launch
            .command(folder, &mut open_files)?
            .stdout(writer.try_clone()?)
            .stderr(writer),
    )?;
    let end = wait(&mut child, folder, limits);
    let _ = child.kill().and_then(|()| child.wait());
    drop(group);

    let mut events = job::read_events(folder);
    let crashed_in = events.iter().find_map(|event| match event {
        Event::Crashed(library) => Some(library.clone()),
        _ => None,
    });
    events.retain(|event| !matches!(event, Event::Crashed(_)));
    // A path through /proc is valid only while its folder is open, so it is resolved now.
    let readable = |file: PathBuf| match file.starts_with("/proc") {
        true => file.canonicalize().unwrap_or(file),
        false => file,
    };
    let initialised = Vec::from_iter(
        launch::initialised_files(folder, child.id())
            .into_iter()
            .map(readable),
    );
    let starting = initialised.last().filter(|_| events.is_empty()).cloned();
    let output = output
        .recv_timeout(Duration::from_secs(2))
        .unwrap_or_default();
    Ok(Outcome {
        end: end?,
        output: output
            .rsplit(END_OF_TASK)
            .next()
            .unwrap_or_default()
            .to_owned(),
        ended_in: crashed_in.map(readable).or(starting),
        initialised,
        is_memory_scarce: system::has_memory_limit() || !can_reserve(limits.expected_memory),
        events,
    })
}

/// Whether this process can allocate so many bytes. The memory is never touched, so the test costs nothing.
fn can_reserve(bytes: u64) -> bool {
    let mut block = Vec::<u8>::new();
    let is_reserved =
        usize::try_from(bytes).is_ok_and(|size| block.try_reserve_exact(size).is_ok());
    std::hint::black_box(block);
    is_reserved
}

fn wait(child: &mut Child, folder: &Path, limits: &Limits) -> io::Result<End> {
    let (mut task, mut since) = (0, Instant::now());
    loop {
        match child.try_wait()? {
            Some(status) if system::was_killed(status) => return Ok(End::Killed),
            Some(status) => return Ok(End::Exited(status)),
            None => std::thread::sleep(POLL_INTERVAL),
        }
        let finished = job::read_events(folder).len();
        if finished != task {
            (task, since) = (finished, Instant::now());
        }
        if (limits.is_cancelled)() {
            return Ok(End::Killed);
        } else if since.elapsed() > (limits.time)(task) {
            return Ok(End::OutOfTime((limits.time)(task)));
        } else if system::memory_of(child).is_some_and(|bytes| bytes > limits.memory) {
            return Ok(End::OutOfMemory(limits.memory));
        }
    }
}

/// Reads the child's output on another thread. Only the end is kept, however much the child prints.
fn read_in_background(mut reader: PipeReader) -> io::Result<Receiver<String>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let (mut kept, mut chunk) = (Vec::new(), [0; 1 << 16]);
        while let Ok(length @ 1..) = reader.read(&mut chunk) {
            kept.extend_from_slice(&chunk[..length]);
            kept.drain(..kept.len().saturating_sub(MOST_OUTPUT));
        }
        sender.send(String::from_utf8_lossy(&kept).into_owned())
    })?;
    Ok(receiver)
}
