//! The driver, the GPU and the build together. A script stands in for `nvidia-smi`.
#![cfg(target_os = "linux")]

use torch_link_guard_tests::*;

const TOO_OLD: &str = "driver-too-old";
const UNVERIFIED: &str = "machine-unverified";
const NO_KERNELS: &str = "gpu-arch-unsupported";

/// With `LIBTORCH` at a stand-in that has these kernels, and an `app` that links it.
fn build(cuda: &str, kernels: &str) -> Shell {
    let mut shell = Shell::default();
    let torch = cuda_stand_in(&shell.at("torch"));
    write(
        torch.join("include/caffe2/core/macros.h"),
        format!("{{\"CUDA_VERSION\", \"{cuda}\"}},"),
    );
    write(
        torch.join("include/ATen/cuda/CUDAConfig.h"),
        format!("#define NVCC_FLAGS_EXTRA \"code=[{kernels}]\""),
    );
    c_program(
        &shell.at("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    shell.enter("export LIBTORCH=\"$PWD/torch\" PATH=\"$PWD/bin:$PATH\"");
    shell
}

/// Each GPU is its name and its capability.
fn install_gpus(shell: &Shell, driver: &str, gpus: &[&str]) {
    let line = |(index, gpu)| format!("echo '{driver}, GPU-a{index}, {gpu}'\n");
    shell_script(
        shell.at("bin/nvidia-smi"),
        &gpus.iter().enumerate().map(line).collect::<String>(),
    );
}

#[test]
fn a_driver_must_know_the_gpu_and_the_ptx() {
    let shell = build("12.8", "sm_80,sm_120,compute_80");
    for command in ["doctor", "check app", "bundle app --out dist --dry-run"] {
        let judge = |gpu: &str, driver: &str| {
            shell.run(&format!(
                "torch-link-guard {command} --gpu {gpu} --driver {driver}"
            ))
        };
        judge("sm_86", "535.104").ok();
        judge("sm_120", "535.104").refused(TOO_OLD, "sm_120 needs driver 570");
        judge("sm_120", "570.26").ok();
        judge("sm_90", "535.104").refused(TOO_OLD, "has only PTX for sm_90");
        judge("sm_90", "570.26").ok();
    }
    build("12.6", "sm_70")
        .ask("doctor --gpu sm_70 --driver 590.44")
        .fails(NO_KERNELS, "branch 580");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_machine_code_serves_the_gpus_that_pytorch_says() {
    let script = r#"import re, sys, types
text = open(sys.argv[1]).read()
table = text[text.index("class _CompatInterval"):text.index("\ndef ", text.index("def _code_compatible_with_device"))]
for cuda in ["13.0", "13.2"]:
    torch = types.SimpleNamespace(version=types.SimpleNamespace(cuda=cuda, hip=None))
    scope = {"torch": torch, "re": re}
    exec("from __future__ import annotations\n" + table, scope)
    known = sorted(scope["DEVICE_REQUIREMENT"])
    for code in known:
        print(cuda, code, *(f"{gpu}={scope['_code_compatible_with_device'](gpu, code)}" for gpu in known))"#;
    let table = succeed(
        command("python3")
            .args(["-c", script])
            .arg(cuda_wheel().join("cuda/__init__.py")),
    )
    .stdout;
    assert!(table.contains("87=False") && table.contains("110=True"));
    for line in table.lines() {
        let words: Vec<&str> = line.split(' ').collect();
        let shell = build(words[0], &format!("sm_{}", words[1]));
        let pairs: Vec<(&str, &str)> = words[2..]
            .iter()
            .filter_map(|word| word.split_once('='))
            .collect();
        let flags: String = pairs
            .iter()
            .map(|(gpu, _)| format!(" --gpu sm_{gpu}"))
            .collect();
        let said = shell.ask(&format!("doctor{flags}")).json["diagnostics"].to_string();
        for (gpu, runs) in pairs {
            assert_eq!(
                !said.contains(&format!("no kernels for sm_{gpu}\"")),
                runs == "True",
                "sm_{gpu} in {line}"
            );
        }
    }
}

fn with_libcuda(release: &str, module: &str, gpu: &str) -> Shell {
    let mut shell = build("13.0", "sm_70,sm_80");
    shared_library(&shell.at(&format!("compat/libcuda.so.{release}")), "", &[]);
    shell.enter(&format!(
        "ln -s libcuda.so.{release} compat/libcuda.so.1; export LD_LIBRARY_PATH=\"$PWD/compat\""
    ));
    install_gpus(&shell, module, &[gpu]);
    shell
}

#[test]
fn a_libcuda_of_another_release_than_the_kernel_module() {
    let (server, desktop) = ("NVIDIA A100-SXM4-40GB, 8.0", "NVIDIA GeForce RTX 3090, 8.6");
    for command in ["doctor", "check app"] {
        let judge = |release, module, gpu| with_libcuda(release, module, gpu).ask(command);
        judge("580.65.06", "535.104.05", server).quiet();
        judge("580.65.06", "580.65.06", desktop).quiet();
        judge("590.44.01", "580.65.06", desktop).fails(TOO_OLD, "error 804");
        judge("590.44.01", "580.65.06", "NVIDIA RTX A6000, 8.6").warns(TOO_OLD, "error 804");
        judge("580.65.06", "590.44.01", server).fails(TOO_OLD, "error 803");
    }
    let fix = with_libcuda("590.44.01", "580.65.06", "Tesla V100-SXM2-16GB, 7.0")
        .ask("doctor")
        .fails(NO_KERNELS, "590");
    assert!(fix.contains("forward-compatibility"), "{fix}");
}

#[test]
fn an_update_without_a_reboot() {
    let shell = build("13.0", "sm_80");
    let complaint = "echo 'Failed to initialize NVML: Driver/library version mismatch'; echo 'NVML library version: 580.95'; exit 18";
    shell_script(shell.at("bin/nvidia-smi"), complaint);
    let found = shell.ask("doctor");
    found.fails("driver-restart-needed", "reboot");
    assert_eq!(found.codes("warning"), [""; 0]);
}

#[test]
fn an_index_among_mixed_gpus_needs_an_order() {
    let mut shell = build("13.0", "sm_80");
    install_gpus(&shell, "580.65.06", &["NVIDIA A10, 8.6", "Tesla V100, 7.0"]);
    for index in ["0", "1"] {
        shell.set("CUDA_VISIBLE_DEVICES", index);
        shell.ask("doctor").warns(NO_KERNELS, "CUDA_DEVICE_ORDER");
    }
    shell.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    shell.ask("doctor").fails(NO_KERNELS, "V100");
    shell.set("CUDA_VISIBLE_DEVICES", "0");
    shell.ask("doctor").quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_visible_gpus_are_those_that_pytorch_counts() {
    let lists = [
        "0",
        " 1",
        "+1",
        "1gpu2,0",
        "0,0",
        "1,-1,0",
        "0,7,1",
        "7,0",
        "",
        "all",
        "0;1",
        "1,GPU-a0",
        "GPU-a1",
        "GPU-a",
        "GPU-a0,1",
        "GPU-a0,GPU-a0",
        "gpu-a0",
    ];
    let script = "import os, sys, torch
for os.environ['CUDA_VISIBLE_DEVICES'] in sys.argv[1:]:
    seen = torch.cuda._parse_visible_devices()
    if seen and isinstance(seen[0], str): seen = torch.cuda._transform_uuid_to_ordinals(seen, ['GPU-a0', 'GPU-a1'])
    print([gpu in __import__('itertools').takewhile(lambda index: index < 2, seen) for gpu in (0, 1)])";
    let own = succeed(
        command("python3")
            .args(["-B", "-c", script])
            .args(lists)
            .env("PYTHONPATH", installed(&current_wheel())),
    )
    .stdout;
    assert_eq!(own.lines().count(), lists.len());
    // Neither has kernels, so each visible one is named.
    let mut shell = build("13.0", "sm_90");
    install_gpus(&shell, "580.65.06", &["First, 7.5", "Second, 8.0"]);
    shell.set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    for (list, expected) in lists.iter().zip(own.lines()) {
        shell.set("CUDA_VISIBLE_DEVICES", list);
        let said = shell.ask("doctor").json["diagnostics"].to_string();
        assert_eq!(
            format!("{:?}", ["First", "Second"].map(|name| said.contains(name))),
            expected.to_lowercase(),
            "{list:?}"
        );
    }
}

#[test]
fn a_driver_goes_by_its_branch_and_by_the_gpus_that_it_lists() {
    let shell = build("12.6", "sm_60");
    for driver in ["580.65", "581.57", "582.16"] {
        shell
            .ask(&format!("doctor --gpu 'GTX 1060' --driver {driver}"))
            .quiet();
    }
    shell
        .ask("doctor --gpu 'GTX 1060' --driver 591.44")
        .fails(NO_KERNELS, "branch 580");
    install_gpus(&shell, "591.44", &["NVIDIA GeForce GTX 1060, 6.1"]);
    shell.ask("doctor").quiet();
}

#[test]
fn nvrtc_must_know_the_gpu() {
    for gpu in ["B300", "GB10"] {
        let judge =
            |cuda| build(cuda, "sm_100,sm_120").ask(&format!("doctor --gpu {gpu} --driver 580"));
        judge("12.8").fails(NO_KERNELS, "NVRTC of CUDA 12.8");
        judge("12.9").quiet();
    }
    // With an NVRTC this old, PyTorch asks for an older architecture by itself.
    build("11.7", "sm_86")
        .ask("doctor --gpu L4 --driver 580")
        .quiet();
}

#[test]
fn what_nvidia_smi_leaves_out_is_unverified() {
    let shell = build("12.6", "sm_87");
    for row in ["Orin (nvgpu), 8.7", "Orin (nvgpu), [N/A]"] {
        install_gpus(&shell, "N/A", &[row]);
        let found = shell.ask("doctor");
        assert_eq!(found.json["gpus"][0]["arch"], "sm_87");
        assert!(
            !found.json["diagnostics"]
                .to_string()
                .contains("driver-missing")
        );
    }
    install_gpus(&shell, "580.65.06", &["Unheard Of, [N/A]"]);
    shell.ask("doctor").warns(UNVERIFIED, "Unheard Of");
}

#[test]
fn a_value_past_the_end_of_a_table_is_never_ok() {
    for (cuda, kernels, flags, naming) in [
        (
            "13.0",
            "sm_80",
            "--gpu A100 --driver 999",
            "driver 999 is newer",
        ),
        ("13.0", "compute_80", "--gpu sm_150", "GPU is newer"),
        (
            "13.0",
            "sm_150",
            "--gpu sm_150 --driver 580",
            "GPU is newer",
        ),
        (
            "13.99",
            "compute_80",
            "--gpu H100 --driver 620",
            "PTX of CUDA 13.99",
        ),
        (
            "99.0",
            "sm_80",
            "--gpu A100 --driver 620",
            "driver 620 was not checked",
        ),
    ] {
        build(cuda, kernels)
            .ask(&format!("doctor {flags}"))
            .warns(UNVERIFIED, naming);
    }
    // The machine and the files settle these.
    let shell = build("13.99", "sm_80,sm_150");
    install_gpus(&shell, "999.1", &["Next Year, 15.0", "NVIDIA A100, 8.0"]);
    shell.ask("doctor").quiet();
}

#[test]
fn a_later_cudnn_or_libtorch_is_asked_for_its_parts() {
    let shell = build("13.0", "sm_80");
    let library = |name: &str, source: &str, flags: &[&str]| {
        shared_library(
            &shell.at("torch/lib").join(name),
            source,
            &[&[ORIGIN], flags].concat(),
        )
    };
    let release = |cudnn_minor: u32, libtorch: &str| {
        let stamp = format!("const char cudnn_graph_version[4] = {{0, {cudnn_minor}, 9}};");
        library(
            "libcudnn.so.9",
            &format!("{stamp} const char *part = \"libcudnn_next.so\";"),
            &[],
        );
        let backend = "int _ZN2at4cuda9warp_sizeEv; const char *own = \"libtorch_cuda_next.so\";";
        library(
            "libtorch_cuda.so",
            backend,
            &["-ltorch_cpu", "-l:libcudnn.so.9"],
        );
        write_version(&shell.at("torch"), libtorch);
    };
    release(20, TORCH);
    shell.ask("check app --gpu A100").quiet();
    release(99, "2.99.0");
    shell
        .ask("check app --gpu A100")
        .warns(UNVERIFIED, "cuDNN 9.99.0");
    for part in ["libcudnn_next.so.9", "libtorch_cuda_next.so"] {
        shell.ask("check app").warns("companion-missing", part);
        library(part, "", &[]);
    }
    shell.ask("check app").quiet();
    shell.run("torch-link-guard bundle app --out dist; ls dist/libcudnn_next.so.9 dist/libtorch_cuda_next.so").ok();
}
