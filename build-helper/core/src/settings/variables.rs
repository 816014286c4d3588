//! The `TORCH_LINK_GUARD_*` variables, which override the builder and the files.

use torch_link_guard_loader::environment::Environment;

use super::declarations::{ALL, Settings};
use super::field::unquoted_os;
use super::messages::{InvalidValue, UnknownVariable};
use super::origin::Origin;
use super::setting::{PREFIX, Setting};

/// The variables with the prefix that are not settings. The guard sets them itself, or only `setup` or the built
/// program reads them.
const NOT_SETTINGS: [&str; 5] = [
    "STARTUP",
    "CACHE",
    "TORCH_INDEX",
    "GPU_BACKEND",
    "LOAD_ERROR",
];

impl Settings {
    /// Applies the variables, and returns an error for the first invalid one.
    pub fn overridden_by(mut self, environment: &Environment) -> Result<Self, InvalidValue> {
        let first = self.apply_variables(environment).into_iter().next();
        first.map_or(Ok(self), Err)
    }

    /// Applies the valid variables, and returns the invalid ones. An empty variable counts as unset.
    pub fn apply_variables(&mut self, environment: &Environment) -> Vec<InvalidValue> {
        let apply = |setting: &Setting| {
            let text = environment
                .get(setting.variable)
                .filter(|text| !unquoted_os(text).is_empty())?;
            let Err(expected) = (setting.field)(self).replace(text) else {
                self.set_origin(setting, Origin::Variable);
                return None;
            };
            Some(InvalidValue::new(
                setting.variable,
                &text.to_string_lossy(),
                expected,
            ))
        };
        ALL.iter().filter_map(apply).collect()
    }
}

/// Finds the `TORCH_LINK_GUARD_*` variables that are not settings. A misspelt name would silently skip a check.
pub(crate) fn unknown_variables(environment: &Environment) -> Vec<UnknownVariable> {
    let mut known: Vec<&str> = ALL
        .iter()
        .map(|setting| &setting.variable[PREFIX.len()..])
        .collect();
    known.sort_unstable();
    let is_unknown = |suffix: &str| !known.contains(&suffix) && !NOT_SETTINGS.contains(&suffix);
    let mut names: Vec<&str> = environment
        .names()
        .filter(|name| name.strip_prefix(PREFIX).is_some_and(is_unknown))
        .filter(|name| environment.path(name).is_some())
        .collect();
    names.sort_unstable();
    let unknown = |name: &str| UnknownVariable {
        name: name.to_owned(),
        prefix: PREFIX,
        known: known.clone(),
    };
    names.into_iter().map(unknown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::code::Code;
    use crate::settings::choices::BackendChoice;

    fn environment(variables: &[(&str, &str)]) -> Environment {
        let mut environment = Environment::default();
        for (name, value) in variables {
            environment.set(format!("{PREFIX}{name}"), value);
        }
        environment
    }

    #[test]
    fn a_variable_replaces_the_builders_value_unless_it_is_empty() {
        let builder = Settings {
            backend: BackendChoice::Cpu,
            allow: vec![Code::DriverStub],
            ..Settings::default()
        };
        let variables = environment(&[
            ("BACKEND", ""),
            ("ALLOW", "gpu-hidden, driver_missing;\r\n"),
        ]);
        let settings = builder.overridden_by(&variables).unwrap();
        assert_eq!(settings.backend, BackendChoice::Cpu);
        assert_eq!(settings.allow, [Code::GpuHidden, Code::DriverMissing]);
        assert_eq!(variables.consulted().len(), ALL.len());
    }

    #[test]
    fn a_bad_item_names_its_variable() {
        let problem = Settings::default()
            .overridden_by(&environment(&[("GPU", "8.6,4099")]))
            .unwrap_err();
        assert_eq!(problem.to_string(), "TORCH_LINK_GUARD_GPU is \"8.6,4099\"");
    }

    #[test]
    fn only_a_misspelt_variable_with_a_value_is_unknown() {
        let variables = environment(&[("GPUS", "8.6"), ("GPU", "8.6"), ("CACHE", "/"), ("X", "")]);
        let names: Vec<String> = unknown_variables(&variables)
            .into_iter()
            .map(|unknown| unknown.name)
            .collect();
        assert_eq!(names, ["TORCH_LINK_GUARD_GPUS"]);
    }
}
