//! What the guard adds to a build, and how long `doctor` and a dry run of `setup` take, each beside its yardstick.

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

fn main() {
    let wheel = cuda_wheel();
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
