//! Models against the real libtorch, with real loading as the oracle.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod behaviour;
mod building;
mod files;
mod hugging_face;
mod limits;
mod loaders;
mod packages;
mod registry;
mod zoo;

use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::*;

fn source(name: &str) -> PathBuf {
    repository().join("tests/tests/models/sources").join(name)
}

/// Has PyTorch and torchvision.
fn python(folder: &Path) -> Command {
    let packages = [&current_wheel(), "torchvision-0.29.2"].map(installed);
    let mut python = command("python3");
    python.args(["-B", "-W", "ignore"]).current_dir(folder);
    python.env("PYTHONPATH", std::env::join_paths(packages).unwrap());
    python
}

fn cxx(torch: &Path) -> Command {
    let mut compiler = command("g++");
    compiler
        .args(["-std=c++20", "-isystem"])
        .arg(torch.join("include"));
    compiler
}

/// A file that `samples.py` writes.
fn sample(name: &str) -> PathBuf {
    let folder = shared_folder("model-samples", |folder| {
        succeed(python(folder).arg(source("samples.py")));
    });
    folder.join(name)
}

fn doctor(torch: &Path, model: &Path) -> Command {
    let mut doctor = cli("doctor");
    doctor.args(["--driver", "595", "--model"]).arg(model);
    doctor.env("LIBTORCH", torch).current_dir("/");
    doctor
}

fn check(program: &Path, model: &Path) -> Command {
    let mut check = cli("check");
    check.arg(program).arg("--model").arg(model);
    check
}

/// A twin of a real wheel below `folder`, with one of the installed releases of torchvision or none.
fn site_with(folder: &Path, wheel: &str, torchvision: Option<&str>) -> PathBuf {
    use torch_link_guard_loader::files::expand;
    let site = folder.join("site");
    std::fs::create_dir_all(&site).unwrap();
    let own =
        ["torch", "nvidia", "torch-*.dist-info"].map(|pattern| expand(&installed(wheel), pattern));
    let added = torchvision.map(|name| expand(&installed(name), "torchvision*"));
    succeed(
        command("cp")
            .arg("-al")
            .args(own.concat())
            .args(added.unwrap_or_default())
            .arg(&site),
    );
    site.join("torch")
}
