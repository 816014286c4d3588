//! What a project commits, what stays on one machine, and builds that need no libtorch.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod backend;
mod nested;
mod nothing_needed;
mod table;

use std::path::Path;

use torch_link_guard_tests::model_files::returning;
use torch_link_guard_tests::*;

const TABLE: &str = "[package.metadata.torch-link-guard]";

/// A project whose libtorch has kernels for an L4, and none for a V100.
fn project(script: &str) -> Workspace {
    Workspace::new(script, |root| libtorch(root, TORCH, CUDA, "75 80 86 90"))
}

fn doctor(app: &Workspace) -> Answer {
    answer(
        cli("doctor")
            .env("LIBTORCH", &app.libtorch)
            .current_dir(app.root.join("app")),
    )
}

fn has_cuda(program: &Path) -> bool {
    mapped(program, &[])
        .unwrap()
        .contains_key("libtorch_cuda.so")
}
