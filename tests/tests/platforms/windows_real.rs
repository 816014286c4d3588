//! The real Windows wheel and NVIDIA's real DLLs, run under Wine with no `PATH`.

use std::fs;
use std::path::{Path, PathBuf};

use torch_link_guard_tests::platforms::windows::{EXPORT, MSVC, Msvc, cuda_libtorch, pe};
use torch_link_guard_tests::platforms::windows_sdk::import_library;
use torch_link_guard_tests::platforms::{quietly, text};
use torch_link_guard_tests::*;

#[test]
#[ignore = "tier windows"]
fn tier_windows_the_wheel_multiplies_matrices_staged_and_bundled() {
    let app = Msvc::new("", |_| installed("wheel-windows").join("torch"));
    let check = |program: &Path| answer(cli("check").args(["--backend", "cpu"]).arg(program));
    app.write("app/src/main.rs", MULTIPLY);
    succeed(&mut app.cargo("build"));
    assert_ne!(app.wine.run(&app.binary(), &[]).status, Some(0));
    check(&app.binary()).fails("library-not-found", "torch_cpu.dll");

    app.script("app", "link();");
    run(&mut app.cargo("build")).refused("libtorch-cpu-only", "CPU-only");
    quietly(run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_BACKEND", "cpu")));
    assert_eq!(app.prints(&[]), PRODUCT);
    check(&app.binary()).quiet();

    succeed(bundle(&app.binary(), &app.path("dist")).args(["--backend", "cpu"]));
    fs::rename(app.path("dist"), app.path("moved")).unwrap();
    let program = app.path("moved").join(app.binary().file_name().unwrap());
    assert_eq!(app.wine.run(&program, &[]).ok().stdout, PRODUCT);
    assert!(!program.with_file_name("torch_python.dll").exists());
    for name in ["libiomp5md.dll", "uv.dll", "c10.dll"] {
        fs::rename(program.with_file_name(name), app.path(name)).unwrap();
        assert_ne!(app.wine.run(&program, &[]).status, Some(0));
        check(&program).fails("library-not-found", name);
        fs::rename(app.path(name), program.with_file_name(name)).unwrap();
    }
}

/// Calls what needs no driver: a kernel is compiled, and the others tell their versions.
const BACKEND: &str = r#"extern "C" {
    int cudaRuntimeGetVersion(int *), cublasGetProperty(int, int *);
    long long cudnnGetVersion();
    int nvrtcCreateProgram(void **, const char *, const char *, int, void *, void *), nvrtcCompileProgram(void *, int, void *);
    }
    namespace at::cuda { EXPORT int warp_size() {
        void *program;
        int cublas = 0, runtime;
        cudaRuntimeGetVersion(&runtime);
        cublasGetProperty(0, &cublas);
        nvrtcCreateProgram(&program, "__global__ void twice(float *x) { *x *= 2; }", "twice.cu", 0, 0, 0);
        return cublas == 13 && cudnnGetVersion() == 92600 && nvrtcCompileProgram(program, 0, 0) == 0 ? 32 : 0;
    } }"#;
const MAIN: &str = r#"unsafe extern "C" { #[link_name = "?warp_size@cuda@at@@YAHXZ"] safe fn warp_size() -> i32; }
    fn main() { bindings::threads(); print!("{}", warp_size()); }"#;
const CUDA: &str = "nvidia/cu13/bin/x86_64";
const CUDNN: &str = "nvidia/cudnn/bin";

/// No CUDA build for Windows can be had, so a stand-in backend lies beside NVIDIA's wheels, as pip installs them.
fn beside_nvidias_wheels(folder: &Path) -> PathBuf {
    let site = folder.join("site-packages");
    let torch = cuda_libtorch(&site.join("torch"));
    for wheels in ["cuda-windows", "cudnn-windows"] {
        succeed(command("cp").arg("-alT").arg(installed(wheels)).arg(&site));
    }
    let used = [
        (CUDA, "cudart64_13"),
        (CUDA, "cublas64_13"),
        (CUDA, "nvrtc64_130_0"),
        (CUDNN, "cudnn64_9"),
    ];
    let libraries = used.map(|(bin, name)| {
        import_library(
            &site.join(format!("{bin}/{name}.dll")),
            &folder.join(format!("{name}.lib")),
        )
    });
    let flags = libraries.each_ref().map(|library| text(library));
    pe(
        &torch.join("lib/torch_cuda.dll"),
        &BACKEND.replace("EXPORT", EXPORT),
        &flags,
    );
    torch
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_nvidias_dlls_are_staged_bundled_and_missed_when_the_program_misses_them() {
    let app = Msvc::new("link();", beside_nvidias_wheels);
    app.write("app/src/main.rs", MAIN);
    quietly(run(&mut app.cargo("build")));
    assert_eq!(app.prints(&[]), "32");

    succeed(&mut bundle(&app.binary(), &app.path("dist")));
    let program = app.path("dist").join(app.binary().file_name().unwrap());
    assert_eq!(app.wine.run(&program, &[]).ok().stdout, "32");
    answer(cli("check").arg(&program)).quiet();
    for (name, code) in [
        ("cublasLt64_13.dll", "library-not-found"),
        ("nvrtc-builtins64_132.dll", "companion-missing"),
        ("cudnn_graph64_9.dll", "companion-missing"),
    ] {
        fs::rename(program.with_file_name(name), app.path(name)).unwrap();
        assert_ne!(app.wine.run(&program, &[]).stdout, "32", "{name}");
        answer(cli("check").arg(&program)).fails(code, name);
        fs::rename(app.path(name), program.with_file_name(name)).unwrap();
    }
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_nvidias_dlls_tell_their_versions() {
    let folder = scratch();
    let torch = beside_nvidias_wheels(folder.path());
    let doctor = |built_against: &str| {
        write(
            torch.join("include/caffe2/core/macros.h"),
            format!("{{\"CUDNN_VERSION\", \"{built_against}\"}},"),
        );
        answer(
            cli("doctor")
                .args(["--target", MSVC])
                .env("LIBTORCH", &torch)
                .current_dir(&folder),
        )
    };
    let found = doctor("9.20.0").quiet().json;
    assert_eq!(found["cudnn"]["version"], "9.26.0");
    assert!(
        found["cuda"]["version"]
            .as_str()
            .unwrap()
            .starts_with("13.2"),
        "{found:#}"
    );
    doctor("9.30.0").fails("cudnn-version-mismatch", "9.26.0");
    let part = "cudnn_engines_tensor_ir64_9.dll";
    fs::remove_file(torch.with_file_name(CUDNN).join(part)).unwrap();
    doctor("9.20.0").fails("companion-missing", part);
}
