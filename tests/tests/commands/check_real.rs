//! `check` on real PyTorch installs, whole and with parts lost or swapped.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use torch_link_guard_loader::files;
use torch_link_guard_tests::*;

#[track_caller]
fn is_clean(answer: Answer) -> Answer {
    assert_eq!(
        answer.json["diagnostics"],
        serde_json::json!([]),
        "{:#}",
        answer.json["diagnostics"]
    );
    answer.passes()
}

fn raises_no_false_alarm(install: &str, torch: &str, backend: &str) {
    let (torch, folder) = (installed(install).join(torch), tempfile::tempdir().unwrap());
    let app = c_program(
        &folder.path().join("app"),
        &torch,
        &[THROUGH_LIBTORCH, &rpath(&torch.join("lib"))],
        "",
    );
    let real = mapped(&app, &[])
        .unwrap()
        .into_iter()
        .filter(|(name, _)| name.contains(".so") && name != "ld.so.cache");
    let ours = is_clean(answer(cli("check").args(["--backend", backend]).arg(&app))).json;
    let at_start = ours["libraries"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|library| library["on_demand"] == false);
    assert_eq!(
        real.map(|(_, path)| path).collect::<BTreeSet<_>>(),
        at_start
            .map(|library| library["file"].as_str().unwrap().into())
            .collect()
    );
    // conda's libtorch package has no Python bindings.
    for library in files::expand(&torch, "lib/libtorch_python.so")
        .into_iter()
        .chain([torch.join("lib/libtorch.so")])
    {
        is_clean(answer(
            cli("check").args(["--backend", backend]).arg(library),
        ));
    }
}

#[test]
#[ignore = "tier main"]
fn whole_wheel_2_15() {
    raises_no_false_alarm(&current_wheel(), "torch", "cuda");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_whole_wheel_2_5() {
    raises_no_false_alarm("wheel-2.5.1", "torch", "cuda");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_whole_wheel_1_13() {
    raises_no_false_alarm("wheel-1.13.1", "torch", "cuda");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_whole_conda_cuda() {
    raises_no_false_alarm("conda-cuda-2.10.0", "", "cuda");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_whole_conda_cpu() {
    raises_no_false_alarm("conda-cpu-2.14.1", "", "auto");
}

/// A twin of the CUDA wheel, and a program that starts and then runs a probe.
struct Twin {
    site: PathBuf,
    app: PathBuf,
    folder: TempDir,
}

impl Twin {
    fn new(probe: &str) -> Self {
        let folder = scratch();
        let torch = cuda_wheel_twin(folder.path());
        let body = format!("char *getenv(const char *); if (getenv(\"PROBE\")) {{ {probe} }}");
        let app = c_program(
            &folder.path().join("app"),
            &torch,
            &[KEEP_CUDA, &rpath(&torch.join("lib")), "-ldl"],
            &body,
        );
        Self {
            site: torch.parent().unwrap().to_owned(),
            app,
            folder,
        }
    }

    fn starts(&self) -> bool {
        mapped(&self.app, &[]).is_some()
    }

    fn works(&self) -> bool {
        mapped(&self.app, &[("PROBE", "1".as_ref())]).is_some()
    }

    fn check(&self) -> Answer {
        answer(cli("check").arg(&self.app))
    }

    /// Runs `test` with one file gone or replaced, and demands a clean answer once it is back.
    fn with(&self, file: &str, replacement: Option<&Path>, test: impl FnOnce()) {
        let (file, aside) = (self.site.join(file), self.folder.path().join("aside"));
        fs::rename(&file, &aside).unwrap();
        replacement.inspect(|other| fs::hard_link(files::real(other), &file).unwrap());
        test();
        fs::rename(&aside, &file).unwrap();
        is_clean(self.check());
    }
}

/// A probe that calls a function of some loaded library, and fails unless `test` holds for its result.
fn call(function: &str, arguments: &str, test: &str) -> String {
    format!(
        "if (!(((int (*)())dlsym(RTLD_DEFAULT, \"{function}\"))({arguments}) {test})) return 1;"
    )
}

fn opens(library: &str) -> String {
    format!("if (!dlopen(\"{library}\", RTLD_NOW)) return 1;")
}

#[test]
#[ignore = "tier main"]
fn a_lost_library_names_its_wheel() {
    let twin = Twin::new("");
    for (file, requirement) in [
        (
            "nvidia/nvshmem/lib/libnvshmem_host.so.3",
            "nvidia-nvshmem-cu13==3.",
        ),
        ("nvidia/cu13/lib/libcufft.so.12", "nvidia-cufft==12."),
        ("torch/lib/libc10_cuda.so", &format!("torch=={TORCH}")),
    ] {
        twin.with(file, None, || {
            assert!(!twin.starts());
            let fix = twin
                .check()
                .fails("library-not-found", file.rsplit('/').next().unwrap());
            assert!(
                fix.contains("pip install") && fix.contains(requirement),
                "{fix}"
            );
        });
    }
}

#[test]
#[ignore = "tier main"]
fn lost_companions_fail_only_in_use() {
    let compile = [
        "void *program;".to_owned(),
        call(
            "nvrtcCreateProgram",
            r#"&program, "", "a.cu", 0, NULL, NULL"#,
            "== 0",
        ),
        call("nvrtcCompileProgram", "program, 0, NULL", "== 0"),
    ];
    let twin = Twin::new(
        &[
            compile.concat(),
            call("cudnnOpsVersionCheck", "", "== 0"),
            opens("libtorch_cuda_linalg.so"),
        ]
        .concat(),
    );
    assert!(twin.works());
    for file in [
        "nvidia/cudnn/lib/libcudnn_graph.so.9",
        "nvidia/cudnn/lib/libcudnn_ops.so.9",
        &format!("nvidia/cu13/lib/libnvrtc-builtins.so.{CUDA}"),
        "nvidia/cu13/lib/libcusolver.so.12",
        "torch/lib/libtorch_cuda_linalg.so",
    ] {
        twin.with(file, None, || {
            assert!(twin.starts() && !twin.works(), "{file}");
            twin.check()
                .fails("companion-missing", file.rsplit('/').next().unwrap());
        });
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_an_old_nvjitlink_on_the_library_path() {
    let (torch, folder) = (
        installed("wheel-2.5.1").join("torch"),
        tempfile::tempdir().unwrap(),
    );
    let app = c_program(
        &folder.path().join("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    let old = folder.path().join("old");
    for (version, code, naming) in [
        ("libnvJitLink.so.12", "symbol-missing", "_12_4"),
        (
            "libnvJitLink.so.11",
            "symbol-version-missing",
            "lacks version libnvJitLink.so.12",
        ),
    ] {
        let script = write(
            folder.path().join("versions"),
            format!("{version} {{ *; }};"),
        );
        let flag = format!(
            "-Wl,-soname,{version},--version-script={}",
            script.display()
        );
        shared_library(
            &old.join("libnvJitLink.so.12"),
            "int __nvJitLinkAddData_12_1;",
            &[&flag],
        );
        // cuSPARSE asks for it, and has a RUNPATH.
        assert!(
            mapped(
                &app,
                &[
                    ("LD_LIBRARY_PATH", old.as_ref()),
                    ("LD_BIND_NOW", "1".as_ref())
                ]
            )
            .is_none()
        );
        let fix = answer(cli("check").arg(&app).env("LD_LIBRARY_PATH", &old)).fails(code, naming);
        assert!(
            fix.starts_with(&format!(
                "remove {} from LD_LIBRARY_PATH:\n  unset LD_LIBRARY_PATH",
                old.display()
            )),
            "{fix}"
        );
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_cudnn_parts_of_two_releases() {
    let old = installed("wheel-2.5.1").join("nvidia/cudnn/lib");
    let twin = Twin::new(&call("cudnnOpsVersionCheck", "", "== 0"));
    twin.with(
        "nvidia/cudnn/lib/libcudnn_ops.so.9",
        Some(&old.join("libcudnn_ops.so.9")),
        || {
            assert!(twin.starts() && !twin.works());
            assert!(
                twin.check()
                    .fails("cudnn-version-mismatch", &format!("{CUDNN} and 9.1.0"))
                    .contains(&format!("nvidia-cudnn-cu13=={CUDNN}"))
            );
        },
    );
    // The parts look for each other through RUNPATH, which the library path beats.
    let real = mapped(&twin.app, &[("LD_LIBRARY_PATH", old.as_ref())]).unwrap();
    assert!(real["libcudnn.so.9"].starts_with(&twin.site));
    let fix = answer(cli("check").arg(&twin.app).env("LD_LIBRARY_PATH", &old))
        .fails("cudnn-version-mismatch", "9.1.0");
    assert_eq!(
        fix,
        format!(
            "remove {} from LD_LIBRARY_PATH:\n  unset LD_LIBRARY_PATH",
            old.display()
        )
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_cudnn_older_than_built_against() {
    let old = installed("wheel-2.5.1").join("nvidia/cudnn/lib");
    let twin = Twin::new(&call(
        "cudnnGetVersion",
        "",
        &format!(">= {}", cudnn_number()),
    ));
    assert!(twin.works());
    let folder = twin.site.join("nvidia/cudnn/lib");
    fs::remove_dir_all(&folder).unwrap();
    succeed(command("cp").arg("-al").arg(&old).arg(&folder));
    assert!(!twin.works());
    twin.check().fails(
        "cudnn-version-mismatch",
        &format!("9.1.0 is loaded, but libtorch was built against {CUDNN}"),
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_cuda_runtime_of_another_release() {
    let twelve = installed("wheel-2.5.1").join("nvidia/cuda_runtime/lib/libcudart.so.12");
    let twin = Twin::new("");
    let other_major = twin.site.join("nvidia/cu13/lib/libcudart.so.12");
    fs::hard_link(twelve, other_major).unwrap();
    twin.with("nvidia/cu13/lib/libcudart.so.13", None, || {
        assert!(!twin.starts());
        assert!(
            twin.check()
                .fails("cuda-version-mismatch", "libcudart.so.12")
                .contains(&format!("nvidia-cuda-runtime=={CUDA}"))
        );
    });
}

#[test]
#[ignore = "tier main"]
fn an_older_runtime_of_the_same_major_version_warns() {
    let twin = Twin::new("");
    // The wheel now claims a later CUDA than it ships.
    let macros = twin.site.join("torch/include/caffe2/core/macros.h");
    write(
        &macros,
        fs::read_to_string(&macros)
            .unwrap()
            .replace(&format!("{CUDA:?}"), "\"13.9\""),
    );
    assert!(twin.starts());
    twin.check()
        .warns("cuda-version-mismatch", &format!("CUDA {CUDA} runtime"));
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_stub_driver_wherever_it_lies() {
    let stub = installed("cuda-tools").join("targets/x86_64-linux/lib/stubs/libcuda.so");
    const STUB_LIBRARY: u32 = 34;
    let twin = Twin::new(&format!(
        "int count; {}",
        call(
            "cudaGetDeviceCount",
            "&count",
            &format!("!= {STUB_LIBRARY}")
        )
    ));
    let copy = write(
        twin.folder.path().join("innocent/libcuda.so.1"),
        fs::read(stub).unwrap(),
    );
    let folder = copy.parent().unwrap();
    assert!(
        twin.works()
            && mapped(
                &twin.app,
                &[
                    ("PROBE", "1".as_ref()),
                    ("LD_LIBRARY_PATH", folder.as_ref())
                ]
            )
            .is_none()
    );
    let fix = answer(cli("check").arg(&twin.app).env("LD_LIBRARY_PATH", folder))
        .fails("driver-stub", "innocent");
    assert_eq!(
        fix,
        format!(
            "remove {} from LD_LIBRARY_PATH:\n  unset LD_LIBRARY_PATH",
            folder.display()
        )
    );
    let inside = twin.site.join("torch/lib/libcuda.so.1");
    fs::rename(&copy, &inside).unwrap();
    assert!(
        twin.check()
            .fails("driver-stub", "RPATH")
            .contains(&format!("mv {}", inside.display()))
    );
    fs::remove_file(inside).unwrap();
    is_clean(twin.check());
}
