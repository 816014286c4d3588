//! The `[env]` table and the default target of Cargo's configuration.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use cargo_config2::{Config, ResolveOptions, Walk};
use toml::{Table, Value};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::platform::Target;

const DEEPEST_INCLUDE: u32 = 3;
const MOST_INCLUDES: usize = 16;

#[derive(Default)]
pub struct CargoConfig {
    /// Each with whether it beats the shell's.
    variables: BTreeMap<String, (OsString, bool)>,
    pub target: Option<Target>,
    /// Those that set a variable.
    pub files: Vec<PathBuf>,
}

impl CargoConfig {
    pub fn read(folder: &Path, environment: &Environment) -> anyhow::Result<Self> {
        let home = environment
            .path("CARGO_HOME")
            .or_else(|| Some(environment.home()?.join(".cargo")));
        let home = home.map(|home| folder.join(home));
        // `cargo-config2` does not follow `include`, nor say which file a value is from.
        let mut sources = Vec::new();
        for file in Walk::with_cargo_home(folder, home.clone()) {
            add_with_includes(&mut sources, file, 0)?;
        }
        let options = ResolveOptions::default()
            .env(environment.variables())
            .cargo_home(home);
        let merged = Config::load_with_options(folder, options)
            .context("cannot read Cargo's configuration")?;

        let mut config = Self::default();
        for source in &sources {
            for (name, entry) in source.variables() {
                let of_cargo = merged.env.get(name).filter(|_| !source.is_included);
                let of_cargo = of_cargo.map(|variable| (variable.value.clone(), variable.force));
                if let Some(variable) = of_cargo.or_else(|| source.resolve(entry)) {
                    config.variables.entry(name.clone()).or_insert(variable);
                }
            }
            config
                .files
                .extend(source.variables().next().map(|_| source.file.clone()));
        }
        let of_cargo = merged
            .build
            .target
            .iter()
            .flatten()
            .map(|target| target.triple());
        let written = sources
            .iter()
            .filter_map(|source| source.table.get("build")?.get("target")?.as_str());
        config.target = of_cargo
            .chain(written)
            .next()
            .and_then(|triple| triple.parse().ok());
        Ok(config)
    }

    pub fn apply(&self, environment: &mut Environment) {
        for (name, (value, is_forced)) in &self.variables {
            if *is_forced || environment.peek(name).is_none() {
                environment.set(name, value);
            }
        }
    }
}

struct Source {
    file: PathBuf,
    table: Table,
    is_included: bool,
}

impl Source {
    fn variables(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.table
            .get("env")
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
    }

    fn resolve(&self, entry: &Value) -> Option<(OsString, bool)> {
        let is_set = |key: &str| entry.get(key) == Some(&Value::Boolean(true));
        let value = entry.get("value").unwrap_or(entry).as_str()?;
        let base = self.file.ancestors().nth(2).filter(|_| is_set("relative"));
        Some((
            base.map_or_else(|| value.into(), |base| base.join(value).into()),
            is_set("force"),
        ))
    }
}

/// What is added earlier wins.
fn add_with_includes(sources: &mut Vec<Source>, file: PathBuf, depth: u32) -> anyhow::Result<()> {
    let text =
        files::read_text(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        anyhow!(
            "{} is not valid TOML, at line {line}: {}",
            file.display(),
            error.message()
        )
    })?;
    let entries = table
        .get("include")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let names = entries
        .rev()
        .take(MOST_INCLUDES)
        .filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    let included: Vec<PathBuf> = names.map(|name| file.with_file_name(name)).collect();
    let source = Source {
        file,
        table,
        is_included: depth > 0,
    };
    for (name, entry) in source.variables() {
        let value = entry.get("value").unwrap_or(entry);
        ensure!(
            value.is_str() || value.is_table(),
            "in {}, the value of env.{name} must be in quotes",
            source.file.display()
        );
    }
    sources.push(source);
    for file in included
        .into_iter()
        .filter(|file| depth < DEEPEST_INCLUDE && file.is_file())
    {
        add_with_includes(sources, file, depth + 1)?;
    }
    Ok(())
}
