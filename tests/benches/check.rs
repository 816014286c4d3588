//! `check` beside `ldd` and libtree on the real wheel, and how its time grows with the libraries.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use torch_link_guard_tests::*;

const ROUNDS: usize = 5;
/// The kernel reports CPU time in hundredths of a second, so it is read around several runs.
const RUNS_PER_ROUND: usize = 20;

struct Job {
    title: String,
    words: Vec<PathBuf>,
    wall: Vec<f64>,
    cpu: f64,
}

impl Job {
    fn new(title: &str, program: impl AsRef<OsStr>, flags: &[&str], file: &Path) -> Self {
        let words = [program.as_ref()]
            .into_iter()
            .chain(flags.iter().map(OsStr::new))
            .chain([file.as_ref()]);
        Self {
            title: title.to_owned(),
            words: words.map(PathBuf::from).collect(),
            wall: Vec::new(),
            cpu: 0.0,
        }
    }

    fn once(&self) -> f64 {
        let mut command = command(&self.words[0]);
        let start = Instant::now();
        assert!(
            command
                .args(&self.words[1..])
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success(),
            "{command:?}"
        );
        start.elapsed().as_secs_f64() * 1000.0
    }

    fn round(&mut self) {
        let before = cpu_of_children();
        let times: Vec<f64> = (0..RUNS_PER_ROUND).map(|_| self.once()).collect();
        self.cpu += (cpu_of_children() - before) / (ROUNDS * RUNS_PER_ROUND) as f64;
        self.wall.extend(times);
        self.wall.sort_by(f64::total_cmp);
    }

    fn median(&self) -> f64 {
        self.wall[self.wall.len() / 2]
    }

    /// The smallest data segment that it runs in: its heap and writable data. The resident size
    /// would also count the pages of mapped files, which belong to the page cache.
    fn heap_mebibytes(&self) -> f64 {
        let runs_within = |kibibytes: u32| {
            let script = format!(r#"ulimit -c 0 && ulimit -d {kibibytes} && exec "$@""#);
            let ran = run(command("sh").args(["-c", &script, "sh"]).args(&self.words));
            ran.status == Some(0) && ran.stderr.is_empty()
        };
        let limits: Vec<u32> = (64..1 << 20).step_by(64).collect();
        let smallest = limits[limits.partition_point(|&limit| !runs_within(limit))];
        f64::from(smallest) / 1024.0
    }
}

/// In milliseconds.
fn cpu_of_children() -> f64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.rsplit(')')
        .next()
        .unwrap()
        .split(' ')
        .skip(14)
        .take(2)
        .map(|ticks| 10.0 * ticks.parse::<f64>().unwrap())
        .sum()
}

/// Takes turns, so that a busy machine slows all alike. The ratios are to the first job.
fn compare(heading: &str, jobs: &mut [Job]) {
    jobs.iter().for_each(|job| _ = job.once());
    (0..ROUNDS).for_each(|_| jobs.iter_mut().for_each(Job::round));
    println!("\n{heading:<28} wall ms   ratio   CPU ms   ratio  heap MiB");
    for job in &*jobs {
        let (wall, cpu, heap) = (job.median(), job.cpu, job.heap_mebibytes());
        let (wall_ratio, cpu_ratio) = (wall / jobs[0].median(), cpu / jobs[0].cpu);
        println!(
            "{:<28} {wall:7.1} {wall_ratio:7.2} {cpu:8.1} {cpu_ratio:7.2} {heap:9.1}",
            job.title
        );
    }
}

/// Libraries in a row, each of which imports 100 functions from the one before.
fn chain(folder: &Path, count: usize) -> Vec<PathBuf> {
    let (below, own) = (
        "extern int f0000_N(void);",
        "int f0001_N(void) { return f0000_N(); }",
    );
    let source: String = (0..100)
        .map(|number| [below, own].concat().replace('N', &number.to_string()))
        .collect();
    let object = std::fs::read(compile(
        "gcc",
        &folder.join("template.o"),
        &source,
        &["-c", "-fPIC"],
    ))
    .unwrap();
    shared_library(
        &folder.join("lib0.so"),
        &source.replace(";int f0001", ";int f0000"),
        &[],
    );
    let link = |number: usize| {
        // Renaming in the object file spares a compilation for each library.
        let mut object = object.clone();
        for at in 0..object.len() - 6 {
            if let [b'f', b'0', b'0', b'0', digit @ (b'0' | b'1'), b'_'] = object[at..at + 6] {
                object[at + 1..at + 5].copy_from_slice(
                    format!("{:04}", number - usize::from(b'1' - digit)).as_bytes(),
                );
            }
        }
        let (name, below) = (format!("lib{number}.so"), format!("lib{}.so", number - 1));
        let mut ld = command("ld");
        ld.args(["-shared", "-rpath", "$ORIGIN", "-o", &name])
            .arg(write(folder.join("renamed.o"), object))
            .arg(below);
        succeed(ld.current_dir(folder));
        folder.join(name)
    };
    (1..=count).map(link).collect()
}

fn main() {
    let (torch, folder) = (cuda_wheel(), tempfile::tempdir().unwrap());
    let app = c_program(
        &folder.path().join("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    let mut jobs = vec![
        Job::new("ldd -r", "ldd", &["-r"], &app),
        Job::new("check", cli_path(), &["check"], &app),
        Job::new("ldd (no symbols)", "ldd", &[], &app),
    ];
    jobs.push(Job::new("libtree (no symbols)", tool("libtree"), &[], &app));
    compare(&format!("PyTorch {TORCH} wheel"), &mut jobs);
    let libraries = chain(folder.path(), 500);
    let of = |count: usize| {
        Job::new(
            &format!("check, {count} libraries"),
            cli_path(),
            &["check", "--backend=auto"],
            &libraries[count - 1],
        )
    };
    compare("Scaling", &mut [of(50), of(500)]);
}
