//! The command-line flags that are generated from the declarations of the settings.

use std::ffi::OsString;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, ValueHint};
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Command, Flag, Setting, Settings};
use torch_link_guard_loader::environment::Environment;

use crate::output::FatalProblems;

/// Adds a subcommand's flags to it. Their `display_order` is 10, 20 and so on.
pub fn declare(subcommand: clap::Command, command: Command) -> clap::Command {
    let accepted = flags()
        .zip((10..).step_by(10))
        .filter(|((_, flag), _)| flag.commands.contains(&command));
    subcommand
        .args(accepted.map(|((setting, flag), order)| argument(setting, flag).display_order(order)))
}

fn flags() -> impl Iterator<Item = (&'static Setting, &'static Flag)> {
    settings::ALL
        .iter()
        .filter_map(|setting| Some((setting, setting.flag.as_ref()?)))
}

fn argument(setting: &'static Setting, flag: &'static Flag) -> Arg {
    let validate = move |text: OsString| match setting.add(&mut Settings::default(), &text) {
        Ok(()) => Ok(text),
        Err(expected) => Err(format!("expected {expected}")),
    };
    let mut argument = Arg::new(flag.long)
        .long(flag.long)
        .value_name(flag.value_name)
        .help(flag.help)
        .value_parser(OsStringValueParser::new().try_map(validate));
    match flag.value_name {
        "DIR" => argument = argument.value_hint(ValueHint::DirPath),
        "FILE" => argument = argument.value_hint(ValueHint::FilePath),
        _ => {}
    }
    if setting.is_list() {
        argument = argument.action(ArgAction::Append);
    }
    argument
}

/// Applies the environment variables to the settings. Fails if any are invalid, and names all of those.
pub fn with_variables(
    mut settings: Settings,
    environment: &Environment,
) -> anyhow::Result<Settings> {
    let invalid = settings.apply_variables(environment);
    if !invalid.is_empty() {
        return Err(FatalProblems(invalid.iter().map(Problem::diagnostic).collect()).into());
    }
    Ok(settings)
}

/// The settings that were given on the command line. They override the environment variables.
pub struct Flags(pub ArgMatches);

impl Flags {
    /// Returns the values of a setting's flag, as they were typed.
    pub fn typed(&self, setting: &Setting) -> Vec<String> {
        let values = setting
            .flag
            .as_ref()
            .and_then(|flag| self.0.try_get_many::<OsString>(flag.long).ok()?);
        let values = values.into_iter().flatten();
        values
            .map(|value| value.to_string_lossy().trim().to_owned())
            .collect()
    }

    pub fn apply(&self, mut settings: Settings) -> Settings {
        for (setting, flag) in flags() {
            let Ok(Some(values)) = self.0.try_get_many::<OsString>(flag.long) else {
                continue;
            };
            if !flag.adds_to_variable {
                setting.clear_list(&mut settings);
            }
            for value in values {
                // The parser has refused any value that would fail here.
                let _ = setting.add(&mut settings, value);
            }
            settings.set_origin(setting, Origin::Flag);
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use torch_link_guard_core::report::code::Code;
    use torch_link_guard_model::Capability;

    use super::*;

    #[test]
    fn gpus_replace_the_variables_and_allowed_codes_add_to_them() {
        let doctor = declare(clap::Command::new("doctor"), Command::Doctor);
        let matches =
            doctor.get_matches_from(["doctor", "--gpu", "8.6,sm_90", "--allow", "gpu-hidden"]);
        let settings = Flags(matches).apply(Settings {
            gpus: vec![Capability::from_sm(70)],
            allow: vec![Code::DriverStub],
            ..Settings::default()
        });
        assert_eq!(settings.gpus, [86, 90].map(Capability::from_sm));
        assert_eq!(settings.allow, [Code::DriverStub, Code::GpuHidden]);
    }
}
