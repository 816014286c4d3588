//! Holds `check --model` against real loading, on real architectures. `ZOO=all` exports more.

use torch_link_guard_loader::files::expand;

use super::*;

/// Traces that hand a CPU tensor to an operator whose other inputs follow the weights.
const FAIL_ON_A_GPU: &[&str] = &[
    // The positions come from `arange`, and index the embedding.
    "gpt-traced",
    // The first hidden state comes from `zeros`.
    "gru-traced",
    "lstm-traced",
    "rnn-traced",
    // Likewise, and the order of the batch is moved to the CPU before `index_select`.
    "packed_lstm-traced",
    // The grid of coordinates comes from `arange`, and goes to `grid_sampler`.
    "raft_small-traced",
];

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_verdict_on_each_model_agrees_with_real_loading() {
    let folder = scratch();
    let models = export(folder.path());
    let [without_vision, with_vision] = loaders::programs().each_ref().map(|program| {
        let outcomes = loaders::load(program, &models);
        for (model, outcome) in models.iter().zip(&outcomes) {
            let verdict = answer(cli("check").arg("--model").arg(model).arg(program));
            let case = format!("{} in {}", model.display(), program.display());
            assert_errors_match(&verdict, outcome, &case);
            assert_warnings_match(&verdict, model, &case);
        }
        outcomes
    });
    let mut check = cli("check");
    check.arg("--trial=program").arg(&loaders::programs()[1]);
    let verdict = answer(
        check.args(
            models
                .iter()
                .flat_map(|model| ["--model".as_ref(), model.as_os_str()]),
        ),
    )
    .passes();
    let loaded = verdict
        .steps()
        .into_iter()
        .filter(|step| step.starts_with("model "));
    assert_eq!(loaded.count(), models.len(), "{:#}", verdict.json["trial"]);
    assert!(without_vision.iter().any(Result::is_ok));
    assert!(without_vision.iter().any(Result::is_err));
    assert!(with_vision.iter().all(Result::is_ok), "{with_vision:?}");
}

#[expect(
    clippy::disallowed_methods,
    reason = "tests have no rerun triggers to record"
)]
fn export(folder: &Path) -> Vec<PathBuf> {
    let set = std::env::var_os("ZOO").unwrap_or_else(|| "quick".into());
    succeed(python(folder).arg(source("zoo.py")).arg(set).arg(folder));
    expand(folder, "*.pt")
}

fn assert_errors_match(verdict: &Answer, outcome: &Result<(), String>, case: &str) {
    let mut errors = verdict.codes("error");
    errors.dedup();
    let expected = match outcome {
        Ok(()) => (0, vec![]),
        Err(_) => (1, vec!["model-operator-missing"]),
    };
    assert_eq!(
        (verdict.status, errors),
        expected,
        "{case} gave {outcome:?}: {:#}",
        verdict.json["diagnostics"]
    );
}

fn assert_warnings_match(verdict: &Answer, model: &Path, case: &str) {
    let name = model.file_stem().unwrap().to_str().unwrap();
    let mut warnings = verdict.codes("warning");
    warnings.retain(|code| *code != "driver-missing");
    warnings.dedup();
    let expected = Vec::from_iter(
        FAIL_ON_A_GPU
            .contains(&name)
            .then_some("model-device-baked"),
    );
    assert_eq!(
        warnings, expected,
        "{case}: {:#}",
        verdict.json["diagnostics"]
    );
}
