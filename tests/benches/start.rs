//! What `Load::IfGpu` costs at start, against a program for the CPU and one with the backend linked.

use std::path::{Path, PathBuf};
use std::time::Instant;

use torch_link_guard_tests::*;

const ROUNDS: usize = 21;

/// Returns the seconds and the MiB of one run.
fn measure(program: &Path, driver: Option<&Path>) -> [f64; 2] {
    let mut timed = command(tool("time"));
    timed.args(["-f", "%M"]).arg(program).env_clear();
    timed.envs(driver.map(|folder| ("LD_LIBRARY_PATH", folder)));
    let start = Instant::now();
    let kibibytes: f64 = succeed(&mut timed).stderr.trim().parse().unwrap();
    [start.elapsed().as_secs_f64(), kibibytes / 1024.0]
}

fn main() {
    let app = Workspace::new("link();", |_| cuda_wheel());
    app.write(
        "app/src/main.rs",
        "fn main() { assert!(bindings::threads() > 0); }",
    );
    let built = |name: &str, value: &str| -> PathBuf {
        succeed(
            app.cargo("build")
                .env(format!("TORCH_LINK_GUARD_{name}"), value),
        );
        std::fs::copy(app.binary(), app.path(value)).unwrap();
        app.path(value)
    };
    let (cpu, always, if_gpu) = (
        built("BACKEND", "cpu"),
        built("LOAD", "always"),
        built("LOAD", "if-gpu"),
    );
    let driver = shared_library(
        &app.path("driver/libcuda.so.1"),
        "int cuInit(unsigned flags) { return 100; }",
        &[],
    );
    let jobs = [
        ("`Backend::Cpu`", &cpu, None),
        ("`Load::IfGpu`, without a driver", &if_gpu, None),
        ("`Load::Always`, with a driver", &always, driver.parent()),
        ("`Load::IfGpu`, with a driver", &if_gpu, driver.parent()),
    ];
    let round = |_| jobs.map(|(_, program, driver)| measure(program, driver));
    let rounds = Vec::from_iter((0..=ROUNDS).map(round).skip(1));
    let median = |job: usize, column: usize| {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round[job][column]));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    println!("| program | time | memory | against the row above |\n|---|---|---|---|");
    for (index, (name, ..)) in jobs.iter().enumerate() {
        let ratio = |column: usize| median(index, column) / median(index - 1, column);
        let ratios = (index % 2 == 1).then(|| format!("{:.3} and {:.3}", ratio(0), ratio(1)));
        println!(
            "| {name} | {:.3} s | {:.0} MiB | {} |",
            median(index, 0),
            median(index, 1),
            ratios.unwrap_or_default()
        );
    }

    let report =
        answer(bundle(&if_gpu, &app.path("dist")).args(["--gpu-dir=cuda", "--dry-run"])).passes();
    let size = |key: &str| report.json["sizes"][key].as_u64().unwrap() >> 20;
    println!(
        "\nThe bundle takes {} MiB, and {} MiB without its GPU part.",
        size("total"),
        size("without_gpu_part")
    );
}
