//! Settings as people type them, in every command, and folders and CPUs by their real names.

use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::*;

fn doctor(libtorch: &Path) -> Command {
    let mut doctor = cli("doctor");
    doctor.current_dir(libtorch).env("LIBTORCH", libtorch);
    doctor
}

fn variable(flag: &str) -> String {
    format!("TORCH_LINK_GUARD_{}", flag.to_uppercase())
}

/// Gives libtorch's backend this dependency, and no way to find it.
fn make_backend_need(libtorch: &Path, library: &Path) {
    let flags = [ORIGIN, "-ltorch_cpu", library.to_str().unwrap()];
    shared_library(
        &libtorch.join("lib/libtorch_cuda.so"),
        "int backend;",
        &flags,
    );
}

/// A system that has only glibc.
fn sysroot(root: &Path) -> PathBuf {
    for name in ["libc.so.6", "ld-linux-x86-64.so.2"] {
        let file = succeed(command("gcc").arg(format!("-print-file-name={name}"))).stdout;
        for folder in ["lib64", "usr/lib"] {
            write(
                root.join(folder).join(name),
                std::fs::read(file.trim()).unwrap(),
            );
        }
    }
    root.to_owned()
}

#[test]
fn each_spelling_means_what_the_plain_one_does() {
    let folder = tempfile::tempdir().unwrap();
    let libtorch = cuda_stand_in(folder.path());
    let page = |doctor: &mut Command| {
        let ran = run(doctor);
        assert!(
            ran.stderr.is_empty() && !ran.stdout.contains("invalid-setting"),
            "{ran:?}"
        );
        ran.stdout
    };
    let unset = page(&mut doctor(&libtorch));
    for (flag, plain, typed) in [
        (
            "gpu",
            "sm_80,sm_86",
            &["8.0;8.6+PTX", "80-real 86-virtual", "\"SM_80, 8.6\"\r"][..],
        ),
        ("driver", "580", &["R580", "'r580'"]),
        ("driver", "580.65.06", &["580.65.06-0ubuntu1"]),
        ("backend", "rocm", &["hip", " HIP"]),
    ] {
        let expected = page(doctor(&libtorch).arg(format!("--{flag}={plain}")));
        assert_ne!(expected, unset);
        for text in typed {
            assert_eq!(
                page(doctor(&libtorch).arg(format!("--{flag}={text}"))),
                expected
            );
            assert_eq!(page(doctor(&libtorch).env(variable(flag), text)), expected);
        }
    }
    for (name, text) in [
        ("verify", "0"),
        ("verify", "True"),
        ("msvc_hook", "YES"),
        ("rpath", "ORIGIN: lib"),
        ("gpu", " "),
    ] {
        assert_eq!(page(doctor(&libtorch).env(variable(name), text)), unset);
    }
    let for_windows = || {
        let mut doctor = doctor(&libtorch);
        doctor.arg("--target=X86_64-PC-Windows-MSVC");
        doctor
    };
    answer(&mut for_windows()).fails("wrong-platform", "Windows on x86_64");
    answer(for_windows().arg("--allow=Library-Invalid WRONG_PLATFORM")).passes();
}

#[test]
fn each_invalid_variable_is_reported_and_the_others_hold() {
    let folder = tempfile::tempdir().unwrap();
    let libtorch = stand_in_libtorch(folder.path(), TORCH, None);
    let bad = [
        ("TORCH_LINK_GUARD_GPU", "4099"),
        ("TORCH_LINK_GUARD_DRIVER", "12.4"),
    ];
    assert!(
        answer(doctor(&libtorch).envs(bad))
            .codes("error")
            .contains(&"libtorch-cpu-only")
    );
    let answer = answer(doctor(&libtorch).envs(bad).env(variable("backend"), "auto"));
    let check = run(cli("check").arg("app").envs(bad));
    for (name, _) in bad {
        answer.fails("invalid-setting", name);
        assert!(
            check.status == Some(2) && check.stderr.contains(name),
            "{check:?}"
        );
    }
}

#[test]
fn every_command_takes_the_sysroot_and_kept_libraries_in_both_ways() {
    let folder = tempfile::tempdir().unwrap();
    let libtorch = cuda_stand_in(&folder.path().join("torch"));
    let app = c_program(
        &folder.path().join("app"),
        &libtorch,
        &[KEEP_CUDA, &rpath(&libtorch.join("lib"))],
        "",
    );
    let gone = shared_library(&folder.path().join("gone/libgone.so"), "", &[]);
    shared_library(
        &folder.path().join("a,b/libops.so"),
        "int ops;",
        &[gone.to_str().unwrap()],
    );
    shared_library(
        &libtorch.join("lib/libc10.so"),
        "#include <unistd.h>\nint c10(void) { return !getpid(); }",
        &[],
    );
    std::fs::create_dir(folder.path().join("empty")).unwrap();
    for (name, for_keep) in [
        ("check", "backend-not-linked"),
        ("bundle", "backend-not-linked"),
        ("doctor", "library-not-found"),
    ] {
        let command = || {
            let mut command = cli(name);
            command.current_dir(&folder).env("LIBTORCH", &libtorch);
            command.args((name != "doctor").then_some(&app));
            command.args(
                ["--dry-run", "--out=dist"]
                    .iter()
                    .filter(|_| name == "bundle"),
            );
            command
        };
        succeed(&mut command());
        for (flag, value, code, naming) in [
            ("sysroot", "empty", "library-not-found", "libc.so.6"),
            ("keep", "a,b/libops.so", for_keep, "libops.so"),
        ] {
            run(command().arg(format!("--{flag}={value}"))).refused(code, naming);
            run(command().env(variable(flag), value)).refused(code, naming);
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn doctor_may_run_inside_the_sysroot() {
    let folder = tempfile::tempdir().unwrap();
    let root = sysroot(&folder.path().join("root"));
    let (inside, outside) = (
        cuda_stand_in(&root.join("opt/torch")),
        cuda_stand_in(&folder.path().join("torch")),
    );
    let from = |current: &Path, libtorch: &Path| {
        answer(
            doctor(libtorch)
                .current_dir(current)
                .env(variable("sysroot"), &root),
        )
    };
    for libtorch in [&inside, &outside] {
        from(folder.path(), libtorch).passes();
        from(&root.join("opt"), libtorch).passes();
    }
    std::fs::remove_file(inside.join("lib/libc10.so")).unwrap();
    from(&root.join("opt"), &inside).fails("library-not-found", "libc10.so");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn of_two_versioned_folders_the_higher_number_wins() {
    for (pattern, older, newer) in [
        ("root/usr/local/cuda-12.#/lib64", "9", "10"),
        (
            "venv/lib/python3.#/site-packages/nvidia/cuda_runtime/lib",
            "9",
            "10",
        ),
        (
            "venv/lib/python3.#/site-packages/nvidia/cuda_runtime/lib",
            "11",
            "12",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (root, libtorch) = (
            sysroot(&folder.path().join("root")),
            cuda_stand_in(&folder.path().join("torch")),
        );
        for version in [older, newer] {
            let runtime = folder
                .path()
                .join(pattern.replace('#', version))
                .join("libcudart.so.12");
            make_backend_need(&libtorch, &shared_library(&runtime, "", &[]));
            let mut doctor = doctor(&libtorch);
            doctor
                .arg("--sysroot")
                .arg(&root)
                .env("VIRTUAL_ENV", folder.path().join("venv"));
            assert_eq!(
                answer(&mut doctor).json["cuda"]["path"].as_str(),
                runtime.to_str()
            );
        }
    }
}

#[test]
fn the_install_of_the_newest_python_is_offered_first() {
    let folder = tempfile::tempdir().unwrap();
    for python in ["3.9", "3.10", "3.11"] {
        let libtorch = cuda_stand_in(
            &folder
                .path()
                .join(format!(".venv/lib/python{python}/site-packages/torch")),
        );
        let json = answer(cli("doctor").current_dir(&folder)).json;
        assert!(
            json["other_installs"][0]
                .to_string()
                .contains(libtorch.to_str().unwrap()),
            "{json:#}"
        );
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_cpu_has_one_name_in_triples_and_in_files() {
    tool("clang");
    tool("ld.lld");
    // lld links for s390x only from release 18 on, so its files are relabelled big-endian ones.
    const CPUS: [(&str, &str, &str, Option<u8>); 5] = [
        (
            "ppc64le",
            "powerpc64le-unknown-linux-gnu",
            "powerpc64le-linux-gnu",
            None,
        ),
        // The guard has no name for this CPU, and must still accept it.
        (
            "an unknown CPU",
            "powerpc64-unknown-linux-gnu",
            "powerpc64-linux-gnu",
            None,
        ),
        (
            "riscv64",
            "riscv64gc-unknown-linux-gnu",
            "riscv64-linux-gnu",
            None,
        ),
        (
            "arm",
            "armv7-unknown-linux-gnueabihf",
            "armv7-linux-gnueabihf",
            None,
        ),
        (
            "s390x",
            "s390x-unknown-linux-gnu",
            "powerpc64-linux-gnu",
            Some(22),
        ),
    ];
    for (name, triple, for_clang, machine) in CPUS {
        let folder = tempfile::tempdir().unwrap();
        for stem in ["c10", "torch_cpu", "torch_cuda", "torch"] {
            let path = folder.path().join(format!("lib/lib{stem}.so"));
            let flags = ["-target", for_clang, "-nostdlib", "-fuse-ld=lld"];
            let mut bytes =
                std::fs::read(shared_library_by("clang", &path, "int datum;", &flags)).unwrap();
            bytes[19] = machine.unwrap_or(bytes[19]);
            write(path, bytes);
        }
        for (other, other_triple, ..) in CPUS {
            let answer = answer(doctor(folder.path()).args(["--target", other_triple]));
            if other_triple == triple {
                let cpu = answer.passes().json["libtorch"]["cpu"].take();
                let is_unnamed =
                    name.contains("unknown") && cpu.as_str().unwrap().starts_with("CPU type");
                assert!(cpu == name || is_unnamed, "{cpu} for {triple}");
            } else {
                answer.fails("wrong-platform", &format!("Linux on {other}"));
            }
        }
    }
}
