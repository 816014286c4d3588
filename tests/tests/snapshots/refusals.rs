//! Files that are all there, and that still will not work together.

use torch_link_guard_tests::*;

use crate::scene::Scene;

#[test]
fn symbol_clash() {
    let scene = Scene::new();
    let source =
        format!("int dgemm_(void) {{ return 1; }} int {NUM_THREADS}(void) {{ return dgemm_(); }}");
    scene.library("torch/lib/libtorch_cpu.so", &source, "");
    let search = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/torch/lib";
    scene.library("libblas.so", "int dgemm_(void) { return 0; }", "");
    scene.app(&format!("-Wl,--no-as-needed -lblas {KEEP_CUDA} {search}"));
    scene.snapshot("symbol-clash.link-order", "check app");
    scene.good_app("");
    scene.snapshot("symbol-clash.preload", "LD_PRELOAD=@/libblas.so check app");
    scene.write("own.c", "int dgemm_(void) { return 0; }");
    scene.good_app("@/own.c");
    scene.snapshot("symbol-clash.in-the-program", "check app");
}

#[test]
fn library_unloadable() {
    let scene = Scene::empty();
    scene.library("libinner.so", "", "-Wl,-z,nodlopen");
    scene.library("libplugin.so", "", &format!("-linner {ORIGIN}"));
    scene.snapshot(
        "library-unloadable.nodlopen",
        "check --backend auto libplugin.so",
    );
    scene.library(
        "libinner.so",
        "__thread char buffer[8192]; char *get(void) { return buffer; }",
        "-ftls-model=initial-exec",
    );
    scene.snapshot(
        "library-unloadable.static-tls",
        "check --backend auto libplugin.so",
    );
}
