//! Sets libtorch's variables in `.cargo/config.toml`, where they apply to both shells and editors.

use std::path::Path;

use toml_edit::{InlineTable, Value};
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::settings;
use torch_link_guard_loader::files;

use super::file::{Change, Files};
use super::toml_text;
use crate::cargo::config::CargoConfig;
use crate::setup::choice::Choice;
use crate::setup::situation::Situation;

const ABI: &str = "LIBTORCH_CXX11_ABI";

/// Plans the edits of `[env]`. `packages` are the members' folders, whose own Cargo configuration could conflict.
pub fn set_variables(
    files: &mut Files,
    situation: &Situation,
    root: &Path,
    packages: &[&Path],
    choice: &Choice,
) -> anyhow::Result<()> {
    // Cargo reads only the older name where both exist.
    let older = Some(root.join(".cargo/config")).filter(|path| path.exists());
    let path = older.unwrap_or_else(|| root.join(".cargo/config.toml"));
    let mut definitions = situation.config.definitions.clone();
    for folder in packages
        .iter()
        .filter(|folder| folder.join(".cargo").exists())
    {
        definitions.extend(CargoConfig::read(folder, &situation.environment)?.definitions);
    }
    for (name, value) in variables(situation, choice) {
        let old = definitions
            .iter()
            .find(|own| own.name == name && files::same_file(&own.file, &path));
        let old = old.map(|old| format!(", in place of {:?}", old.text));
        let description = format!(
            "under [env], set {name} = {value}{}",
            old.unwrap_or_default()
        );
        // Cargo refuses to merge a table with a string, and a member's own file overrides the workspace's.
        let conflicting = definitions.iter().find(|other| {
            let is_nearer = other
                .file
                .ancestors()
                .nth(3)
                .is_some_and(|own| own.starts_with(root));
            let is_other = other.name == name && !files::same_file(&other.file, &path);
            is_other && (is_nearer || other.is_table != value.is_inline_table())
        });
        match conflicting {
            Some(conflicting) => files.leave_to_user(
                &path,
                Code::LibtorchNotFound,
                format!(
                    "{} sets {name} too, in a way that Cargo cannot combine with it",
                    conflicting.file.display()
                ),
                format!(
                    "remove {name} from {}, and run this again",
                    conflicting.file.display()
                ),
            ),
            None => {
                let change = Change::new(description, |text| {
                    toml_text::in_table(text, &["env"], |table| toml_text::set(table, name, value))
                });
                files.edit(&path, Code::LibtorchNotFound, change);
            }
        }
    }
    if let Some(file) = &situation.config_with_backend {
        let name = settings::BACKEND.variable;
        let description =
            format!("under [env], remove {name}, so that one machine's choice is not committed");
        let change = Change::new(description, |text| {
            toml_text::in_table(text, &["env"], |table| toml_text::remove(table, name))
        });
        files.edit(file, Code::ManualEditNeeded, change);
    }
    Ok(())
}

fn variables(situation: &Situation, choice: &Choice) -> Vec<(&'static str, Value)> {
    // A value that an old shell profile exports must not win over the project's.
    let forced = |value: &str, is_relative: bool| {
        let mut keys = InlineTable::from_iter([("value", value)]);
        keys.extend(is_relative.then_some(("relative", true)));
        keys.insert("force", true.into());
        Value::from(keys)
    };
    let mut variables = vec![("LIBTORCH", forced(setup_folder::LINK, true))];
    match (
        choice.has_new_abi(),
        situation.environment.get_untracked(ABI),
    ) {
        (Some(false), _) => variables.push((ABI, forced("0", false))),
        (Some(true), Some(value)) if value != "1" => variables.push((ABI, forced("1", false))),
        _ => {}
    }
    variables
}
