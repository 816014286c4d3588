//! The example app and real tch, on the real wheel.

mod if_gpu;
mod linking;
mod new_crates;
mod operators;
mod packages;
mod recipes;
mod script;
mod torchscript;

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use torch_link_guard_tests::*;

fn target() -> PathBuf {
    cache().join("target-example")
}

/// The README's command.
fn script(arguments: &[&str]) -> Command {
    let mut script = command(repository().join("example-app/run"));
    script
        .args(arguments)
        .env("LIBTORCH", cuda_wheel())
        .env("CARGO_TARGET_DIR", target());
    script
}

/// Runs the script, and keeps a copy of the binary that it built.
fn build_and_run(script: &mut Command, copy: &Path) -> Ran {
    // The variants of the example share one path in the target folder.
    let _turn = platforms::lock("example");
    let ran = run(script);
    // Copied by another process, since a file that this one has open for writing cannot be run.
    succeed(
        command("cp")
            .arg(target().join("debug/example-app"))
            .arg(copy),
    );
    ran
}

/// A folder with the example in it, built without the name of any model.
fn folder_with_example() -> TempDir {
    let folder = scratch();
    build_and_run(&mut script(&[]), &folder.path().join("example-app")).ok();
    folder
}

/// The example in `folder`, with an empty environment.
fn example(folder: &Path, arguments: &str) -> Command {
    let mut example = command(folder.join("example-app"));
    example
        .args(arguments.split(' '))
        .env_clear()
        .current_dir(folder);
    example
}

/// Runs a program that writes models into `folder`. Its `expect(name, *outputs)` notes a model's numbers.
fn python(folder: &Path, program: &str) {
    let prelude = "import json, torch
from torch import nn
torch.manual_seed(1)
def ramp(*shape): return torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)
def expect(name, *outputs):
    with open(name + '.json', 'w') as file:
        json.dump([[list(y.shape), y.flatten()[:16].double().tolist()] for y in outputs], file)";
    let packages = [installed(&current_wheel()), installed("torchvision-0.29.2")];
    succeed(
        command("python3")
            .args(["-W", "ignore", "-B", "-c", &format!("{prelude}\n{program}")])
            .env("PYTHONPATH", std::env::join_paths(packages).unwrap())
            .env("TORCHINDUCTOR_CACHE_DIR", folder.join("inductor"))
            .current_dir(folder),
    );
}

/// Holds every output's shape and values against those that Python noted for `model`.
#[track_caller]
fn assert_pythons_numbers(ran: &Ran, folder: &Path, model: &str) {
    assert_eq!(ran.status, Some(0), "{model}: {ran:?}");
    let noted = std::fs::read(folder.join(format!("{model}.json"))).unwrap();
    let expected: Vec<(Vec<i64>, Vec<f64>)> = serde_json::from_slice(&noted).unwrap();
    let results: Vec<&str> = rows(ran, "result").collect();
    assert_eq!(results.len(), expected.len(), "{model}: {ran:?}");
    for (result, (shape, pythons)) in results.iter().zip(&expected) {
        let (our_shape, words) = result.split_once(": ").unwrap();
        let ours: Vec<f64> = words.split(' ').flat_map(str::parse).collect();
        let agree = ours.iter().zip(pythons).all(|(a, b)| (a - b).abs() < 2e-3);
        assert!(
            our_shape == format!("{shape:?}") && ours.len() == pythons.len() && agree,
            "{model}: {result}, and Python has {shape:?}: {pythons:?}"
        );
    }
}

#[track_caller]
fn assert_one_line_error(example: &mut Command, status: i32, naming: &[&str]) {
    let ran = run(example);
    assert!(
        ran.status == Some(status)
            && ran.stderr.lines().count() == 1
            && naming.iter().all(|words| ran.stderr.contains(words)),
        "wanted {naming:?}: {ran:?}"
    );
}

fn rows<'a>(ran: &'a Ran, label: &str) -> impl Iterator<Item = &'a str> {
    let lines = ran.stdout.lines();
    lines.filter_map(move |line| Some(line.strip_prefix(label)?.trim()))
}

fn row<'a>(ran: &'a Ran, label: &str) -> &'a str {
    rows(ran, label)
        .next()
        .unwrap_or_else(|| panic!("no {label}: {ran:?}"))
}
