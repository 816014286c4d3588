//! Looks for the Python file that defines an operator with `torch.library`.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::{files, paths};
use torch_link_guard_model::Operator;

const MOST_ENTRIES: usize = 20_000;
const MOST_TEXT: usize = 128 << 20;
const DEFINING_CALLS: [&str; 3] = ["custom_op(", "triton_op(", "define("];

/// Finds the Python file that defines an operator. It searches the folders of the model's source and of the model, and
/// then the packages that may define it.
pub fn definition(operator: &Operator, model: &Path, sites: &[PathBuf]) -> Option<PathBuf> {
    let source = operator.place.iter().map(|place| Path::new(&place.file));
    let nearby = source
        .chain([model])
        .flat_map(|file| files::expand(paths::folder_of(file), "*.py"));
    let packages = [&operator.namespace[..], "torch"].into_iter();
    let packages = packages.flat_map(|name| sites.iter().map(move |site| site.join(name)));
    let mut bytes_left = MOST_TEXT;
    nearby
        .chain(packages.flat_map(python_files))
        .map_while(|path| {
            let text = files::read_text(&path).unwrap_or_default();
            bytes_left = bytes_left.checked_sub(text.len())?;
            Some((path, text))
        })
        .find_map(|(path, text)| defines(&text, operator).then_some(path))
}

fn python_files(package: PathBuf) -> impl Iterator<Item = PathBuf> {
    let mut pending = vec![package];
    let all = std::iter::from_fn(move || {
        let path = pending.pop()?;
        if path.extension().is_none() && !path.ends_with("include") {
            pending.extend(
                files::names_in(&path)
                    .into_iter()
                    .map(|name| path.join(name)),
            );
        }
        Some(path)
    });
    all.take(MOST_ENTRIES)
        .filter(|path| path.extension().is_some_and(|end| end == "py"))
}

/// Whether Python source defines the operator, either as `custom_op("space::name", …)` or as `define("name(…)")` in a
/// file that names the namespace.
fn defines(text: &str, operator: &Operator) -> bool {
    let (namespace, name) = (&operator.namespace, &operator.name);
    let is_definition = |(at, _): (usize, &str)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let (before, ends) = match before.strip_suffix(&format!("{namespace}::")) {
            Some(before) => (before, &['"', '\'', '(', '.'][..]),
            None => (before, &['(', '.'][..]),
        };
        let call = before.strip_suffix(['"', '\'']).map(str::trim_end);
        after.starts_with(ends)
            && call.is_some_and(|call| DEFINING_CALLS.iter().any(|name| call.ends_with(name)))
    };
    let contains = |word: &str| {
        torch_link_guard_loader::binary::position(text.as_bytes(), word.as_bytes()).is_some()
    };
    contains(name) && contains(namespace) && text.match_indices(name.as_str()).any(is_definition)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_counts_and_a_use_or_a_fake_does_not() {
        let operator = Operator::named("acme::twice").unwrap();
        for (text, is_definition) in [
            (
                "@torch.library.custom_op(\n  'acme::twice', mutates_args=())",
                true,
            ),
            (
                "lib = Library(\"acme\", \"DEF\")\nlib.define(\"twice(Tensor x) -> Tensor\")",
                true,
            ),
            ("@torch.library.register_fake(\"acme::twice\")", false),
            (
                "custom_op(\"acme::twice_more\")\ntorch.ops.acme.twice(x)",
                false,
            ),
            ("custom_op(\"other::twice\") # acme", false),
        ] {
            assert_eq!(defines(text, &operator), is_definition, "{text}");
        }
    }
}
