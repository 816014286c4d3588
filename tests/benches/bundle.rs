//! `bundle` on the real CUDA wheel, against `cp` and `sync` of the same files. Then it measures `bundle` again with
//! another program, and `check` on the folder against reading it. It needs GNU time.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use torch_link_guard_loader::{files, paths};
use torch_link_guard_tests::*;

const ROUNDS: usize = 5;
/// How many files the user keeps in the bundle's top, and as many again in a subfolder.
const USERS_FILES: usize = 50_000;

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

    let shell = |script: &str, files: &[&Path]| {
        measure("sh", &out, |command| {
            command.args(["-ec", script, "sh"]).args(files)
        })
        .0
    };
    let (mut rounds, mut peak) = (Vec::new(), 0);
    for round in 0..ROUNDS {
        empty_out();
        let cp = shell(r#"cp "$@"; sync"#, &sources);
        empty_out();
        let (first, memory) = bundle();
        peak = peak.max(memory);
        program(&format!("return {round};"));
        let again = bundle().0;
        let cat = shell(r#"cat "$1"/* >/dev/null"#, &[]);
        let check = measure(cli_path(), &out, |command| command.arg("check")).0;
        fs::create_dir(out.join("data")).unwrap();
        for number in 0..USERS_FILES {
            fs::write(out.join(number.to_string()), "").unwrap();
            fs::write(out.join(format!("data/{number}")), "").unwrap();
        }
        program("");
        rounds.push([cp, first, again, bundle().0, cat, check]);
    }
    println!(
        "{} files, {} MiB, {ROUNDS} rounds",
        sources.len(),
        size >> 20
    );
    let mut column = 0;
    let names = ["cp, sync", "bundle", "again", "crowded", "cat", "check"];
    let [cp, first, again, crowded, cat, check] = names.map(|name| {
        let mut seconds = Vec::from_iter(rounds.iter().map(|round| round[column]));
        column += 1;
        seconds.sort_by(f64::total_cmp);
        let (median, least, most) = (seconds[ROUNDS / 2], seconds[0], seconds[ROUNDS - 1]);
        println!("{name:<9} median {median:.3} s, from {least:.3} to {most:.3}");
        median
    });
    println!("bundle    {:.2} x cp and sync", first / cp);
    println!("again     {:.3} x the first bundle", again / first);
    println!(
        "crowded   {:.3} x the first bundle, among {} other files",
        crowded / first,
        2 * USERS_FILES
    );
    println!("check     {:.2} x cat", check / cat);
    println!("memory    {} MiB at peak", peak >> 10);
}
