//! What the guard adds to a build, and how long `doctor` and a dry run of `setup` take, each beside its yardstick.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use torch_link_guard_tests::*;

/// The median milliseconds of each job, run in turn after one round to warm up.
fn medians<const N: usize>(rounds: usize, jobs: [&dyn Fn() -> Command; N]) -> [f64; N] {
    let time = |job: &dyn Fn() -> Command| {
        let (mut command, start) = (job(), Instant::now());
        succeed(&mut command);
        start.elapsed().as_secs_f64() * 1000.0
    };
    let times: Vec<[f64; N]> = (0..=rounds).map(|_| jobs.map(time)).skip(1).collect();
    std::array::from_fn(|job| median(times.iter().map(|round| round[job]).collect()))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn relink(app: &Workspace, flags: &[&str]) -> Command {
    app.write("app/src/main.rs", MAIN);
    let mut cargo = app.cargo("rustc");
    cargo.arg("--").args(flags);
    cargo
}

/// The wall seconds of cold builds of a tch program, without the guard and with it, taken in turn.
fn cold_builds(wheel: &Path, rounds: usize) -> Vec<[f64; 2]> {
    let folder = scratch();
    let head = format!(
        "[package]\nname = \"cold\"\nversion = \"0.1.0\"\nedition = \"2024\"\n[dependencies]\ntch = \"{TCH}\"\n[build-dependencies]"
    );
    write(
        folder.path().join("Cargo.lock"),
        std::fs::read(repository().join("Cargo.lock")).unwrap(),
    );
    write(
        folder.path().join("src/main.rs"),
        "fn main() { tch::utils::has_cudart(); }",
    );
    let guard = format!(
        "torch-link-guard = {{ git = {:?} }}",
        git_snapshot(&folder.path().join("guard"))
    );
    let seconds = |script: &str, dependency: &str| -> f64 {
        write(
            folder.path().join("Cargo.toml"),
            format!("{head}\n{dependency}\n"),
        );
        write(
            folder.path().join("build.rs"),
            format!("fn main() {{ {script} }}"),
        );
        succeed(command("cargo").arg("fetch").current_dir(folder.path()));
        let _ = std::fs::remove_dir_all(folder.path().join("target"));
        let mut cargo = command("cargo");
        cargo.args(["build", "--offline"]).env("LIBTORCH", wheel);
        let start = Instant::now();
        succeed(cargo.current_dir(folder.path()));
        start.elapsed().as_secs_f64()
    };
    let round = |_| {
        [
            seconds("", ""),
            seconds("torch_link_guard::link();", &guard),
        ]
    };
    (0..rounds).map(round).collect()
}

fn main() {
    let wheel = cuda_wheel();
    if std::env::args().any(|argument| argument == "cold") {
        for [plain, guarded] in cold_builds(&wheel, 2) {
            let longer = 100.0 * (guarded / plain - 1.0);
            println!(
                "cold tch build: {plain:.0} s, and {guarded:.0} s with the guard = {longer:+.1}%"
            );
        }
        return;
    }
    let [guarded, plain] = ["link();", ""].map(|script| Workspace::new(script, |_| wheel.clone()));
    let by_hand = format!("-Clink-arg={KEEP_CUDA},-rpath,{}/lib", wheel.display());
    let with_arguments = |program: &std::ffi::OsStr, arguments: &[&str]| {
        let mut command = command(program);
        command
            .args(arguments)
            .env("LIBTORCH", &wheel)
            .env("PYTHONPATH", wheel.parent().unwrap())
            .current_dir("/");
        command
    };
    let ldd = || with_arguments("ldd".as_ref(), &["-r", guarded.binary().to_str().unwrap()]);
    let [with, without, ldd] = medians(
        101,
        [
            &|| relink(&guarded, &[]),
            &|| relink(&plain, &[&by_hand]),
            &ldd,
        ],
    );
    println!(
        "added to each link: {:.1} ms = {:.2} x ldd -r ({ldd:.1} ms)",
        with - without,
        (with - without) / ldd
    );
    let doctor = || with_arguments(cli_path().as_ref(), &["doctor", "--trial=off"]);
    let project = scratch();
    write(project.path().join("src/main.rs"), "fn main() {}");
    write(
        project.path().join("Cargo.toml"),
        format!("[package]\nname = 'resolved'\nedition = '2024'\n[dependencies]\ntch = '{TCH}'\n"),
    );
    succeed(
        command("cargo")
            .arg("generate-lockfile")
            .current_dir(&project),
    );
    let setup = || {
        let mut setup = with_arguments(cli_path().as_ref(), &["setup", "--dry-run", "--trial=off"]);
        setup.current_dir(&project);
        setup
    };
    let [doctor, setup, import] = medians(
        5,
        [&doctor, &setup, &|| {
            with_arguments("python3".as_ref(), &["-B", "-c", "import torch"])
        }],
    );
    for (name, time) in [("doctor", doctor), ("setup --dry-run", setup)] {
        println!(
            "{name}: {time:.1} ms = {:.3} x import torch ({import:.0} ms)",
            time / import
        );
    }
}
