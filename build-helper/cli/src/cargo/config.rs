//! What Cargo's configuration says about variables, targets and folders.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cargo_config2::{Config, ResolveOptions};
use toml::Value;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::config::{ConfigFile, ConfigFiles};
use torch_link_guard_core::remedy::script::VariableChange;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Target;

#[derive(Default)]
pub struct CargoConfig {
    /// The value of each variable under `[env]`, and whether it is forced to override the shell's.
    variables: BTreeMap<String, (OsString, bool)>,
    /// The targets in `build.target` that can have a libtorch.
    pub targets: Vec<Target>,
    /// Every file of the configuration.
    pub sources: ConfigFiles,
    pub is_offline: bool,
    /// The target folder and the build folder, if they are set.
    pub output_folders: Vec<PathBuf>,
    /// The configuration files that set a variable.
    pub files: Vec<PathBuf>,
    /// Every entry under `[env]`, in order of precedence.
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
        // `cargo-config2` does not follow `include`, nor say which file a value is from.
        let sources = ConfigFiles::read(folder, &[], environment).map_err(anyhow::Error::msg)?;
        sources.files.iter().try_for_each(require_quoted_values)?;
        let options = ResolveOptions::default()
            .env(environment.variables())
            .cargo_home(sources.home.clone());
        let merged = Config::load_with_options(folder, options)
            .context("cannot read Cargo's configuration")?;

        let output_folders = [&merged.build.target_dir, &merged.build.build_dir];
        let mut config = Self {
            is_offline: merged.net.offline == Some(true),
            output_folders: output_folders.into_iter().flatten().cloned().collect(),
            ..Self::default()
        };
        for source in &sources.files {
            for (name, entry) in variables(source) {
                config.definitions.push(Definition {
                    name: name.clone(),
                    text: entry
                        .get("value")
                        .unwrap_or(entry)
                        .as_str()
                        .unwrap_or_default()
                        .to_owned(),
                    file: source.path.clone(),
                    is_table: entry.is_table(),
                });
                let of_cargo = merged.env.get(name).filter(|_| !source.is_included);
                let of_cargo = of_cargo.map(|variable| (variable.value.clone(), variable.force));
                if let Some(variable) = of_cargo.or_else(|| resolve(source, entry)) {
                    config.variables.entry(name.clone()).or_insert(variable);
                }
            }
            config
                .files
                .extend(variables(source).next().map(|_| source.path.clone()));
        }
        let of_cargo = merged
            .build
            .target
            .as_ref()
            .map(|targets| targets.iter().map(|target| target.triple()).collect());
        let triples: Option<Vec<&str>> =
            of_cargo.or_else(|| sources.files.iter().find_map(targets));
        let parse = |triple: &str| match triple {
            "host-tuple" => Some(Target::host()),
            _ => triple.parse().ok(),
        };
        config.targets = triples.into_iter().flatten().filter_map(parse).collect();
        Ok(Self { sources, ..config })
    }

    /// Returns whether the `[env]` table sets this variable.
    pub fn sets(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// Points a fix at Cargo's configuration if its shell commands would have no effect. A command cannot unset a
    /// variable of the configuration, or change one that is forced.
    pub fn redirect_fix(&self, diagnostic: &mut Diagnostic) {
        let overruled = self.variables.iter().find(|(name, (_, is_forced))| {
            diagnostic
                .variable_changes
                .iter()
                .any(|change| match change {
                    VariableChange::Unset(changed) => changed == *name,
                    VariableChange::Set(changed) => *is_forced && changed == *name,
                })
        });
        if let Some((name, _)) = overruled {
            diagnostic.commands.clear();
            diagnostic.variable_changes.clear();
            diagnostic.fix = fix_in_config(name, &diagnostic.fix);
        }
    }

    /// Returns the locations of a workspace's files, for a Cargo that runs in `working_folder`.
    pub fn files_of<'a>(
        &'a self,
        workspace_root: &'a Path,
        working_folder: &'a Path,
        environment: &'a Environment,
    ) -> CargoFiles<'a> {
        CargoFiles {
            workspace_root,
            working_folder,
            options: &[],
            config: &self.sources,
            environment,
        }
    }

    /// Sets the variables under `[env]`, as Cargo does for a build script.
    pub fn apply(&self, environment: &mut Environment) {
        for (name, (value, is_forced)) in &self.variables {
            if *is_forced || environment.get_untracked(name).is_none() {
                environment.set(name, value);
            }
        }
    }
}

/// Rewrites a fix for the shell, so that it tells the user to change the variable in Cargo's configuration.
pub fn fix_in_config(name: &str, fix: &str) -> String {
    format!(
        "{name} is set under [env] in Cargo's configuration, so make this change there, and not in the shell:\n{fix}"
    )
}

fn variables(source: &ConfigFile) -> impl Iterator<Item = (&String, &Value)> {
    let table = source.table.get("env").and_then(Value::as_table);
    table.into_iter().flatten()
}

fn targets(source: &ConfigFile) -> Option<Vec<&str>> {
    let value = source.table.get("build")?.get("target")?;
    let all = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    Some(all.iter().filter_map(Value::as_str).collect())
}

/// Returns the value of an entry under `[env]`, and whether it is forced.
fn resolve(source: &ConfigFile, entry: &Value) -> Option<(OsString, bool)> {
    let is_set = |key: &str| entry.get(key) == Some(&Value::Boolean(true));
    let value = entry.get("value").unwrap_or(entry).as_str()?;
    let value = match is_set("relative") {
        true => source.base().join(value).into(),
        false => value.into(),
    };
    Some((value, is_set("force")))
}

fn require_quoted_values(source: &ConfigFile) -> anyhow::Result<()> {
    for (name, entry) in variables(source) {
        let value = entry.get("value").unwrap_or(entry);
        ensure!(
            value.is_str() || value.is_table(),
            "in {}, the value of env.{name} must be in quotes",
            source.path.display()
        );
    }
    Ok(())
}
