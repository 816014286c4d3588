//! The packages to install beside a torch wheel.

use std::path::Path;

use torch_link_guard_core::install::packaging::wheel::{Wheel, declared_requirements};
use torch_link_guard_loader::files;

/// The packages that only Python on a GPU uses. libtorch, `import torch` and exports on the CPU do not need them.
const LEFT_OUT: [&str; 3] = ["triton", "pytorch-triton", "cuda-bindings"];

/// Returns the requirements of the torch wheel in `site`, or `None` if there is no such wheel. Each requirement keeps
/// its environment marker, which the installer evaluates.
pub fn of_torch_in(site: &Path) -> Option<Vec<String>> {
    let record = Wheel::at(&site.join("torch"))?.record;
    Some(needed(&files::read_text(&record.join("METADATA"))?))
}

fn needed(metadata: &str) -> Vec<String> {
    let is_needed = |requirement: &&str| {
        let is_in_name = |own: &char| own.is_ascii_alphanumeric() || "-_.".contains(*own);
        let name: String = requirement.chars().take_while(is_in_name).collect();
        let is_for_extra = requirement
            .split(';')
            .nth(1)
            .is_some_and(|own| own.contains("extra"));
        !is_for_extra && !LEFT_OUT.contains(&name.to_lowercase().replace('_', "-").as_str())
    };
    declared_requirements(metadata)
        .filter(is_needed)
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn triton_and_extras_are_left_out() {
        let metadata = "Requires-Dist: jinja2\nRequires-Dist: Triton (==2.0.0) ; os_name == 'posix'\n\
                        Requires-Dist: nccl==2; os_name == 'posix'\nRequires-Dist: yaml; extra == 'yaml'\n";
        assert_eq!(
            super::needed(metadata),
            ["jinja2", "nccl==2; os_name == 'posix'"]
        );
    }
}
