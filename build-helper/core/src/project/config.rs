//! Reads the Cargo configuration files that apply in one folder.

use std::path::{Path, PathBuf};

use toml::{Table, Value};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;

use super::manifest::line_of;

const DEEPEST_INCLUDE: u32 = 3;
const MOST_INCLUDES: usize = 16;

#[derive(Clone, Default)]
pub struct ConfigFiles {
    /// Cargo's home folder.
    pub home: Option<PathBuf>,
    /// The files in order of precedence: an earlier file overrides a later one.
    pub files: Vec<ConfigFile>,
}

#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub table: Table,
    pub is_included: bool,
}

impl ConfigFile {
    /// Returns the folder that the file's relative paths start from.
    pub fn base(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }
}

impl ConfigFiles {
    /// Reads the configuration for `folder`. `overrides` are the values of Cargo's `--config` options. The error names
    /// the file that is at fault.
    pub fn read(
        folder: &Path,
        overrides: &[String],
        environment: &Environment,
    ) -> Result<Self, String> {
        let named_home = environment
            .get_untracked("CARGO_HOME")
            .filter(|home| !home.is_empty());
        let home = named_home
            .map(PathBuf::from)
            .or_else(|| Some(environment.home()?.join(".cargo")));
        let mut config = Self {
            home: home.map(|home| folder.join(home)),
            files: Vec::new(),
        };
        for text in overrides.iter().rev() {
            match text.parse() {
                // Cargo treats a `KEY=VALUE` option as if it were in the folder's own configuration file.
                Ok(table) => config.files.push(ConfigFile {
                    path: folder.join(".cargo/--config"),
                    table,
                    is_included: false,
                }),
                Err(_) => config.add_with_includes(folder.join(text), 0)?,
            }
        }
        let mut folders: Vec<PathBuf> = folder
            .ancestors()
            .map(|parent| parent.join(".cargo"))
            .collect();
        folders.extend(config.home.clone().filter(|home| !folders.contains(home)));
        for folder in folders {
            // Cargo reads only the older name where both exist.
            let mut names = ["config", "config.toml"].into_iter();
            if let Some(name) = names.find(|name| folder.join(name).exists()) {
                config.add_with_includes(folder.join(name), 0)?;
            }
        }
        Ok(config)
    }

    fn add_with_includes(&mut self, path: PathBuf, depth: u32) -> Result<(), String> {
        let text =
            files::read_text(&path).ok_or_else(|| format!("cannot read {}", path.display()))?;
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let (path, line) = (path.display(), line_of(&error, &text));
            format!(
                "{path} is not valid TOML, at line {line}: {}",
                error.message()
            )
        })?;
        let entries = table.get("include").and_then(Value::as_array);
        let names = (entries.into_iter().flatten().rev().take(MOST_INCLUDES))
            .filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
        let included: Vec<PathBuf> = names.map(|name| path.with_file_name(name)).collect();
        self.files.push(ConfigFile {
            path,
            table,
            is_included: depth > 0,
        });
        included
            .into_iter()
            .filter(|path| depth < DEEPEST_INCLUDE && path.is_file())
            .try_for_each(|path| self.add_with_includes(path, depth + 1))
    }

    /// Returns the folders of vendored packages that replace a registry or a repository.
    pub(crate) fn vendor_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().flat_map(|file| {
            let sources = file.table.get("source").and_then(Value::as_table);
            (sources.into_iter().flatten()).filter_map(|(_, source)| {
                Some(file.base().join(source.get("directory")?.as_str()?))
            })
        })
    }

    /// Returns the value of `resolver.lockfile-path` in the files.
    pub fn lockfile_path(&self) -> Option<PathBuf> {
        self.files.iter().find_map(|file| {
            let path = file.table.get("resolver")?.get("lockfile-path")?;
            Some(file.base().join(path.as_str()?))
        })
    }
}
