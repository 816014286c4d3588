//! Fixes that run pip. The wheels are small stand-ins, and the only ones that pip may see.

use std::path::Path;

use torch_link_guard_tests::*;

const APP: &str = "LD_BIND_NOW=1 ./app | grep -q libtorch_cuda";
const NCCL: &str = "nvidia/nccl/lib/libnccl.so.2";
const RUNTIME: &str = "nvidia/cu13/lib/libcudart.so.13";

fn wheel(shell: &Shell, name: &str, version: &str, requires: &[&str], fill: impl FnOnce(&Path)) {
    let folder = shell.at(&format!("made/{}-{version}", name.replace('-', "_")));
    fill(&folder);
    pack_wheel(&folder, requires, &shell.plain("index"));
}

/// Each kind of install sets `$SITE`, and `$INSTALL` to the command that installs into it.
const VENV: &str = "python3 -m venv venv; export SITE=\"$(echo \"$PWD\"/venv/lib/*/site-packages)\"; INSTALL='venv/bin/pip install'";
const TARGET_FOLDER: &str =
    "export SITE=\"$PWD/site\"; INSTALL='python3 -m pip install --target site'";

/// Runs `test` once for each kind of install, with a complete torch in `$SITE` and an `app` that uses it.
fn for_each_install(kinds: &[&str], test: impl Fn(&mut Shell)) {
    let mut shell = Shell::default();
    shell.set("PIP_FIND_LINKS", shell.plain("index"));
    shell.enter("export PIP_NO_INDEX=1; mkdir \"$PIP_FIND_LINKS\"");
    for (version, source) in [("2.27.7", ""), ("2.29.7", "int ncclCommMemStats;")] {
        wheel(&shell, "nvidia-nccl-cu13", version, &[], |root| {
            drop(shared_library(&root.join(NCCL), source, &[]))
        });
    }
    wheel(&shell, "nvidia-cuda-runtime", "13.2.51", &[], |root| {
        drop(shared_library(&root.join(RUNTIME), "", &[]))
    });
    let needed = [
        shell.at("made/nvidia_nccl_cu13-2.29.7").join(NCCL),
        shell.at("made/nvidia_cuda_runtime-13.2.51").join(RUNTIME),
    ];
    wheel(
        &shell,
        "torch",
        TORCH,
        &["nvidia-nccl-cu13==2.29.7", "nvidia-cuda-runtime==13.2.51"],
        |root| {
            let search = "-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvidia/nccl/lib:$ORIGIN/../../nvidia/cu13/lib";
            shared_library(
                &cuda_stand_in(&root.join("torch")).join("lib/libtorch_cuda.so"),
                "extern int ncclCommMemStats; int _ZN2at4cuda9warp_sizeEv(void) { return ncclCommMemStats; }",
                &[
                    search,
                    "-ltorch_cpu",
                    needed[0].to_str().unwrap(),
                    needed[1].to_str().unwrap(),
                ],
            );
        },
    );
    wheel(&shell, "torch", &format!("{TORCH}+cpu"), &[], |root| {
        drop(write(
            stand_in_libtorch(&root.join("torch"), TORCH, None).join("cpu-only.txt"),
            "",
        ))
    });
    for kind in kinds {
        shell.enter(&format!("{kind}; $INSTALL torch==={TORCH}"));
        let site = shell.run("printf %s \"$SITE\"").stdout;
        let torch = Path::new(&site).join("torch");
        c_program(
            &shell.at("app"),
            &torch,
            &[KEEP_CUDA, &rpath(&torch.join("lib"))],
            "",
        );
        let own = write(Path::new(&site).join("nvidia/notes.txt"), "the user's own");
        shell.is_sound(APP, "check app");
        test(&mut shell);
        assert!(own.exists());
    }
}

/// Puts an unpacked wheel in the place of the installed one.
fn swap(shell: &mut Shell, folder: &str, name: &str, version: &str) {
    shell.enter(&format!(
        "rm -r \"$SITE\"/{folder} \"$SITE\"/{name}-*; cp -r made/{name}-{version}/* \"$SITE\""
    ));
}

pub fn libtorch_cpu_only(code: &str) {
    // Only the wheel of an environment is replaced in place, where `app` looks for it.
    for_each_install(&[VENV], |shell| {
        swap(shell, "torch", "torch", &format!("{TORCH}+cpu"));
        shell.enter("export LIBTORCH=\"$SITE/torch\"");
        shell.fault(code, APP, "doctor").mend_by_commands();
        shell
            .run("! ls \"$SITE\" \"$LIBTORCH\" | grep -e +cpu -e cpu-only")
            .ok();
    });
}

pub fn library_invalid(code: &str) {
    for_each_install(&[VENV, TARGET_FOLDER], |shell| {
        shell.enter(&format!(
            "echo 'version https://git-lfs.github.com/spec/v1' >\"$SITE/{NCCL}\""
        ));
        shell
            .fault(code, APP, "check app")
            .naming("nvidia-nccl-cu13==2.29.7")
            .mend_by_commands();
    });
}

pub fn symbol_missing(code: &str) {
    for_each_install(&[VENV, TARGET_FOLDER], |shell| {
        swap(shell, "nvidia/nccl", "nvidia_nccl_cu13", "2.27.7");
        shell.enter(&format!("ln -f \"$SITE/{NCCL}\" cached.so"));
        shell
            .fault(code, APP, "check app")
            .naming("2.27.7, from the package nvidia-nccl-cu13")
            .mend_by_commands();
        // The old record and the staging folder are gone, and a hard link to the old file is intact.
        shell
            .run("! ls -A \"$SITE\" | grep -e 2.27.7 -e torch-link-guard")
            .ok();
        shell
            .run(&format!(
                "cmp cached.so made/nvidia_nccl_cu13-2.27.7/{NCCL}"
            ))
            .ok();
    });
}

pub fn cuda_version_mismatch(code: &str) {
    for_each_install(&[VENV, TARGET_FOLDER], |shell| {
        shell.enter(&format!(
            "mv \"$SITE/{RUNTIME}\" \"$SITE/nvidia/cu13/lib/libcudart.so.12\""
        ));
        shell.fault(code, APP, "check app").mend_by_commands();
    });
}
