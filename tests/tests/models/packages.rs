//! AOTInductor packages, with libtorch's own loader as the oracle.

use super::*;

const LOADER: &str = "#include <cstdio>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
int main(int, char **words) {
    try { torch::inductor::AOTIModelPackageLoader loader(words[1]); } catch (const std::exception &error) { return std::puts(error.what()) > 0; }
}";

fn file(name: &str) -> PathBuf {
    let folder = shared_folder("model-packages", |folder| {
        succeed(
            python(folder)
                .arg(source("packages.py"))
                .env("PTXAS", installed("ptxas").join("bin/ptxas"))
                .env("TORCHINDUCTOR_CACHE_DIR", folder.join("cache")),
        );
        let loader = write(folder.join("loader.cpp"), LOADER);
        succeed(cxx(&cuda_wheel()).arg("-c").arg(loader).current_dir(folder));
    });
    folder.join(name)
}

/// A program that loads the package in its argument. It has neither libtorch.so nor the CUDA backend.
fn loader(folder: &Path, flags: &[&str]) -> PathBuf {
    let (program, lib) = (folder.join("loader"), cuda_wheel().join("lib"));
    let mut linker = command("g++");
    linker
        .arg(file("loader.o"))
        .arg("-L")
        .arg(&lib)
        .arg(rpath(&lib));
    succeed(
        linker
            .args(["-fuse-ld=gold", "-ltorch_cpu", "-lc10"])
            .args(flags)
            .arg("-o")
            .arg(&program),
    );
    program
}

fn loader_with_torchvision(folder: &Path) -> PathBuf {
    let package = cuda_wheel().with_file_name("torchvision");
    loader(
        folder,
        &[
            "-Wl,--no-as-needed",
            "-L",
            package.to_str().unwrap(),
            &rpath(&package),
            "-l:_C_stable.so",
        ],
    )
}

/// Asserts that there is an error exactly if the program cannot load the package.
#[track_caller]
fn verdict(program: &Path, name: &str) -> Answer {
    let verdict =
        answer(check(program, &file(name)).args(["--backend", "cpu", "--trial", "program"]));
    let ran = run(command(program).arg(file(name)));
    assert_eq!(
        verdict.status == 0,
        ran.status == Some(0),
        "{name}: {ran:?} {verdict:#?}"
    );
    let is_loaded = verdict.steps().iter().any(|step| step.ends_with(name));
    assert!(
        is_loaded || verdict.status == 1 || verdict.codes("warning").contains(&"file-unverified"),
        "{verdict:#?}"
    );
    verdict
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_package_is_refused_exactly_if_it_does_not_load() {
    let folder = scratch();
    let program = loader_with_torchvision(folder.path());
    verdict(&program, "cpu.pt2").quiet();
    verdict(&program, "compressed.pt2").warns("file-unverified", "compressed");
    for (name, code, naming) in [
        (
            "exported.pt2",
            "model-not-torchscript",
            "aoti_compile_and_package(torch.export.load(",
        ),
        ("damaged.pt2", "model-corrupt", "shared library"),
        ("aarch64.pt2", "wrong-platform", "aarch64"),
        ("newer.pt2", "version-mismatch", "aoti_torch_later"),
    ] {
        verdict(&program, name).fails(code, naming);
    }
    answer(&mut check(&program, &file("cpu.pt2"))).warns("model-device-baked", "cpu");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_package_needs_its_operators_its_backend_and_libtorch_by_name() {
    let (folder, ignoring) = (scratch(), |program: &Path, name: &str| {
        answer(check(program, &file(name)).args([
            "--backend",
            "cpu",
            "--allow",
            "model-operator-missing",
        ]))
    });
    let said = |program: &Path, name: &str| run(command(program).arg(file(name))).stdout;
    let program = loader(folder.path(), &[]);
    verdict(&program, "cpu.pt2").fails("model-operator-missing", "torchvision::roi_align");
    assert!(said(&program, "sm_86.pt2").contains("CUDA is not available in this process"));
    ignoring(&program, "sm_86.pt2").fails("backend-not-linked", "cuda");
    ignoring(&program, "cpu.pt2").quiet();

    let weak = "-Wl,--enable-new-dtags";
    let program = loader(folder.path(), &[weak]);
    assert!(said(&program, "cpu.pt2").contains("libtorch.so: cannot open"));
    ignoring(&program, "cpu.pt2").fails("library-not-found", "--no-as-needed");
    let program = loader(folder.path(), &[weak, "-Wl,--no-as-needed,-ltorch"]);
    assert!(said(&program, "cpu.pt2").contains("torchvision::roi_align"));
    ignoring(&program, "cpu.pt2").quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_kernels_are_held_against_the_gpu_and_instructions_against_the_cpu() {
    const CODE: &str = "gpu-arch-unsupported";
    let on = |name: &str, gpu: &str| {
        answer(doctor(&cuda_wheel(), &file(name)).args(["--keep", "torchvision", "--gpu", gpu]))
    };
    on("sm_86.pt2", "8.9").quiet();
    on("sm_86.pt2", "8.0").fails(CODE, "sm_86");
    on("sm_90a.pt2", "9.0").quiet();
    on("sm_90a.pt2", "10.0").fails(CODE, "sm_90a");
    on("labelled.pt2", "9.0").warns(CODE, "sm_86");

    let on_haswell = |name: &str| {
        let mut emulator = command(tool("qemu-x86_64"));
        emulator.args(["-cpu", "Haswell"]).arg(cli_path());
        emulator.args([
            "doctor",
            "--backend",
            "cpu",
            "--keep",
            "torchvision",
            "--model",
        ]);
        answer(
            emulator
                .arg(file(name))
                .env("LIBTORCH", cuda_wheel())
                .current_dir("/"),
        )
    };
    on_haswell("avx512.pt2").warns("library-unloadable", "AVX512");
    on_haswell("cpu.pt2").quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_build_keeps_what_a_package_calls_and_refuses_one_for_another_libtorch() {
    let app = Workspace::new("Guard::new().backend(Backend::Cpu).link();", |_| {
        cuda_wheel()
    });
    let build = |torch: &Path| {
        run(app
            .cargo("build")
            .env("TORCH_LINK_GUARD_MODEL", file("cpu.pt2"))
            .env("LIBTORCH", torch))
    };
    build(&cuda_wheel()).quiet();
    assert!(
        mapped(&app.binary(), &[])
            .unwrap()
            .contains_key("_C_stable.so")
    );
    build(&installed("wheel-2.5.1").join("torch")).refused("version-mismatch", "aoti_torch_");

    // A program without an rpath must bring the libtorch.so that the package needs.
    app.script("app", "");
    app.script(
        "bindings",
        "Guard::new().backend(Backend::Cpu).link_for_dependents();",
    );
    build(&cuda_wheel()).quiet();
    answer(
        cli("check")
            .arg(app.binary())
            .args(["--backend=cpu", "--model"])
            .arg(file("cpu.pt2")),
    )
    .passes();
    let files = mapped(&app.binary(), &[]).unwrap();
    assert!(files.contains_key("libtorch.so"));
}
