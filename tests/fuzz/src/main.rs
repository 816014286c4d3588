//! Coverage-guided fuzzing of the readers. docs/loader.md has the command.
#![no_main]

mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise::exercise(tempfile::tempdir().unwrap().path(), bytes);
});
