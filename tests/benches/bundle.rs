//! `bundle` on the real CUDA wheel, against `cp` of the same files. Needs GNU time.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use torch_link_guard_core::files;
use torch_link_guard_core::paths;
use torch_link_guard_tests::*;

const ROUNDS: usize = 5;

/// Seconds, and peak memory in KiB.
fn measure(
    program: impl AsRef<OsStr>,
    out: &Path,
    arguments: impl FnOnce(&mut Command) -> &mut Command,
) -> (f64, u64) {
    let _ = fs::remove_dir_all(out);
    fs::create_dir(out).unwrap();
    // Neither may pay for writing back the other's data.
    succeed(command("sync").arg("--file-system").arg(out));
    let start = Instant::now();
    let ran = succeed(arguments(command("time").arg("--format=%M").arg(program)).arg(out));
    (
        start.elapsed().as_secs_f64(),
        ran.stderr.trim().parse().unwrap(),
    )
}

fn main() {
    tool("time");
    let (torch, folder) = (cuda_wheel(), scratch());
    let app = c_program(
        &folder.path().join("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    let out = folder.path().join("dist");
    let bundle = || {
        measure(cli_path(), &out, |command| {
            command.arg("bundle").arg(&app).arg("--out")
        })
    };

    // This first run also fills the page cache.
    bundle();
    let report = answer(cli("check").arg(&app)).json;
    let libraries = report["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|library| library["path"].as_str());
    let is_bundled = |path: &&Path| out.join(paths::name_of(path)).exists();
    let sources: Vec<&Path> = libraries
        .map(Path::new)
        .chain([app.as_path()])
        .filter(is_bundled)
        .collect();
    assert_eq!(
        sources.len() + 1,
        files::names_in(&out).len(),
        "all but the manifest"
    );
    let size: u64 = sources
        .iter()
        .map(|path| path.metadata().unwrap().len())
        .sum();

    let (mut of_cp, mut of_bundle, mut peak) = (Vec::new(), Vec::new(), 0);
    for _ in 0..ROUNDS {
        of_cp.push(measure("cp", &out, |command| command.args(&sources)).0);
        let (seconds, memory) = bundle();
        of_bundle.push(seconds);
        peak = peak.max(memory);
    }
    println!(
        "{} files, {} MiB, {ROUNDS} rounds",
        sources.len(),
        size >> 20
    );
    let [cp, bundle] = [("cp", of_cp), ("bundle", of_bundle)].map(|(name, mut seconds)| {
        seconds.sort_by(f64::total_cmp);
        println!(
            "{name:<7} median {:.2} s, from {:.2} to {:.2}",
            seconds[ROUNDS / 2],
            seconds[0],
            seconds[ROUNDS - 1]
        );
        seconds[ROUNDS / 2]
    });
    println!(
        "ratio   {:.2}\nmemory  {} MiB at peak",
        bundle / cp,
        peak >> 10
    );
}
