//! `Load::IfGpu`: programs that open the backend only on a machine with a driver.

mod bundling;
mod linking;
mod starting;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::*;

const CALL: &str = "Guard::new().load(Load::IfGpu).link();";
const SWITCH: &str = "TORCH_LINK_GUARD_GPU_BACKEND";
const BACKEND: &str = "libtorch_cuda.so";

/// Prints the start-up check's verdict, and then the memory map.
const CHECKING_MAIN: &str = r#"#![forbid(unsafe_code)]
fn main() {
    assert!(bindings::threads() > 0);
    match include!(env!("TORCH_LINK_GUARD_STARTUP")) {
        Ok(_) => println!("sound"),
        Err(error) => println!("{} {}", error.is_backend_missing(), error.to_string().replace('/', "|")),
    }
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
}"#;

/// A libtorch whose backend needs cuBLAS from a folder that only the guard knows, and opens a companion.
fn with_cublas(root: &Path) -> PathBuf {
    let (lib, cuda) = (cuda_stand_in(root).join("lib"), root.join("../cuda/lib"));
    shared_library(&cuda.join("libcublasLt.so.13"), "int lt;", &[]);
    shared_library(
        &cuda.join("libcublas.so.13"),
        "int blas;",
        &["-l:libcublasLt.so.13"],
    );
    let source = r#"int _ZN2at4cuda9warp_sizeEv(void) { return 32; } const char name[] = "libtorch_cuda_linalg.so";"#;
    let (search, own) = (format!("-L{}", cuda.display()), runpath("$ORIGIN".as_ref()));
    shared_library(
        &lib.join(BACKEND),
        source,
        &[&own, &search, "-ltorch_cpu", "-l:libcublas.so.13"],
    );
    shared_library(
        &lib.join("libtorch_cuda_linalg.so"),
        "int solve;",
        &[&own, "-ltorch_cuda"],
    );
    root.to_owned()
}

fn build(app: &Workspace) -> Command {
    let mut cargo = app.cargo("build");
    cargo.env("CUDA_HOME", app.path("cuda"));
    cargo
}

fn built(script: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Workspace {
    let app = Workspace::new(script, libtorch);
    app.write("app/src/main.rs", CHECKING_MAIN);
    run(&mut build(&app)).quiet();
    app
}

fn on_laptop(program: &Path) -> Command {
    let mut start = command(program);
    start.env_clear();
    start
}

fn on_server(app: &Workspace, program: &Path) -> Command {
    let mut start = on_laptop(program);
    start.env("LD_LIBRARY_PATH", stand_in_driver(&app.path("driver")));
    start
}

/// Runs a program that must print nothing but its memory map, and returns the files in that.
#[track_caller]
fn loaded(start: &mut Command) -> BTreeMap<String, PathBuf> {
    let ran = succeed(start);
    assert!(
        ran.stderr.is_empty() && !ran.stdout.starts_with("true"),
        "{ran:?}"
    );
    files_in_map(&ran.stdout)
}

#[track_caller]
fn assert_loads_by_machine(app: &Workspace, program: &Path) {
    let without = loaded(&mut on_laptop(program));
    let is_for_gpu =
        |name: &&String| name.starts_with("libtorch_cuda") || name.starts_with("libcublas");
    let strays = Vec::from_iter(without.keys().filter(is_for_gpu));
    assert!(
        without.keys().any(|name| name.starts_with("libtorch_cpu")) && strays.is_empty(),
        "{without:?}"
    );
    let with = loaded(&mut on_server(app, program));
    assert!(
        with.keys().any(|name| name.starts_with("libtorch_cuda")),
        "{with:?}"
    );
}

/// Asserts that a program goes on with the CPU, and that its one line and its start-up check give this cause.
#[track_caller]
fn assert_says_why(start: &mut Command, cause: &str) {
    let ran = succeed(start);
    let verdict = ran.stdout.lines().next().unwrap();
    assert!(
        ran.stderr.lines().count() == 1
            && ran.stderr.contains(cause)
            && ran.stderr.contains("using the CPU"),
        "{ran:?}"
    );
    assert!(
        verdict.starts_with("true [backend-not-linked]") && verdict.contains(cause),
        "{verdict}"
    );
    let forced = run(start.env(SWITCH, "on"));
    assert!(
        forced.status == Some(1) && forced.stdout.is_empty() && forced.stderr.contains(cause),
        "{forced:?}"
    );
}
