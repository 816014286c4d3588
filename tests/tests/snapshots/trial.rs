//! The trial's messages.

use torch_link_guard_tests::{FOR_TRIAL, NUM_THREADS};

use crate::scene::Scene;

#[test]
fn trials() {
    let scene = Scene::new();
    for (name, body) in [
        (
            "trial-failed.known-message",
            "puts(\"Only a single TORCH_LIBRARY can be used\"); exit(0);",
        ),
        ("trial-failed.crash", "abort();"),
        ("trial-unverified.killed", "raise(9);"),
    ] {
        let source = format!(
            "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>
            int op; __attribute__((constructor)) static void start(void) {{ {body} }}"
        );
        scene.library("libops.so", &source, "");
        scene.snapshot(name, "LIBTORCH=@/torch doctor --keep ./libops.so");
    }
    scene.good_app("");
    scene.snapshot_output("check.trial", "check --trial program app");
    scene.snapshot(
        "trial-unverified.skipped",
        "check --trial program --sysroot / app",
    );

    scene.library(
        "torch/lib/libengine.so",
        &format!("int {NUM_THREADS}(void) {{ return 1; }} {FOR_TRIAL}"),
        "",
    );
    scene.good_app("-Wl,--no-as-needed -lengine");
    scene.snapshot("symbol-clash.two-libtorchs", "check app");
}
