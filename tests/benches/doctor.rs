//! `doctor` in a workspace whose members form a chain, against the `cargo metadata` that it runs.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use torch_link_guard_tests::*;

const ROUNDS: usize = 7;

/// Each member depends on the one before it. The first is torch-sys, and the last a program.
fn chain(root: &Path, length: usize) {
    write(
        root.join("Cargo.toml"),
        "[workspace]\nresolver = '3'\nmembers = ['crates/*']",
    );
    let name = |index| match index {
        0 => "torch-sys".to_owned(),
        _ => format!("member{index}"),
    };
    for index in 0..length {
        let folder = root.join("crates").join(name(index));
        let mut manifest = format!(
            "[package]\nname = '{}'\nversion = '{TCH}.0'\nedition = '2024'\n",
            name(index)
        );
        if let Some(used) = index.checked_sub(1).map(name) {
            manifest += &format!("[dependencies]\n{used}.path = '../{used}'");
        }
        write(folder.join("Cargo.toml"), manifest);
        write(
            folder.join(if index + 1 == length {
                "src/main.rs"
            } else {
                "src/lib.rs"
            }),
            "",
        );
    }
    succeed(
        command("cargo")
            .args(["generate-lockfile", "--offline"])
            .current_dir(root),
    );
}

/// The median of each, in milliseconds. They take turns.
fn measure<const N: usize>(mut commands: [&mut Command; N]) -> [f64; N] {
    let mut times = [[0.0; ROUNDS]; N];
    for round in 0..ROUNDS {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            let start = Instant::now();
            succeed(command);
            times[round] = start.elapsed().as_secs_f64() * 1e3;
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let libtorch = cuda_stand_in(&folder.path().join("torch"));
    println!(
        "| members | doctor | cargo metadata alone | doctor, with Cargo's answer ready |\n|---|---|---|---|"
    );
    let [short, long] = [100, 1000].map(|length| {
        let root = folder.path().join(length.to_string());
        chain(&root, length);
        let doctor = || {
            let mut doctor = cli("doctor");
            doctor
                .arg("--trial=off")
                .current_dir(&root)
                .env("LIBTORCH", &libtorch);
            doctor
        };
        answer(&mut doctor()).warns("guard-not-called", &format!("member{}", length - 1));
        let mut cargo = command(env!("CARGO"));
        cargo
            .args(["metadata", "--no-deps", "--offline"])
            .current_dir(&root);
        write(root.join("answer.json"), succeed(&mut cargo).stdout);
        let replay = write(root.join("replay"), "#!/bin/sh\nexec cat answer.json");
        succeed(command("chmod").arg("+x").arg(&replay));
        let times = measure([&mut doctor(), &mut cargo, doctor().env("CARGO", replay)]);
        println!(
            "| {length} | {} |",
            times.map(|time| format!("{time:.1} ms")).join(" | ")
        );
        times
    });
    let ratios = [0, 1, 2].map(|job| format!("{:.1}", long[job] / short[job]));
    println!("| ratio | {} |", ratios.join(" | "));
}
