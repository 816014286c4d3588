//! Works out why a trial ended before its last step.

use std::path::PathBuf;

use torch_link_guard_runner::{End, Outcome};

use super::report::Step;

const MOST_LINES: usize = 8;
const LONGEST_LINE: usize = 800;

/// Phrases that the C library, the C++ runtime and libtorch print when an allocation fails. A bug that asks for an
/// absurd size has the same effect.
const SIGNS_OF_NO_MEMORY: [&str; 7] = [
    "bad_alloc",
    "bad allocation",
    "Cannot allocate memory",
    "can't allocate memory",
    "not enough memory",
    "memory allocation of",
    "cannot map zero-fill pages",
];

/// Phrases which show that the machine or its GPU has run out of some resource.
const SIGNS_OF_SHORTAGE: [&str; 8] = [
    "out of memory",
    "ALLOC_FAILED",
    "failed to map segment",
    "Resource temporarily unavailable",
    "No space left on device",
    "Too many open files",
    "busy or unavailable",
    "paging file is too small",
];

/// Phrases that libtorch and CUDA print when a library or a model asks for a GPU and none is available.
const SIGNS_OF_NO_GPU: [&str; 5] = [
    "Found no NVIDIA driver",
    "No CUDA GPUs are available",
    "no CUDA-capable device",
    "CUDA driver version is insufficient",
    "No HIP GPUs are available",
];

/// Where and why a trial ended early.
#[derive(Clone, Debug)]
pub struct Stop {
    pub step: Step,
    pub end: End,
    pub kind: StopKind,
    /// What the child last printed, without stack frames.
    pub message: String,
    /// The library or program in which the child ended.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopKind {
    /// The step would fail in the user's program too.
    Fault,
    /// Time, memory or another resource ran out, which says nothing about the program.
    Shortage,
    /// A step on the CPU asked for a GPU, which the machine that runs the program may have.
    NeedsGpu,
    /// A library needs a symbol of the program that loads it, and that program was not the child.
    NeedsProgram,
}

impl Stop {
    /// Classifies the child's end. `is_programs_symbol` says whether a symbol would have been defined by the user's
    /// program, had that been the child.
    pub(super) fn new(
        step: Step,
        outcome: &Outcome,
        file: Option<PathBuf>,
        is_programs_symbol: impl Fn(&str) -> bool,
    ) -> Self {
        let (message, end) = (message_in(&outcome.output), outcome.end);
        let shows = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
        // Code that does not expect an allocation to fail crashes without a message.
        let is_out_of_memory =
            outcome.is_memory_scarce && (shows(&SIGNS_OF_NO_MEMORY) || message.is_empty());
        let kind =
            if !matches!(end, End::Exited(_)) || is_out_of_memory || shows(&SIGNS_OF_SHORTAGE) {
                StopKind::Shortage
            } else if !step.is_on_gpu() && shows(&SIGNS_OF_NO_GPU) {
                StopKind::NeedsGpu
            } else if undefined_symbol(&message).is_some_and(is_programs_symbol) {
                StopKind::NeedsProgram
            } else {
                StopKind::Fault
            };
        Self {
            step,
            end,
            kind,
            message,
            file,
        }
    }
}

/// Returns the symbol that glibc's loader or dyld says it did not find.
fn undefined_symbol(message: &str) -> Option<&str> {
    let starts = ["undefined symbol: ", "symbol not found in flat namespace '"];
    let (_, rest) = starts.iter().find_map(|start| message.split_once(start))?;
    rest.split([',', '\'', '\n']).next()
}

/// Returns the message of the exception that ended the child, or else the last lines that it printed.
fn message_in(output: &str) -> String {
    // libstdc++ prints the first of these before the message, and libc++ the second.
    let exception = output
        .rsplit_once("what(): ")
        .map(|(_, text)| text)
        .or_else(|| {
            let (_, rest) = output.rsplit_once("uncaught exception of type ")?;
            Some(rest.split_once(": ").map_or(rest, |(_, text)| text))
        });
    let is_before_frames = |line: &&str| {
        !["Exception raised from ", "frame #", "C++ CapturedTraceback"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let lines = exception
        .unwrap_or(output)
        .trim()
        .lines()
        .take_while(is_before_frames);
    let mut lines = Vec::from_iter(lines.map(str::trim_end).filter(|line| !line.is_empty()));
    // TorchScript's interpreter puts a traceback before the cause, which is a line such as `RuntimeError: …`.
    let is_cause = |line: &&str| {
        let (class, _) = line.split_once(": ").unwrap_or_default();
        !class.contains(' ') && (class.ends_with("Error") || class.ends_with("Exception"))
    };
    let start = match exception {
        Some(text) if text.contains("Traceback of TorchScript") => lines
            .iter()
            .rposition(is_cause)
            .unwrap_or(lines.len().saturating_sub(1)),
        Some(_) => 0,
        None => lines.len().saturating_sub(MOST_LINES),
    };
    let shortened = |line: &str| String::from_iter(line.chars().take(LONGEST_LINE));
    Vec::from_iter(lines.drain(start..).take(MOST_LINES).map(shortened)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_gives_the_same_message_without_frames() {
        for start in [
            "noise\nterminate called after throwing an instance of 'c10::Error'\n  what():  ",
            "libc++abi: terminating due to uncaught exception of type c10::Error: ",
            "what(): ",
        ] {
            let output =
                format!("{start}bad: file\r\n\nmore\nException raised from x\nframe #0: y\n");
            assert_eq!(message_in(&output), "bad: file\nmore");
        }
    }

    #[test]
    fn output_without_an_exception_keeps_its_last_lines() {
        let output = format!("{}{}\n", "early\n".repeat(100), "x".repeat(9000));
        let message = message_in(&output);
        assert_eq!(message.lines().count(), MOST_LINES);
        assert!(message.ends_with(&format!("early\n{}", "x".repeat(LONGEST_LINE))));
    }
}
