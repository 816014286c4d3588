//! The package that a library came with, from pip's and conda's records.

use std::path::Path;

use torch_link_guard_loader::{files, paths};

/// The most levels that a library may be below its `site-packages` folder or conda prefix.
const DEEPEST: usize = 5;

/// The wheel or conda package that installed a library.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub name: String,
    pub version: String,
    /// The address from which conda downloaded this exact build, or `None` for a wheel.
    pub url: Option<String>,
}

impl Owner {
    /// Finds the package that installed a library. The file need not exist any more.
    pub fn of(library: &Path) -> Option<Self> {
        library.ancestors().skip(1).take(DEEPEST).find_map(|base| {
            let relative = library
                .strip_prefix(base)
                .ok()?
                .to_str()?
                .replace('\\', "/");
            Self::of_wheel(base, &relative).or_else(|| Self::of_conda(base, &relative))
        })
    }

    fn of_wheel(site: &Path, relative: &str) -> Option<Self> {
        let lists_library = |record: &Path| {
            files::read_text(record).is_some_and(|text| {
                text.lines()
                    .any(|line| line.split(',').next() == Some(relative))
            })
        };
        let record = files::expand_newest_first(site, "*.dist-info/RECORD")
            .into_iter()
            .find(|record| lists_library(record))?;
        let title = paths::name_of(paths::folder_of(&record))
            .to_str()?
            .strip_suffix(".dist-info")?;
        let (name, version) = title.split_once('-')?;
        Some(Self {
            name: name.replace('_', "-"),
            version: version.to_owned(),
            url: None,
        })
    }

    fn of_conda(prefix: &Path, relative: &str) -> Option<Self> {
        let entry = format!("\"{relative}\"");
        let mut records = files::expand(prefix, "conda-meta/*.json")
            .into_iter()
            .filter_map(|record| files::read_text(&record));
        let record: serde_json::Value = records.find(|text| text.contains(&entry))?.parse().ok()?;
        let text = |key: &str| record[key].as_str().map(str::to_owned);
        Some(Self {
            name: text("name")?,
            version: text("version")?,
            url: text("url"),
        })
    }
}
