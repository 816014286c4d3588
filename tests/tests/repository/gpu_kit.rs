//! The GPU kit, built and run as far as this machine's missing or hidden GPU allows.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use torch_link_guard_tests::*;

fn build(version: &str, out: &Path) -> Ran {
    let mut build = command(repository().join("tests/gpu-kit/build"));
    run(build
        .arg(version)
        .arg(out)
        .env("TORCH_LINK_GUARD_TEST_CACHE", cache()))
}

/// A kit that has been carried to a machine whose PyTorch lies elsewhere.
struct Machine {
    folder: TempDir,
    python: PathBuf,
}

impl Machine {
    fn with_kit(version: &str) -> Self {
        let folder = scratch();
        // The kit builds the example at the path where the example's own tests do.
        let turn = platforms::lock("example");
        build(version, &folder.path().join("built")).ok();
        drop(turn);
        let carry = "test \"$(du -sk built | cut -f1)\" -lt 65536; mv built 'the kit'; chmod -R a-x,a+X 'the kit'; mkdir bin; cp -al \"$0\" site";
        let wheel = cache().join(format!("wheel-{version}"));
        succeed(
            command("sh")
                .args(["-ec", carry])
                .arg(wheel)
                .current_dir(&folder),
        );
        let python =
            succeed(command("python3").args(["-c", "import sys; print(sys.executable, end='')"]));
        Self {
            folder,
            python: python.stdout.into(),
        }
    }

    /// With no network, no program on `PATH`, and nothing left of the PyTorch that the kit was built with.
    fn kit(&self, version: &str) -> Command {
        let at = |name: &str| self.folder.path().join(name);
        let hide = format!(
            "{} -t tmpfs none \"$0\"; exec \"$@\"",
            tool("mount").display()
        );
        let mut kit = command(tool("unshare"));
        kit.args(["-rmn", "/bin/sh", "-ec", &hide])
            .arg(cache().join(format!("wheel-{version}")))
            .args([&self.python, &at("the kit/run")])
            .env_clear()
            .env("CUDA_VISIBLE_DEVICES", "")
            .env("PATH", at("bin"))
            .env("PYTHONPATH", at("site"))
            .env("TMPDIR", self.folder.path());
        kit
    }
}

/// The cells after the first.
#[track_caller]
fn row<'a>(ran: &'a Ran, what: &str) -> Vec<&'a str> {
    let line = ran
        .stdout
        .lines()
        .find(|line| line.starts_with(&format!("| {what}")));
    let line = line.unwrap_or_else(|| panic!("no row {what}: {}{}", ran.stdout, ran.stderr));
    line.split('|').map(str::trim).skip(2).take(3).collect()
}

#[track_caller]
fn assert_stops_at_the_driver(ran: &Ran) {
    assert_eq!(ran.status, Some(4), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(
        row(ran, "check: the example"),
        ["backend registered", "backend loaded", "ok"]
    );
    assert_eq!(
        row(ran, "check: the unguarded"),
        ["backend-not-linked", "backend not loaded, exit 3", "ok"]
    );
    assert_eq!(
        row(ran, "check: the moved bundle"),
        ["ok", "every model runs on the CPU", "ok"]
    );
    assert_eq!(
        row(ran, "without libc10_cuda"),
        ["library-not-found", "convolution, lstm failed", "ok"]
    );
    assert_eq!(
        row(ran, "if-gpu: without"),
        ["ok", "backend not loaded", "ok"]
    );
    for what in [
        "doctor",
        "if-gpu: with the",
        "example: convolution",
        "example: lstm",
        "bundle: cuBLAS",
        "bundle: cuSOLVER",
        "bundle: NVRTC",
        "bundle: lstm",
    ] {
        assert_eq!(row(ran, what)[1..], ["", "not run"]);
    }
    for library in ["libcudnn_adv", "libnvrtc-builtins", "libtorch_cuda_linalg"] {
        assert_eq!(
            row(ran, &format!("without {library}")),
            ["companion-missing", "", "not run"]
        );
    }
}

#[test]
#[ignore = "tier gpu-kit"]
fn tier_gpu_kit_the_kit_for_pytorch_2_11_runs_as_far_as_the_driver_and_refuses_another_pytorch() {
    let machine = Machine::with_kit("2.11.0");
    assert_stops_at_the_driver(&run(&mut machine.kit("2.11.0")));
    let other = run(machine.kit("2.11.0").env("LIBTORCH", cuda_wheel()));
    assert!(
        other.status == Some(2) && other.stderr.contains(&format!("is {TORCH}")),
        "{other:?}"
    );
    let none = run(machine
        .kit("2.11.0")
        .env_remove("PYTHONPATH")
        .env("LIBTORCH", "/absent"));
    assert!(
        none.status == Some(2) && none.stderr.contains("LIBTORCH"),
        "{none:?}"
    );
    std::fs::remove_file(machine.folder.path().join("the kit/table.py")).unwrap();
    let lost = run(&mut machine.kit("2.11.0"));
    assert!(
        lost.status == Some(2) && lost.stderr.contains("lacks table.py"),
        "{lost:?}"
    );
}

#[test]
#[ignore = "tier gpu-kit"]
fn tier_gpu_kit_the_kit_for_the_current_pytorch_runs_as_far_as_the_driver_and_can_disagree() {
    let machine = Machine::with_kit(TORCH);
    let ran = run(&mut machine.kit(TORCH));
    assert_stops_at_the_driver(&ran);
    assert!(ran.stdout.contains("--- without libc10_cuda.so\n"));
    // libtorch calls neither part, so a healthy GPU agrees only with this verdict.
    for part in ["libcudnn_cnn", "libcudnn_ext"] {
        assert_eq!(row(&ran, &format!("without {part}"))[0], "ok");
    }

    // A GPU that `doctor` sees and the program does not get is never merely "not run".
    shell_script(
        machine.folder.path().join("bin/nvidia-smi"),
        "echo '580.65.06, GPU-none, NVIDIA H100, 9.0'",
    );
    let unusable = run(machine.kit(TORCH).env("CUDA_VISIBLE_DEVICES", "GPU-none"));
    assert_eq!(unusable.status, Some(1), "{unusable:?}");
    assert_eq!(
        row(&unusable, "example: lstm")[1..],
        ["exit 4", "DISAGREES"]
    );
    assert_eq!(row(&unusable, "bundle: NVRTC")[2], "DISAGREES");
}

#[test]
fn a_kit_is_refused_for_an_unknown_version_or_over_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let mine = write(folder.path().join("mine"), "");
    for (version, naming) in [
        ("latest", "not a version"),
        ("2.99", "no tch"),
        ("v2.11+cu130", "exists"),
    ] {
        let ran = build(version, folder.path());
        assert!(
            ran.status == Some(2) && ran.stderr.contains(naming),
            "{ran:?}"
        );
    }
    assert!(mine.exists());
}
