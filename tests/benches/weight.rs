//! The CPU time and the disk space that compiling the guard costs its user, beside those of the last release.

use std::path::Path;
use std::process::Command;

use torch_link_guard_tests::*;

const RELEASED_COMMIT: &str = "f3c4370";
const ROUNDS: usize = 3;

/// Writes an empty program whose build script links the guard.
fn write_project(project: &Path, dependency: &str) {
    let manifest = format!(
        "[package]\nname = \"cold\"\nedition = \"2024\"\n[workspace]\n[build-dependencies]\ntorch-link-guard = {{ {dependency} }}\n"
    );
    write(project.join("Cargo.toml"), manifest);
    write(project.join("src/main.rs"), "fn main() {}");
    write(
        project.join("build.rs"),
        "fn main() { if std::hint::black_box(false) { torch_link_guard::link() } }",
    );
    std::fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    succeed(command("cargo").arg("fetch").current_dir(project));
}

/// Runs a command, and adds up the numbers that it prints.
fn sum_of_output(command: &mut Command) -> f64 {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8_lossy(&output.stdout);
    let numbers = text.split_whitespace().map(str::parse::<f64>);
    numbers.flatten().sum()
}

/// Builds a project on the first CPU, and returns the CPU seconds and the MiB of `target`.
fn cold_build(project: &Path) -> [f64; 2] {
    let target = project.join("target");
    let script =
        "TIMEFORMAT='%U %S'; { time taskset --cpu-list 0 cargo build --offline --quiet; } 2>&1";
    let mut shell = command("bash");
    shell.args(["-c", script]).current_dir(project);
    let seconds = sum_of_output(shell.env("CARGO_TARGET_DIR", &target).env("LC_ALL", "C"));
    let mebibytes = sum_of_output(command("du").args(["-sm", "target"]).current_dir(project));
    std::fs::remove_dir_all(target).unwrap();
    [seconds, mebibytes]
}

fn main() {
    let folder = scratch();
    let current = format!("git = {:?}", git_snapshot(&folder.path().join("guard")));
    let history = format!("file://{}", repository().display());
    let guards = [
        (
            "release",
            format!("git = {history:?}, rev = {RELEASED_COMMIT:?}"),
        ),
        ("default-features", current.clone()),
        (
            "no-default-features",
            format!("{current}, default-features = false"),
        ),
    ];
    for (name, dependency) in &guards {
        write_project(&folder.path().join(name), dependency);
    }
    for round in 1..=ROUNDS {
        // The speed of a virtual CPU drifts by a third within minutes. Builds that share one CPU at the same time
        // get the same speed, so their ratio repeats.
        let costs = std::thread::scope(|scope| {
            let builds = guards.each_ref().map(|(name, _)| {
                let project = folder.path().join(name);
                scope.spawn(move || cold_build(&project))
            });
            builds.map(|build| build.join().unwrap())
        });
        for ([seconds, mebibytes], (name, _)) in costs.iter().zip(&guards) {
            let (time, space) = (seconds / costs[0][0], mebibytes / costs[0][1]);
            println!(
                "round {round}, {name}: {seconds:.1} CPU seconds ({time:.2} x), {mebibytes} MiB ({space:.2} x)"
            );
        }
    }
}
