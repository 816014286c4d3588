//! `bundle` on the real CUDA wheel, against `cp` of the same files, and again with another program. Needs GNU time.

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
    let program = |body: &str| {
        let flags = [KEEP_CUDA, &rpath(&torch.join("lib"))];
        c_program(&folder.path().join("app"), &torch, &flags, body)
    };
    let (app, out) = (program(""), folder.path().join("dist"));
    let empty_out = || {
        let _ = fs::remove_dir_all(&out);
        fs::create_dir(&out).unwrap();
        let _ = fs::remove_dir_all(folder.path().join("bundles"));
    };
    let bundle = || {
        measure(cli_path(), &out, |command| {
            command.env("TORCH_LINK_GUARD_CACHE", folder.path());
            command.arg("bundle").arg(&app).arg("--out")
        })
    };

    // This first run also fills the page cache.
    empty_out();
    bundle();
    let report = answer(cli("check").arg(&app)).json;
    let libraries = report["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|library| library["path"].as_str());
    let is_bundled = |path: &&Path| out.join(paths::name_of(path)).exists();
    let top = torch.join("lib/libtorch.so");
    let sources: Vec<&Path> = libraries
        .map(Path::new)
        .chain([app.as_path(), &top])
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

    let (mut of_cp, mut of_bundle, mut of_again, mut peak) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    for round in 0..ROUNDS {
        empty_out();
        of_cp.push(measure("cp", &out, |command| command.args(&sources)).0);
        empty_out();
        let (seconds, memory) = bundle();
        of_bundle.push(seconds);
        peak = peak.max(memory);
        program(&format!("return {round};"));
        of_again.push(bundle().0);
    }
    println!(
        "{} files, {} MiB, {ROUNDS} rounds",
        sources.len(),
        size >> 20
    );
    let [cp, bundle, again] =
        [("cp", of_cp), ("bundle", of_bundle), ("again", of_again)].map(|(name, mut seconds)| {
            seconds.sort_by(f64::total_cmp);
            println!(
                "{name:<7} median {:.3} s, from {:.3} to {:.3}",
                seconds[ROUNDS / 2],
                seconds[0],
                seconds[ROUNDS - 1]
            );
            seconds[ROUNDS / 2]
        });
    println!(
        "bundle  {:.2} x cp\nagain   {:.3} x the first bundle\nmemory  {} MiB at peak",
        bundle / cp,
        again / bundle,
        peak >> 10
    );
}
