//! The computations, on real installs.

use torch_link_guard_core::checks::trial::Computation;

use super::*;

/// Every step passes, and a file that expects other numbers fails. The GPU's computations are loaded as models, on the CPU.
fn assert_computes(torch: &Path, has_backend: bool) {
    let folder = scratch();
    let mut doctor = doctor(torch);
    doctor.args(["--backend", "auto"]);
    for computation in Computation::ON_GPU {
        let file = folder.path().join(computation.cuda_library());
        computation.write("cpu", &file).unwrap();
        doctor.arg("--model").arg(file);
    }
    let verdict = answer(&mut doctor).quiet();
    assert_eq!(
        verdict.steps().len(),
        7 + usize::from(has_backend),
        "{:#}",
        verdict.json["trial"]
    );

    let wrong = "import struct, sys, zipfile
with zipfile.ZipFile('cuSOLVER') as old, zipfile.ZipFile('wrong.pt', 'w') as new:
    for name in old.namelist(): new.writestr(name, old.read(name).replace(struct.pack('>d', 1), struct.pack('>d', 2), 1))";
    succeed(command("python3").args(["-c", wrong]).current_dir(&folder));
    let mut doctor = super::doctor(torch);
    answer(
        doctor
            .args(["--backend", "auto", "--model"])
            .arg(folder.path().join("wrong.pt")),
    )
    .fails(FAILED, "wrong by 1");
}

#[test]
#[ignore = "tier main"]
fn the_current_wheel_computes() {
    assert_computes(&cuda_wheel(), true);
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_older_wheels_and_condas_builds_compute_at_both_levels() {
    for (name, has_backend) in [
        ("wheel-1.13.1", true),
        ("wheel-2.5.1", true),
        ("conda-cuda-2.10.0", true),
        ("conda-cpu-2.14.1", false),
    ] {
        let (torch, folder) = (
            installed(name).join(if name.starts_with("wheel") {
                "torch"
            } else {
                ""
            }),
            scratch(),
        );
        assert_computes(&torch, has_backend);
        let keep = if has_backend {
            THROUGH_LIBTORCH
        } else {
            "-ltorch_cpu"
        };
        let app = c_program(
            &folder.path().join("app"),
            &torch,
            &[keep, &rpath(&torch.join("lib"))],
            "",
        );
        assert!(
            answer(check("program", &app).args(["--backend", "auto"]))
                .passes()
                .steps()
                .contains(&"convolution"),
            "{name}"
        );
    }
}

#[test]
#[ignore = "tier main"]
fn a_library_that_spoils_or_crashes_the_product_is_found() {
    let (folder, torch) = (scratch(), cuda_wheel());
    let with_blas = |body: &str| {
        let blas = shared_library(
            &folder.path().join("libblas.so"),
            &format!("void sgemm_(void) {{ {body} }}"),
            &[],
        );
        answer(doctor(&torch).arg("--keep").arg(blas))
    };
    let verdict = with_blas("");
    verdict.fails(FAILED, "the result is wrong");
    assert_eq!(verdict.steps(), ON_THE_CPU[..2]);
    with_blas("__builtin_trap();").fails(FAILED, "libblas.so");
}

/// This driver names a GPU, and can do nothing else.
const DRIVER: &str = "#include <string.h>
    int cuInit(int flags) { return STATUS; }
    int cuDeviceGetName(char *name, int size, int device) { strcpy(name, \"Paper GPU\"); return 0; }
    int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = attribute == 75 ? 8 : 6; return 0; }";

fn driver(folder: &Path, status: &str) -> PathBuf {
    shared_library(
        &folder.join("driver/libcuda.so.1"),
        &DRIVER.replace("STATUS", status),
        &[],
    );
    folder.join("driver")
}

#[test]
fn the_gpus_steps_run_where_the_driver_has_a_gpu() {
    let scene = Scene::new();
    let app = scene.program("", &[]);
    let with_driver = |status: &str| {
        answer(check("libraries", &app).env("LD_LIBRARY_PATH", driver(&scene.path(""), status)))
    };
    let verdict = with_driver("0").passes();
    assert_eq!(
        verdict.steps()[4..],
        ["GPU", "cuBLAS", "cuDNN", "cuSOLVER", "NVRTC"]
    );
    assert_eq!(verdict.json["trial"]["device"], "Paper GPU");
    let verdict = with_driver("100").passes();
    assert_eq!(verdict.steps(), ON_THE_CPU);
    assert_eq!(
        verdict.json["trial"]["not_run"][0]["reason"],
        "the driver shows no GPU"
    );
    with_driver("803").fails(FAILED, "803");
}

#[test]
#[ignore = "tier main"]
fn a_gpu_that_cannot_compute_fails_unless_the_program_is_for_another() {
    let folder = scratch();
    let path = driver(folder.path(), "0");
    let for_gpu = |gpu: &str| {
        answer(
            doctor(&cuda_wheel())
                .args(["--gpu", gpu])
                .env("LD_LIBRARY_PATH", &path),
        )
    };
    for_gpu("sm_86").fails(FAILED, "cuBLAS");
    assert!(for_gpu("sm_90").passes().codes("note").contains(&FAILED));
}
