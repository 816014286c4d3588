//! What Cargo's configuration says about variables, targets and folders.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use cargo_config2::{Config, ResolveOptions, Walk};
use toml::{Table, Value};
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::platform::Target;
use torch_link_guard_core::project::manifest;
use torch_link_guard_core::script::Script;

const DEEPEST_INCLUDE: u32 = 3;
const MOST_INCLUDES: usize = 16;

#[derive(Default)]
pub struct CargoConfig {
    /// Each with whether it beats the shell's.
    variables: BTreeMap<String, (OsString, bool)>,
    /// Those of `build.target` that can have a libtorch.
    pub targets: Vec<Target>,
    pub home: Option<PathBuf>,
    /// The target folder and the build folder, where they are set.
    pub output_folders: Vec<PathBuf>,
    /// Folders of packages that replace a registry or a repository.
    pub vendor_folders: Vec<PathBuf>,
    /// Those that set a variable.
    pub files: Vec<PathBuf>,
    /// Those that win come first.
    pub definitions: Vec<Definition>,
}

/// An entry under `[env]` in one file.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub text: String,
    pub file: PathBuf,
    pub is_table: bool,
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
            .cargo_home(home.clone());
        let merged = Config::load_with_options(folder, options)
            .context("cannot read Cargo's configuration")?;

        let output_folders = [&merged.build.target_dir, &merged.build.build_dir];
        let mut config = Self {
            home,
            output_folders: output_folders.into_iter().flatten().cloned().collect(),
            vendor_folders: sources.iter().flat_map(Source::vendor_folders).collect(),
            ..Self::default()
        };
        for source in &sources {
            for (name, entry) in source.variables() {
                config.definitions.push(Definition {
                    name: name.clone(),
                    text: entry
                        .get("value")
                        .unwrap_or(entry)
                        .as_str()
                        .unwrap_or_default()
                        .to_owned(),
                    file: source.file.clone(),
                    is_table: entry.is_table(),
                });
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
            .as_ref()
            .map(|targets| targets.iter().map(|target| target.triple()).collect());
        let triples: Option<Vec<&str>> =
            of_cargo.or_else(|| sources.iter().find_map(Source::targets));
        let parse = |triple: &str| match triple {
            "host-tuple" => Some(Target::host()),
            _ => triple.parse().ok(),
        };
        config.targets = triples.into_iter().flatten().filter_map(parse).collect();
        Ok(config)
    }

    /// A command cannot unset a variable of the configuration, nor change one that is forced.
    pub fn redirect_fix(&self, diagnostic: &mut Diagnostic) {
        let overruled = self.variables.iter().find(|(name, (_, is_forced))| {
            diagnostic.commands.iter().any(|line| {
                *line == Script::HOST.unset(name) || *is_forced && Script::HOST.sets(line, name)
            })
        });
        if let Some((name, _)) = overruled {
            diagnostic.commands.clear();
            diagnostic.fix.insert_str(0, &format!("{name} is set under [env] in Cargo's configuration, so make this change there, and not in the shell:\n"));
        }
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

    fn targets(&self) -> Option<Vec<&str>> {
        let value = self.table.get("build")?.get("target")?;
        let all = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        Some(all.iter().filter_map(Value::as_str).collect())
    }

    fn vendor_folders(&self) -> impl Iterator<Item = PathBuf> {
        let sources = self
            .table
            .get("source")
            .and_then(Value::as_table)
            .into_iter()
            .flatten();
        sources.filter_map(|(_, source)| {
            Some(
                self.file
                    .ancestors()
                    .nth(2)?
                    .join(source.get("directory")?.as_str()?),
            )
        })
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
        let line = manifest::line_of(&error, &text);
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
