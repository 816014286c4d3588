//! Models that load and then go wrong, held against what they really compute.

use super::*;

/// Each file of a group is warned about exactly if Python saw it go wrong.
fn assert_warnings_match(group: &str, code: &str) {
    let truth: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sample("truth.json")).unwrap()).unwrap();
    let files = truth[group].as_object().unwrap();
    for (file, goes_wrong) in files {
        let verdict = answer(&mut doctor(&cuda_wheel(), &sample(file))).passes();
        assert_eq!(
            *goes_wrong,
            verdict.codes("warning").contains(&code),
            "{file}: {verdict:#?}"
        );
    }
    let count = files
        .values()
        .filter(|goes_wrong| **goes_wrong == true)
        .count();
    assert!(count > 3 && files.len() - count > 3);
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_training_mode_is_reported_where_it_changes_the_results() {
    assert_warnings_match("modes", "model-in-training-mode");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_cpu_is_reported_where_the_model_fails_on_another_device() {
    assert_warnings_match("devices", "model-device-baked");
    answer(doctor(&cuda_wheel(), &sample("device-added.pt")).args(["--backend", "cpu"])).quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_line_is_named_in_a_trace_and_in_a_script() {
    let text = std::fs::read_to_string(source("samples.py")).unwrap();
    for (file, code, comment) in [
        ("device-added.pt", "model-device-baked", "cpu is named here"),
        (
            "second_gpu.pt",
            "model-device-baked",
            "cuda:1 is named here",
        ),
        (
            "in_python.pt",
            "model-operator-missing",
            "acme is called here",
        ),
    ] {
        let line = text
            .lines()
            .position(|line| line.ends_with(comment))
            .unwrap()
            + 1;
        let found = answer(&mut doctor(&cuda_wheel(), &sample(file))).json["diagnostics"][0].take();
        assert_eq!(found["code"], code);
        assert_eq!(
            found["evidence"][0]["text"],
            format!("{}:{line}", source("samples.py").display())
        );
    }
}
