//! Reads libtorch's error messages, which come with source listings and stack traces.

use std::path::Path;

use anyhow::anyhow;

/// One line on why `model` met this `failure`.
pub fn explain(model: &Path, failure: &str, message: &str) -> anyhow::Error {
    let model = model.display();
    match missing_operator(message) {
        Some(operator) => anyhow!(
            "{model} uses the operator {operator}, which nothing in this program provides; \
             `torch-link-guard check --model MODEL PROGRAM` tells what to link"
        ),
        None => anyhow!("{model} {failure}: {}", gist(message)),
    }
}

/// The one line that tells the cause.
pub fn gist(message: &str) -> &str {
    let mut lines = message.lines().filter(|line| !line.trim().is_empty());
    let raised = lines.clone().rfind(|line| {
        let (class, _) = line.split_once(": ").unwrap_or_default();
        !class.contains(' ') && class.ends_with("Error")
    });
    raised.or(lines.next()).unwrap_or_default()
}

/// The operator that nothing in this program provides, such as `torchvision::nms`.
fn missing_operator(message: &str) -> Option<&str> {
    let (_, rest) = ["Unknown builtin op: ", "Could not find schema for "]
        .iter()
        .find_map(|start| message.split_once(start))?;
    Some(rest.split_whitespace().next()?.trim_end_matches('.'))
}
