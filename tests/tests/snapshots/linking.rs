//! What the linker left out, and which libtorch wins.

use torch_link_guard_tests::*;

use crate::scene::Scene;

const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,@/torch/lib";
const RUNPATH: &str = "-Wl,--enable-new-dtags,-rpath,@/torch/lib";

#[test]
fn backend_not_linked() {
    let scene = Scene::new();
    scene.good_app("");
    scene.library("ops/libops.so", "void operators(void) {}", "");
    scene.snapshot(
        "backend-not-linked.kept-library",
        "TORCH_LINK_GUARD_KEEP=@/ops/libops.so check app",
    );
    scene.app(&format!("-ltorch_cpu {RPATH}"));
    scene.snapshot("backend-not-linked.cuda", "check app");
    scene.snapshot(
        "backend-not-linked.allowed",
        "check --allow backend-not-linked app",
    );
    scene.library("torch/lib/libtorch_cuda.so", "", "");
    scene.snapshot("backend-not-linked.no-exports", "check app");
    scene.plain_app(
        "const char type[] = \"N3c105ErrorE\"; int main(void) {}",
        "",
    );
    scene.snapshot("backend-not-linked.static", "check app");
}

#[test]
fn other_backends() {
    let scene = Scene::empty();
    stand_in_libtorch(&scene.at("torch"), TORCH, None);
    scene.app(&format!("-ltorch_cpu {RPATH}"));
    scene.snapshot("libtorch-cpu-only.check", "check app");
    scene.snapshot("libtorch-cpu-only.doctor", "LIBTORCH=@/torch doctor");
    scene.snapshot_output("check.cpu-accepted", "check --backend auto app");
    stand_in_libtorch(&scene.at("torch"), TORCH, Some("hip"));
    scene.snapshot("backend-not-linked.rocm", "check app");
    scene.snapshot(
        "libtorch-cpu-only.other-backend",
        "check --backend cuda app",
    );
}

#[test]
fn without_libtorch() {
    let scene = Scene::empty();
    scene.plain_app("int main(void) {}", "");
    scene.snapshot("libtorch-not-linked.plain-program", "check app");
    scene.plain_app(
        "int main(void) {}",
        "-Wl,--dynamic-linker,/lib/ld-musl-x86_64.so.1",
    );
    scene.snapshot("loader-unknown.musl", "check app");
    // A loader that no host has, and the number of AArch64 in the header.
    scene.plain_app(
        "int main(void) {}",
        "-Wl,--dynamic-linker,/lib/ld-linux-absent.so.1",
    );
    let mut program = std::fs::read(scene.at("app")).unwrap();
    program[18] = 183;
    scene.write("app", program);
    scene.snapshot(
        "sysroot-missing.no-system-libraries",
        "check --backend auto app",
    );
}

#[test]
fn shadowed_by_the_environment() {
    let scene = Scene::new();
    stand_in_libtorch(&scene.at("cpu"), "2.10.0", None);
    scene.copy("torch", "copy");
    scene.app(&format!("{THROUGH_LIBTORCH} {RUNPATH}"));
    scene.snapshot(
        "library-shadowed.library-path",
        "LD_LIBRARY_PATH=@/cpu/lib check app",
    );
    scene.snapshot(
        "library-shadowed.identical-copy",
        "LD_LIBRARY_PATH=@/copy/lib check app",
    );
    scene.good_app("");
    scene.snapshot(
        "library-shadowed.preload",
        "LD_PRELOAD=@/cpu/lib/libtorch_cpu.so check app",
    );
    scene.snapshot(
        "library-shadowed.doctor",
        "LD_PRELOAD=@/cpu/lib/libtorch_cpu.so LIBTORCH=@/torch doctor",
    );
}

#[test]
fn shadowed_by_a_search_path() {
    let scene = Scene::new();
    stand_in_libtorch(&scene.at("cpu"), "2.10.0", None);
    let both = format!("-Wl,-rpath,@/cpu/lib {RPATH}");
    scene.app(&format!("{THROUGH_LIBTORCH} {both}"));
    scene.snapshot("library-shadowed.earlier-rpath", "check app");
    scene.app(&format!("{KEEP_CUDA} {both}"));
    scene.snapshot("library-shadowed.two-installs", "check app");
    scene.remove("cpu/lib/libtorch_cpu.so");
    scene.app(&format!("{KEEP_CUDA} -lc10 {both}"));
    scene.snapshot("library-shadowed.stray-part", "check app");
}

#[test]
fn shadowed_by_the_system() {
    let scene = Scene::new();
    scene.add_glibc();
    for folder in ["lib64", "usr/lib"] {
        scene.library(
            &format!("{folder}/libc10.so"),
            "int c10(void) { return 1; }",
            "",
        );
    }
    scene.good_app("");
    scene.remove("torch/lib/libc10.so");
    // Which of the two is searched first depends on the host's loader.
    let text = scene
        .transcript("check --sysroot @ app")
        .replace("/lib64/", "/usr/lib/");
    scene.snapshot_text("library-shadowed.system-folder", &text);
}

#[test]
fn a_bundle_that_reaches_outside_itself() {
    let scene = Scene::empty();
    scene.install("in/deep/torch");
    // From the work folder, though not from the install, this leads to a companion.
    scene.library(
        "in/deep/torch/lib/libmkl_core.so",
        "",
        "-Wl,-rpath,$ORIGIN:$ORIGIN/../../../lure",
    );
    for kernels in [
        "in/deep/torch/lib/libmkl_def.so",
        "in/deep/torch/lib/libmkl_vml_def.so",
        "lure/libmkl_avx2.so",
    ] {
        scene.library(kernels, "", "");
    }
    scene.app_for(
        "in/deep/torch",
        &format!("{KEEP_CUDA} -lmkl_core -Wl,--disable-new-dtags,-rpath,@/in/deep/torch/lib"),
    );
    scene.snapshot_output("library-shadowed.bundle", "bundle app --out dist");
}
