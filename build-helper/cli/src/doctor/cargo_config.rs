//! The `[env]` table and default target of Cargo's configuration, merged as Cargo merges them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use toml::{Table, Value};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::platform::Target;

#[derive(Default)]
struct Variable {
    /// With the folder that holds the `.cargo` in which it stands.
    value: Option<(String, PathBuf)>,
    force: Option<bool>,
    relative: Option<bool>,
}

#[derive(Default)]
pub struct CargoConfig {
    variables: BTreeMap<String, Variable>,
    target: Option<String>,
    /// Those that set a variable.
    pub files: Vec<PathBuf>,
}

impl CargoConfig {
    pub fn read(folder: &Path, environment: &Environment) -> anyhow::Result<Self> {
        let home = environment
            .path("CARGO_HOME")
            .or_else(|| Some(environment.home()?.join(".cargo")));
        let mut config = Self::default();
        for folder in folder
            .ancestors()
            .map(|folder| folder.join(".cargo"))
            .chain(home)
        {
            // The old name wins where both exist.
            let file = ["config", "config.toml"]
                .iter()
                .map(|name| folder.join(name))
                .find(|path| path.is_file());
            file.map_or(Ok(()), |file| config.merge(&file, 0))?;
        }
        Ok(config)
    }

    /// What was merged earlier wins.
    fn merge(&mut self, file: &Path, depth: u32) -> anyhow::Result<()> {
        let text =
            files::read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let line = error.span().map_or(1, |span| {
                text.bytes()
                    .take(span.start)
                    .filter(|&byte| byte == b'\n')
                    .count()
                    + 1
            });
            anyhow::anyhow!(
                "{} is not valid TOML, at line {line}: {}",
                file.display(),
                error.message()
            )
        })?;
        let base = file.ancestors().nth(2).unwrap_or(Path::new("/"));
        for (name, entry) in table
            .get("env")
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
        {
            let variable = self.variables.entry(name.clone()).or_default();
            let flag = |key: &str| entry.get(key).and_then(Value::as_bool);
            let value = entry.get("value").unwrap_or(entry);
            if !value.is_str() && !value.is_table() {
                bail!(
                    "in {}, the value of env.{name} must be in quotes",
                    file.display()
                );
            }
            variable.value = variable.value.take().or(value
                .as_str()
                .map(|value| (value.to_owned(), base.to_owned())));
            variable.force = variable.force.or(flag("force"));
            variable.relative = variable.relative.or(flag("relative"));
            if !self.files.iter().any(|known| known == file) {
                self.files.push(file.to_owned());
            }
        }
        let target = table
            .get("build")
            .and_then(|build| build.get("target")?.as_str());
        self.target = self.target.take().or(target.map(str::to_owned));
        for included in table
            .get("include")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .rev()
            .take(16)
        {
            let path = included
                .get("path")
                .unwrap_or(included)
                .as_str()
                .map(|path| file.with_file_name(path));
            path.filter(|path| depth < 3 && path.is_file())
                .map_or(Ok(()), |path| self.merge(&path, depth + 1))?;
        }
        Ok(())
    }

    pub fn apply(&self, environment: &mut Environment) {
        for (name, variable) in &self.variables {
            let Some((value, base)) = &variable.value else {
                continue;
            };
            if variable.force == Some(true) || environment.peek(name).is_none() {
                let value: OsString = if variable.relative == Some(true) {
                    base.join(value).into()
                } else {
                    value.into()
                };
                environment.set(name, value);
            }
        }
    }

    pub fn target(&self, environment: &Environment) -> Option<Target> {
        environment
            .peek("CARGO_BUILD_TARGET")
            .and_then(|triple| triple.to_str())
            .or(self.target.as_deref())?
            .parse()
            .ok()
    }
}
