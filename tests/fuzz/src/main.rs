//! Coverage-guided fuzzing of the readers. docs/internals/contributing.md has the command.
#![no_main]

use torch_link_guard_tests::exercise_readers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    exercise_readers(tempfile::tempdir().unwrap().path(), bytes);
});
