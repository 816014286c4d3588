//! The example app and real tch, on the real wheel.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use torch_link_guard_tests::*;

/// The variants of the example share one path in the target folder.
static TARGET_FOLDER: Mutex<()> = Mutex::new(());

fn target() -> PathBuf {
    cache().join("target-example")
}

/// Runs the README's command, and keeps a copy of the binary that it built.
fn build_and_run(arguments: &[&str], verify: &str, copy: &Path) -> Ran {
    let _only_user = TARGET_FOLDER
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    let mut script = command(repository().join("example-app/run"));
    let ran = run(script
        .args(arguments)
        .env("LIBTORCH", cuda_wheel())
        .env("TORCH_LINK_GUARD_VERIFY", verify));
    // Copied by another process, since a file that this one has open for writing cannot be run.
    succeed(
        command("cp")
            .arg(target().join("debug/example-app"))
            .arg(copy),
    );
    ran
}

fn row<'a>(ran: &'a Ran, label: &str) -> &'a str {
    ran.stdout
        .lines()
        .find_map(|line| line.strip_prefix(label))
        .unwrap_or_else(|| panic!("no {label}: {ran:?}"))
        .trim()
}

#[test]
#[ignore = "needs tests/setup"]
fn runs_with_the_backend_loaded_and_an_empty_environment() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let binary = folder.path().join("example-app");
    assert_eq!(
        row(&build_and_run(&[], "", &binary).ok(), "CUDA backend"),
        "loaded"
    );
    let ran = succeed(command(&binary).env_clear());
    assert_eq!(
        Path::new(row(&ran, "libtorch")),
        wheel.join("lib/libtorch_cpu.so").canonicalize().unwrap()
    );
    assert!(
        row(&ran, "difference")
            .split(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            < 1e-2
    );
    let hidden = |device: &str| {
        run(command(&binary)
            .args(["--device", device])
            .env("CUDA_VISIBLE_DEVICES", ""))
    };
    assert!(
        row(&hidden("auto").ok(), "device").starts_with("cpu, because the CUDA backend is loaded")
    );
    let refused = hidden("cuda");
    assert!(
        refused.status == Some(4) && refused.stderr.contains("no usable NVIDIA driver or GPU"),
        "{refused:?}"
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn the_wrong_build_is_refused_and_really_has_no_cuda() {
    let folder = scratch();
    let binary = folder.path().join("example-app");
    let unguarded = build_and_run(&["--drop-cuda", "--device", "cuda"], "off", &binary);
    assert!(
        unguarded.status == Some(3) && unguarded.stderr.contains("not linked"),
        "{unguarded:?}"
    );
    assert_eq!(row(&unguarded, "CUDA backend"), "not loaded");
    build_and_run(&["--drop-cuda"], "", &binary).refused("backend-not-linked", "libtorch_cuda.so");
}

#[test]
#[ignore = "needs tests/setup"]
fn models_from_python_give_pythons_numbers() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let binary = folder.path().join("example-app");
    build_and_run(&[], "", &binary).ok();
    let export = "import torch
torch.manual_seed(1); nn = torch.nn
conv = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5)).eval()
for name, model, shape in ('conv', conv, (1, 3, 8, 8)), ('lstm', nn.LSTM(6, 4, 2).eval(), (3, 1, 6)):
    x = torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)
    (torch.jit.trace(model, x) if name == 'conv' else torch.jit.script(nn.Sequential(model))).save(name + '.pt')
    y = model(x)
    print(name + '.pt', ','.join(map(str, shape)), *(y if name == 'conv' else y[0]).flatten().tolist())
torch.save(conv.state_dict(), 'weights.pt'); open('cut.pt', 'wb').write(open('conv.pt', 'rb').read()[:5000])";
    let mut python = command("python3");
    python
        .args(["-W", "ignore", "-B", "-c", export])
        .env("PYTHONPATH", wheel.parent().unwrap())
        .current_dir(folder.path());
    let expected = succeed(&mut python).stdout;
    assert_eq!(expected.lines().count(), 2);
    for line in expected.lines() {
        let words: Vec<&str> = line.split(' ').collect();
        let ran = succeed(
            command(&binary)
                .args(["--model", words[0], "--shape", words[1]])
                .current_dir(folder.path()),
        );
        let values: Vec<&str> = row(&ran, "result")
            .split_once(": ")
            .unwrap()
            .1
            .split(' ')
            .collect();
        assert_eq!(values.len(), words.len() - 2);
        for (ours, pythons) in values.iter().zip(&words[2..]) {
            assert!(
                (ours.parse::<f64>().unwrap() - pythons.parse::<f64>().unwrap()).abs() < 2e-3,
                "{line}: {values:?}"
            );
        }
    }
    for (name, naming) in [
        ("weights.pt", "state_dict"),
        ("cut.pt", "cut short"),
        ("absent.pt", "not a file"),
        ("example-app", "not a TorchScript"),
    ] {
        let ran = run(command(&binary)
            .args(["--device", "cpu", "--model", name])
            .current_dir(folder.path()));
        assert!(
            ran.status == Some(1) && ran.stderr.lines().count() == 1 && ran.stderr.contains(naming),
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_bundled_example_runs_after_its_install_is_deleted() {
    let folder = scratch();
    tool("patchelf");
    let binary = folder.path().join("example-app");
    build_and_run(&[], "", &binary).ok();
    // Pointed at a twin of the install, which can be deleted without compiling torch-sys again.
    let twin = cuda_wheel_twin(folder.path());
    succeed(
        command("patchelf")
            .args(["--force-rpath", "--set-rpath"])
            .arg(twin.join("lib"))
            .arg(&binary),
    );
    let before = succeed(&mut command(&binary));
    succeed(
        cli("bundle")
            .arg(&binary)
            .arg("--out")
            .arg(folder.path().join("dist")),
    );
    std::fs::remove_dir_all(twin.parent().unwrap()).unwrap();
    assert_eq!(run(&mut command(&binary)).status, Some(127));
    let after = succeed(command(folder.path().join("dist/example-app")).env_clear());
    assert!(row(&after, "libtorch").ends_with("dist/libtorch_cpu.so"));
    assert_eq!(
        [row(&after, "CUDA backend"), row(&after, "result")],
        ["loaded", row(&before, "result")]
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn a_new_tch_crate_takes_the_guard_from_a_git_url() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let url = git_snapshot(&folder.path().join("guard"));
    let project = folder.path().join("newcomer");
    let manifest = "[package]\nname = \"newcomer\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\ntch = \"0.27\"\n";
    write(
        project.join("Cargo.toml"),
        format!("{manifest}[build-dependencies]\ntorch-link-guard = {{ git = {url:?} }}\n"),
    );
    write(
        project.join("Cargo.lock"),
        std::fs::read(repository().join("Cargo.lock")).unwrap(),
    );
    write(
        project.join("src/main.rs"),
        "fn main() { print!(\"{}\", tch::utils::has_cudart()); }",
    );
    let binary = target().join("debug/newcomer");
    let build = |script: &str| {
        write(
            project.join("build.rs"),
            format!("fn main() {{ {script} }}"),
        );
        succeed(
            command("cargo")
                .arg("build")
                .env("LIBTORCH", &wheel)
                .env("CARGO_TARGET_DIR", target())
                .current_dir(&project),
        );
    };
    build("");
    assert_eq!(run(command(&binary).env_clear()).status, Some(127));
    assert_eq!(
        succeed(command(&binary).env("LD_LIBRARY_PATH", wheel.join("lib"))).stdout,
        "false"
    );
    build("torch_link_guard::link();");
    assert_eq!(succeed(command(&binary).env_clear()).stdout, "true");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_library_that_wraps_tch_guards_a_program_without_a_build_script() {
    let (wheel, folder) = (cuda_wheel(), scratch());
    let (library, project) = (folder.path().join("wrapper"), folder.path().join("user"));
    let package = |name: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
    };
    let guard = git_snapshot(&folder.path().join("guard"));
    write(
        library.join("Cargo.toml"),
        format!(
            "{}[dependencies]\ntch = \"0.27\"\n[build-dependencies]\ntorch-link-guard = {{ git = {guard:?} }}\n",
            package("wrapper")
        ),
    );
    write(
        library.join("src/lib.rs"),
        "pub fn work() -> (bool, f64) { (tch::utils::has_cudart(), tch::Tensor::from_slice(&[1.5, 2.0]).sum(None).double_value(&[])) }",
    );
    write(
        project.join("src/main.rs"),
        "fn main() { print!(\"{:?}\", wrapper::work()); }",
    );
    let build = |script: &str| {
        write(
            library.join("build.rs"),
            format!("fn main() {{ {script} }}"),
        );
        let url = git_commit(&library);
        write(
            project.join("Cargo.toml"),
            format!(
                "{}[dependencies]\nwrapper = {{ git = {url:?} }}\n",
                package("user")
            ),
        );
        std::fs::copy(repository().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
        let mut cargo = command("cargo");
        cargo
            .arg("build")
            .env("LIBTORCH", &wheel)
            .env("CARGO_TARGET_DIR", target());
        succeed(cargo.current_dir(&project));
    };
    let binary = target().join("debug/user");
    let with_path = |torch: &Path| {
        succeed(
            command(&binary)
                .env_clear()
                .env("LD_LIBRARY_PATH", torch.join("lib")),
        )
        .stdout
    };
    build("");
    assert_eq!(run(command(&binary).env_clear()).status, Some(127));
    assert_eq!(with_path(&wheel), "(false, 3.5)");
    build("torch_link_guard::link_for_dependents();");
    assert_eq!(succeed(command(&binary).env_clear()).stdout, "(true, 3.5)");
    assert_eq!(with_path(&installed("conda-cpu-2.14.1")), "(true, 3.5)");
    answer(cli("check").arg(&binary)).passes();
}
