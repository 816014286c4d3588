//! The manual's recipe for exporting a Hugging Face model.

use super::*;

const MAKE: &str = "from transformers import DistilBertConfig, DistilBertForSequenceClassification
config = DistilBertConfig(vocab_size=20, dim=16, hidden_dim=16, n_layers=2, n_heads=2, initializer_range=0.5)
DistilBertForSequenceClassification(config).save_pretrained('small')";

/// The input has another shape and another mask than the traced one.
const COMPARE: &str = "
ids, mask = torch.tensor([[4, 5, 6, 7, 8, 9], [3, 2, 1, 0, 0, 0]]), torch.tensor([[1] * 6, [1, 1, 1, 0, 0, 0]])
expected = AutoModelForSequenceClassification.from_pretrained('small')(ids, attention_mask=mask).logits
torch.testing.assert_close(torch.jit._serialization.load('model.pt')(ids, mask), expected)";

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_mask_of_four_dimensions_keeps_the_cpu_out_of_the_trace() {
    let folder = scratch();
    let export = |recipe: &str| {
        let packages = [&current_wheel(), "transformers"].map(installed);
        let mut python = python(folder.path());
        python
            .env("PYTHONPATH", std::env::join_paths(packages).unwrap())
            .env("HF_HUB_OFFLINE", "1");
        succeed(
            python
                .arg(write(
                    folder.path().join("export.py"),
                    format!("{MAKE}\n{recipe}{COMPARE}"),
                ))
                .arg("small"),
        );
        answer(&mut doctor(&cuda_wheel(), &folder.path().join("model.pt")))
    };
    let recipe = recipe("docs/guide/models.md", "Exporting a Hugging Face model");
    let plain = recipe.replace("(mask != 0)[:, None, None, :]", "mask");
    assert!(
        export(&plain)
            .warns("model-device-baked", "cpu")
            .contains("docs/guide/models.md")
    );
    export(&recipe).quiet();
}
