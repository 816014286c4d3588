//! The wordings of the command line that are peculiar to Windows and macOS.

use torch_link_guard_tests::platforms::macos::Mac;
use torch_link_guard_tests::platforms::text;
use torch_link_guard_tests::platforms::windows::{EXPORT, KEEP_CUDA, cuda_libtorch, libtorch, pe};
use torch_link_guard_tests::*;

use crate::scene::Scene;

const CHECK: &str = "check --library-path @/torch/lib app.exe";
const DOCTOR: &str = "doctor --target x86_64-pc-windows-msvc";

/// Makes `app.exe`, which also makes the calls in `body`.
fn windows_app(scene: &Scene, body: &str, flags: &[&str]) {
    let source = format!(
        "namespace at {{ int get_num_threads(); }} int extra();
        extern \"C\" int start() {{ {body} return at::get_num_threads(); }}"
    );
    let search = format!("/libpath:{}", text(&scene.at("torch/lib")));
    pe(
        &scene.at("app.exe"),
        &source,
        &[&[&search, "torch_cpu.lib", "torch_cuda.lib"], flags].concat(),
    );
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_windows() {
    tool("clang");
    tool("lld-link");
    let scene = Scene::empty();
    cuda_libtorch(&scene.at("torch"));
    libtorch(&scene.at("cpu"), 10, &[]);
    windows_app(&scene, "", &[]);
    scene.snapshot("backend-not-linked.windows", CHECK);
    scene.snapshot(
        "libtorch-cpu-only.windows",
        &format!("LIBTORCH=@/cpu {DOCTOR}"),
    );
    windows_app(&scene, "", &[KEEP_CUDA]);
    scene.snapshot_output("check.windows-tree", &format!("{CHECK} --tree"));
    scene.snapshot_output(
        "bundle.windows",
        "bundle --library-path @/torch/lib app.exe --out dist --dry-run --verbose",
    );
    scene.snapshot("library-not-found.windows", "check app.exe");
    scene.snapshot(
        "library-shadowed.windows-path",
        "check --library-path @/cpu/lib:@/torch/lib app.exe",
    );
    scene.copy("cpu/lib/torch_cpu.dll", "torch_cpu.dll");
    scene.snapshot("library-shadowed.windows-beside-the-program", CHECK);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_windows_runtimes() {
    tool("clang");
    tool("lld-link");
    let scene = Scene::empty();
    cuda_libtorch(&scene.at("torch"));
    let extra = format!("{EXPORT} int extra() {{ return 0; }}");
    for name in ["vcruntime140", "vcruntime140d"] {
        pe(&scene.at(&format!("torch/lib/{name}.dll")), &extra, &[]);
    }
    let with_debug_runtime = |name: &str, function: &str| {
        let source = format!("int extra(); int count; {function}");
        pe(
            &scene.at(&format!("torch/lib/{name}.dll")),
            &source,
            &["vcruntime140d.lib"],
        );
    };
    with_debug_runtime(
        "c10",
        &format!("{EXPORT} int &registered() {{ extra(); return count; }}"),
    );
    with_debug_runtime(
        "torch_cpu",
        &format!("namespace at {{ {EXPORT} int get_num_threads() {{ return extra(); }} }}"),
    );
    windows_app(&scene, "extra();", &[KEEP_CUDA, "vcruntime140.lib"]);
    scene.snapshot("abi-mismatch.windows-runtimes", CHECK);
    scene.snapshot(
        "abi-mismatch.windows-debug-build",
        &format!("LIBTORCH=@/torch {DOCTOR}"),
    );
    scene.remove("torch/lib/vcruntime140d.dll");
    scene.snapshot("library-not-found.windows-runtime", CHECK);
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_macos() {
    let (mac, scene) = (Mac::find(), Scene::empty());
    let lib = mac.libtorch(&scene.at("torch")).join("lib");
    let app = |flags: &[&str]| {
        let source =
            format!("int {NUM_THREADS}(void); int main(void) {{ return {NUM_THREADS}(); }}");
        mac.link(
            &scene.at("app"),
            &source,
            &[&["-L", text(&lib), "-ltorch_cpu"], flags].concat(),
        );
    };
    app(&[]);
    scene.snapshot("library-not-found.macos", "check app");
    app(&["-rpath", text(&lib)]);
    scene.snapshot_output("check.macos-tree", "check --tree app");
    scene.snapshot_output("bundle.macos", "bundle app --out dist --dry-run --verbose");
    scene.snapshot_output(
        "doctor.macos",
        "LIBTORCH=@/torch doctor --target aarch64-apple-darwin",
    );
    mac.link(
        &scene.at("ops/libops.dylib"),
        "void operators(void) {}",
        &[],
    );
    scene.snapshot(
        "backend-not-linked.macos",
        "TORCH_LINK_GUARD_KEEP=@/ops/libops.dylib check app",
    );
}
