//! The CPU time and the disk space that compiling the guard costs its user, beside those of the last release.

use std::path::Path;

use torch_link_guard_tests::*;

const RELEASED_COMMIT: &str = "f3c4370";
const ROUNDS: usize = 3;

/// Returns the CPU seconds that this process's finished children have used so far.
fn children_cpu_seconds() -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let status = std::fs::read_to_string("/proc/self/stat").unwrap();
    // After the program's name, cutime and cstime are the 14th and 15th fields.
    let fields = status.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: f64 = fields
        .skip(13)
        .take(2)
        .map(|field| field.parse::<f64>().unwrap())
        .sum();
    ticks / TICKS_PER_SECOND
}

/// Builds an empty program whose build script links the guard, and returns the CPU seconds and the MiB of `target`.
fn cold_build(project: &Path, dependency: &str) -> [f64; 2] {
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
    let (target, before) = (project.join("target"), children_cpu_seconds());
    let mut cargo = command("cargo");
    cargo
        .args(["build", "--offline"])
        .env("CARGO_TARGET_DIR", &target);
    succeed(cargo.current_dir(project));
    let seconds = children_cpu_seconds() - before;
    let usage = command("du")
        .arg("-sm")
        .arg(&target)
        .output()
        .unwrap()
        .stdout;
    std::fs::remove_dir_all(target).unwrap();
    let mebibytes = String::from_utf8_lossy(&usage)
        .split('\t')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    [seconds, mebibytes]
}

fn main() {
    let folder = scratch();
    let current = format!("git = {:?}", git_snapshot(&folder.path().join("guard")));
    let history = format!("file://{}", repository().display());
    let guards = [
        (
            "the release",
            format!("git = {history:?}, rev = {RELEASED_COMMIT:?}"),
        ),
        ("default features", current.clone()),
        (
            "default-features = false",
            format!("{current}, default-features = false"),
        ),
    ];
    let project = folder.path().join("project");
    // Other work on the machine only ever adds time, so the fastest round is the one that repeats.
    let mut least = [[f64::MAX; 2]; 3];
    for _ in 0..ROUNDS {
        for (best, (_, dependency)) in least.iter_mut().zip(&guards) {
            let [seconds, mebibytes] = cold_build(&project, dependency);
            *best = [best[0].min(seconds), best[1].min(mebibytes)];
        }
    }
    for ([seconds, mebibytes], (title, _)) in least.iter().zip(&guards) {
        let (time, space) = (seconds / least[0][0], mebibytes / least[0][1]);
        println!("{title}: {seconds:.1} CPU seconds ({time:.2} x), {mebibytes} MiB ({space:.2} x)");
    }
}
