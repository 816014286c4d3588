//! What a trial costs in time and memory, without a model and with a large one.

use std::process::Command;

use torch_link_guard_tests::*;

const ROUNDS: usize = 5;
/// One tensor holds all the weights, which is the worst case for memory.
const EXPORT: &str =
    "import torch; torch.jit._script.script(torch.nn.Linear(16384, 16384).eval()).save('large.pt')";

/// Returns the seconds that a command takes, and the MiB of its largest process.
fn measure(job: &Command) -> [f64; 2] {
    let mut timed = command(tool("time"));
    timed
        .args(["-f", "%e %M"])
        .arg(job.get_program())
        .args(job.get_args());
    timed.envs(
        job.get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let printed = succeed(timed.current_dir(job.get_current_dir().unwrap())).stderr;
    let (seconds, kibibytes) = printed.lines().last().unwrap().split_once(' ').unwrap();
    [
        seconds.parse().unwrap(),
        kibibytes.parse::<f64>().unwrap() / 1024.0,
    ]
}

fn main() {
    let folder = scratch();
    let python = |script: &str| {
        let mut python = command("python3");
        python.args(["-B", "-c", script]).current_dir(&folder);
        python.env("PYTHONPATH", installed(&current_wheel()));
        python
    };
    let doctor = |flags: &[&str]| {
        let mut doctor = cli("doctor");
        doctor
            .args(flags)
            .env("LIBTORCH", cuda_wheel())
            .current_dir(&folder);
        doctor
    };
    succeed(&mut python(EXPORT));
    let jobs = [
        ("`import torch`", python("import torch")),
        ("`doctor --trial off`", doctor(&["--trial", "off"])),
        ("`doctor`", doctor(&[])),
        (
            "`doctor` with a model of 1 GiB",
            doctor(&["--model", "large.pt"]),
        ),
    ];
    let rounds = Vec::from_iter(
        (0..=ROUNDS)
            .map(|_| jobs.each_ref().map(|(_, job)| measure(job)))
            .skip(1),
    );
    let median = |job: usize, column: usize| {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round[job][column]));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    println!("| job | time | × `import torch` | memory |\n|---|---|---|---|");
    for (index, (name, _)) in jobs.iter().enumerate() {
        let (time, memory) = (median(index, 0), median(index, 1));
        println!(
            "| {name} | {time:.2} s | {:.3} | {memory:.0} MiB |",
            time / median(0, 0)
        );
    }
}
