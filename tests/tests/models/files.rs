//! Kinds of files, and the three causes of a missing operator.

use super::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_each_kind_of_file_is_refused_exactly_if_it_does_not_load() {
    let program = &loaders::programs()[0];
    for (name, code, naming) in [
        ("plain.pt", "", ""),
        ("rezipped.pt", "", ""),
        ("encoder.pt", "", ""),
        ("plain.ff", "", ""),
        ("plain.ptl", "", ""),
        ("plain-lite.ff", "", ""),
        ("nms.ff", "model-operator-missing", "torchvision::nms"),
        ("nms.ptl", "model-operator-missing", "torchvision::nms"),
        ("nms-lite.ff", "model-operator-missing", "torchvision::nms"),
        ("optimized.pt", "trial-failed", "optimize_for_inference"),
        ("named-lambda.pt", "", ""),
        ("named-in.pt", "trial-failed", "keyword"),
        ("named-größe.pt", "trial-failed", "ASCII"),
        ("no-version.pt", "model-corrupt", "`version`"),
        ("no-code.pt", "model-corrupt", "Sequential"),
        ("cut.ff", "model-corrupt", "cut short"),
    ] {
        let (model, verdict) = (
            sample(name),
            answer(check(program, &sample(name)).arg("--trial=libraries")),
        );
        // A damaged flatbuffer may crash the loader.
        let loads = run(command(program).arg(model))
            .stdout
            .ends_with("\tloaded\n");
        assert_eq!(loads, code.is_empty(), "{name}");
        match code {
            "" => drop(verdict.quiet()),
            _ => drop(verdict.fails(code, naming)),
        }
    }
    answer(&mut check(program, &sample("training.ff"))).warns("model-in-training-mode", "Dropout");
    let notes = |name| {
        answer(&mut check(program, &sample(name)))
            .codes("note")
            .join(" ")
    };
    assert_eq!(
        [notes("encoder.pt"), notes("plain.pt")],
        ["model-without-forward", ""]
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_an_old_libtorch_lacks_newer_operators_and_arguments() {
    let folder = scratch();
    let old = installed("wheel-1.13.1");
    for (name, naming) in [
        ("rounded.pt", ""),
        ("rms_norm.pt", "aten::rms_norm"),
        ("attention.pt", "with `scale`"),
    ] {
        let mut load = python(folder.path());
        load.env("PYTHONPATH", &old).args([
            "-c",
            "import sys, torch; torch.jit._serialization.load(sys.argv[1])",
        ]);
        assert_eq!(
            run(load.arg(sample(name))).status == Some(0),
            naming.is_empty(),
            "{name}"
        );
        let verdict = answer(&mut doctor(&old.join("torch"), &sample(name)));
        match naming {
            "" => drop(verdict.quiet()),
            _ => assert!(
                verdict
                    .fails("model-operator-missing", naming)
                    .contains("PyTorch 1.13.1")
            ),
        }
        answer(&mut doctor(&cuda_wheel(), &sample(name))).quiet();
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_library_to_keep_one_to_install_and_python_are_told_apart() {
    const CODE: &str = "model-operator-missing";
    let (folder, nms) = (scratch(), sample("nms.pt"));
    let bare = site_with(folder.path(), &current_wheel(), None);
    answer(&mut doctor(&bare, &nms)).fails(CODE, "install torchvision==0.29.2");
    answer(&mut doctor(&bare, &sample("in_python.pt"))).fails(CODE, "only in Python");

    answer(&mut doctor(&cuda_wheel(), &nms)).warns(CODE, "_C_stable.so");
    answer(&mut doctor(&cuda_wheel(), &sample("decode.pt"))).warns(CODE, "image_stable.so");
    answer(doctor(&cuda_wheel(), &nms).args(["--keep", "TorchVision"])).quiet();
    answer(doctor(&cuda_wheel(), &nms).env("TORCH_LINK_GUARD_MODEL", &nms)).quiet();
    answer(doctor(&bare, &sample("plain.pt")).args(["--keep", "torchvision"]))
        .fails("invalid-setting", "torchvision==0.29.2");

    let [without, with] = &loaders::programs();
    answer(check(without, &sample("plain.pt")).arg("--model").arg(&nms))
        .fails(CODE, "_C_stable.so");
    answer(check(without, &nms).args(["--keep", "torchvision"]))
        .fails("backend-not-linked", "_C_stable.so");
    answer(check(with, &nms).args(["--keep", "torchvision"])).quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_operators_of_the_other_systems_libtorch_are_read() {
    for (wheel, target) in [
        ("wheel-windows", "x86_64-pc-windows-msvc"),
        ("wheel-macos", "aarch64-apple-darwin"),
    ] {
        let errors = |name: &str| {
            let mut doctor = doctor(&installed(wheel).join("torch"), &sample(name));
            let verdict = answer(doctor.args(["--backend", "cpu", "--target", target]));
            let all = [verdict.codes("error"), verdict.codes("warning")].concat();
            all.iter()
                .filter(|code| code.starts_with("model") || code.starts_with("file"))
                .count()
        };
        assert_eq!(
            [
                "plain.pt",
                "attention.pt",
                "mode-transformer-eval.pt",
                "nms.pt"
            ]
            .map(errors),
            [0, 0, 0, 1],
            "{wheel}"
        );
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_name_with_the_lists_separator_is_one_file() {
    let folder = scratch();
    let odd = write(
        folder.path().join("run:1.pt"),
        std::fs::read(sample("plain.pt")).unwrap(),
    );
    let list =
        std::env::join_paths([sample("plain.pt"), sample("plain.ff"), sample("plain.pt")]).unwrap();
    let count = |model: &Path| {
        answer(&mut doctor(&cuda_wheel(), model)).quiet().json["models"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!([count(&odd), count(list.as_ref())], [1, 2]);
}
