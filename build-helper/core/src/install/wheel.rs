//! A torch wheel's pins, which name the package that holds a missing library.

use std::path::{Path, PathBuf};

use crate::{catalog, files};

pub struct Wheel {
    site: PathBuf,
    metadata: String,
}

fn metadata(site: &Path, package: &str) -> Option<String> {
    files::read_text(files::expand(site, &format!("{package}-*.dist-info/METADATA")).last()?)
}

/// Each `Requires-Dist`, without spaces, brackets or conditions.
fn requirements(metadata: &str) -> impl Iterator<Item = String> {
    let lines = metadata.lines().take_while(|line| !line.is_empty());
    lines.filter_map(|line| {
        Some(
            line.strip_prefix("Requires-Dist:")?
                .split(';')
                .next()?
                .replace([' ', '(', ')'], ""),
        )
    })
}

impl Wheel {
    /// The wheel whose `torch` folder is `root`.
    pub fn at(root: &Path) -> Option<Self> {
        let site = root.parent().filter(|_| root.ends_with("torch"))?;
        Some(Self {
            site: site.to_owned(),
            metadata: metadata(site, "torch")?,
        })
    }

    fn itself(&self) -> Option<String> {
        Some(format!(
            "torch=={}",
            self.metadata
                .lines()
                .find_map(|line| line.strip_prefix("Version:"))?
                .trim()
        ))
    }

    /// Such as `nvidia-nvshmem-cu13==3.7.2`.
    pub fn requirement_for(&self, stem: &str) -> Option<String> {
        if catalog::is_torch(stem) {
            return self.itself();
        }
        let component = catalog::nvidia_component(stem)?;
        let names_it = |requirement: &String| {
            let rest = requirement
                .strip_prefix("nvidia-")
                .and_then(|rest| rest.strip_prefix(component.wheel));
            rest.is_some_and(|rest| {
                rest.starts_with("-cu") || rest.starts_with(['=', '<', '>', '~'])
            })
        };
        let through_toolkit = || {
            let toolkit = requirements(&self.metadata)
                .find(|requirement| requirement.starts_with("cuda-toolkit["))?;
            let exact = metadata(&self.site, "cuda_toolkit")
                .and_then(|text| requirements(&text).find(names_it));
            let by_extra = Some(format!(
                "cuda-toolkit[{}]{}",
                component.toolkit_extra,
                toolkit.split_once(']')?.1
            ));
            exact
                .map(|pin| pin.replace(".*", ""))
                .or(by_extra.filter(|_| !component.toolkit_extra.is_empty()))
        };
        requirements(&self.metadata)
            .find(names_it)
            .or_else(through_toolkit)
    }

    /// The command that brings a library back.
    pub fn repair(&self, stem: &str) -> Option<String> {
        let requirement = self.requirement_for(stem)?;
        if self.site.to_string_lossy().ends_with("-packages") {
            // Without the flag, pip trusts its records and does nothing.
            let alone = if requirement.contains('[') {
                ""
            } else {
                " --no-deps"
            };
            return Some(format!(
                "pip install --force-reinstall{alone} \"{requirement}\"\nwith the pip that owns {}",
                self.site.display()
            ));
        }
        // Upgrading one NVIDIA wheel in a `--target` folder would delete all the others.
        let command = format!(
            "pip install --upgrade --target \"{}\" {}",
            self.site.display(),
            self.itself()?
        );
        Some(if catalog::is_torch(stem) {
            command
        } else {
            format!("{command}\nwhich brings {requirement}")
        })
    }
}
