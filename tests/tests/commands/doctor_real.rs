//! `doctor` on real installs and real model files, held against PyTorch's own answers.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use torch_link_guard_tests::*;

fn doctor(libtorch: &Path) -> Command {
    let mut doctor = cli("doctor");
    doctor.env("LIBTORCH", libtorch).current_dir("/");
    doctor
}

fn python(site: &Path, script: &str) -> Command {
    let mut python = command("python3");
    python
        .args(["-W", "ignore", "-c", script])
        .env("PYTHONPATH", site)
        .env("PYTHONDONTWRITEBYTECODE", "1");
    python
}

/// The same libraries with no headers, so that the kernels must be read from the fatbin.
fn kernels_without_headers(libtorch: &Path) -> Value {
    let folder = scratch();
    std::os::unix::fs::symlink(libtorch.join("lib"), folder.path().join("lib")).unwrap();
    let found = &answer(&mut doctor(folder.path())).json["libtorch"];
    json!([found["gpu_archs"], found["ptx_archs"]])
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_facts_of_each_wheel_are_pytorchs_own() {
    let script = "import json, torch
v = torch._C._cudnn.getCompileVersion(); r = torch._C._cudnn.getRuntimeVersion()
print(json.dumps({'libtorch': {'version': torch.__version__.split('+')[0], 'backend': 'cuda', 'debug': torch.version.debug,
    'cxx11_abi': torch._C._GLIBCXX_USE_CXX11_ABI, 'cuda_version': torch.version.cuda, 'cudnn_version': '%d.%d.%d' % v,
    'gpu_archs': torch._C._cuda_getArchFlags().split(), 'ptx_archs': []}, 'cudnn': '%d.%d.%d' % r}))";
    for name in [&current_wheel(), "wheel-2.5.1", "wheel-1.13.1"] {
        let site = installed(name);
        let own: Value = serde_json::from_str(&succeed(&mut python(&site, script)).stdout).unwrap();
        let found = answer(doctor(&site.join("torch")).args(["--driver", "999"])).passes();
        assert_eq!(found.codes("warning"), [""; 0], "{name}");
        for (key, value) in own["libtorch"].as_object().unwrap() {
            assert_eq!(&found.json["libtorch"][key], value, "{name}: {key}");
        }
        assert_eq!(found.json["cudnn"]["version"], own["cudnn"]);
        assert_eq!(
            kernels_without_headers(&site.join("torch")),
            json!([own["libtorch"]["gpu_archs"], []]),
            "{name}"
        );
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_facts_of_condas_cuda_build_agree_with_cuobjdump() {
    let (prefix, tools) = (installed("conda-cuda-2.10.0"), installed("cuda-tools"));
    let found = answer(doctor(&prefix).args(["--driver", "580"])).passes();
    assert_eq!(found.codes("warning"), [""; 0]);
    let libtorch = &found.json["libtorch"];
    assert_eq!(
        ["version", "cuda_version", "cudnn_version"].map(|key| &libtorch[key]),
        ["2.10.0", "13.0", "9.19.0"]
    );
    let architectures = |list: &str, prefix_of_name: &str| {
        let listing = succeed(
            command(tools.join("bin/cuobjdump"))
                .arg(list)
                .arg(prefix.join("lib/libtorch_cuda.so")),
        )
        .stdout;
        let count = |number: u32| listing.matches(&format!(".sm_{number}.")).count();
        let most = (50..130).map(count).max().unwrap();
        (50..130)
            .filter(|&number| count(number) * 2 > most)
            .map(|number| format!("{prefix_of_name}_{number}"))
            .collect::<Vec<_>>()
    };
    let expected = json!([
        architectures("--list-elf", "sm"),
        architectures("--list-ptx", "compute")
    ]);
    assert_eq!(
        json!([libtorch["gpu_archs"], libtorch["ptx_archs"]]),
        expected
    );
    assert_eq!(kernels_without_headers(&prefix), expected);
    answer(doctor(&prefix).args(["--gpu", "13.0"])).passes();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_cpu_builds_of_conda_and_debian() {
    let (conda, debian) = (installed("conda-cpu-2.14.1"), installed("debian"));
    for (root, sysroot, version) in [
        (conda, "/".into(), "2.14.1"),
        (debian.join("usr"), debian, "1.13.0"),
    ] {
        let found = answer(doctor(&root).env("TORCH_LINK_GUARD_SYSROOT", &sysroot));
        found.fails("libtorch-cpu-only", "no GPU backend");
        assert_eq!(
            json!(["version", "backend", "cxx11_abi"].map(|key| &found.json["libtorch"][key])),
            json!([version, "cpu", true])
        );
        let accepted = answer(
            doctor(&root)
                .env("TORCH_LINK_GUARD_SYSROOT", &sysroot)
                .args(["--backend", "auto"]),
        )
        .passes();
        assert_eq!(accepted.codes("warning"), [""; 0]);
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_old_cpp_abi_needs_its_variable() {
    let root = installed("wheel-2.5.1").join("torch");
    let project = scratch();
    write(
        project.path().join("Cargo.lock"),
        "[[package]]\nname = \"torch-sys\"\nversion = \"0.18.1\"\n",
    );
    assert_eq!(
        answer(doctor(&root).current_dir(project.path())).fails("abi-mismatch", "old C++ ABI"),
        "export LIBTORCH_CXX11_ABI=0"
    );
    answer(
        doctor(&root)
            .current_dir(project.path())
            .env("LIBTORCH_CXX11_ABI", "0"),
    )
    .passes();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_newer_cudnn_takes_old_gpus_away() {
    let (old, new) = (installed("wheel-2.5.1"), installed(&current_wheel()));
    answer(doctor(&old.join("torch")).args(["--gpu", "7.0"])).passes();
    let site = scratch();
    succeed(
        command("cp")
            .arg("-al")
            .args([old.join("torch"), old.join("nvidia")])
            .arg(site.path()),
    );
    std::fs::remove_dir_all(site.path().join("nvidia/cudnn")).unwrap();
    std::os::unix::fs::symlink(new.join("nvidia/cudnn"), site.path().join("nvidia/cudnn")).unwrap();
    answer(doctor(&site.path().join("torch")).args(["--gpu", "7.0"])).fails(
        "gpu-arch-unsupported",
        &format!("cuDNN {CUDNN} needs sm_75"),
    );
}

#[test]
#[ignore = "tier main"]
fn the_page_has_what_a_bug_report_needs() {
    let wheel = cuda_wheel();
    let ran = run(doctor(&wheel).args(["--driver", "535.104", "--gpu", "8.6"]))
        .refused("driver-too-old", "580");
    for text in [
        &format!("{TORCH} (CUDA), wheel layout"),
        "chosen by  LIBTORCH",
        "sm_75 sm_80",
        &format!("cuDNN        {CUDNN}"),
        "sm_86 (named)",
        "result: 1 error",
    ] {
        assert!(ran.stdout.contains(text), "{text}: {}", ran.stdout);
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_model_files_are_told_apart() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let export = "import json, torch, zipfile
m = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout())
torch.jit._script.script(m).save('training.pt'); m.eval()
torch.jit._script.script(m).save('good.pt'); torch.jit._freeze.freeze(torch.jit._script.script(m)).save('frozen.pt')
torch.save(m.state_dict(), 'weights.pt'); torch.save(m.state_dict(), 'legacy.pt', _use_new_zipfile_serialization=False)
torch.export.save(torch.export.export(m, (torch.ones(64),)), 'exported.pt2')
with zipfile.ZipFile('good.pt') as old, zipfile.ZipFile('future.pt', 'w') as new:
    for name in old.namelist(): new.writestr(name, b'99\\n' if name.endswith('/version') else old.read(name))
good = open('good.pt', 'rb').read()
open('cut.pt', 'wb').write(good[:9000]); open('empty.pt', 'wb')
open('flipped.pt', 'wb').write(good[:8000] + bytes([good[8000] ^ 64]) + good[8001:])
open('pointer.pt', 'w').write('version https://git-lfs.github.com/spec/v1\\n')
def loads(name):
    try: return bool(torch.jit._serialization.load(name)) or True
    except Exception: return False
print(json.dumps([name for name in sorted(__import__('os').listdir()) if loads(name)]))";
    let loadable =
        succeed(python(wheel.parent().unwrap(), export).current_dir(folder.path())).stdout;
    // libtorch takes the file with the flipped bit, and computes with it.
    assert_eq!(
        loadable.trim(),
        r#"["flipped.pt", "frozen.pt", "good.pt", "training.pt"]"#
    );
    let examine = |name: &str| {
        answer(
            doctor(&wheel)
                .args(["--driver", "580", "--model"])
                .arg(folder.path().join(name)),
        )
    };
    for name in ["good.pt", "frozen.pt"] {
        assert_eq!(examine(name).passes().codes("warning"), [""; 0]);
    }
    examine("training.pt").warns("model-in-training-mode", "training.pt");
    for (name, code, naming) in [
        ("weights.pt", "model-not-torchscript", "state_dict"),
        ("legacy.pt", "model-not-torchscript", "pickle"),
        ("exported.pt2", "model-not-torchscript", "torch.export"),
        ("pointer.pt", "model-not-torchscript", "LFS"),
        ("cut.pt", "model-corrupt", "cut short"),
        ("empty.pt", "model-corrupt", "empty"),
        ("flipped.pt", "model-corrupt", "checksum"),
        ("future.pt", "model-too-new", "up to 10"),
    ] {
        examine(name).fails(code, naming);
    }
}
