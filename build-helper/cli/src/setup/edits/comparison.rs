//! Compares Cargo's description of a project before and after the edits.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cargo_metadata::{DependencyKind, Metadata};
use serde_json::Value;
use torch_link_guard_core::settings::{TABLE, is_spelling_of};

use crate::setup::messages::EditsUndone;

/// The differences that the edits are meant to make. Each path is that of a package's manifest.
#[derive(Default)]
pub struct Planned {
    pub dependencies: Vec<(PathBuf, &'static str, DependencyKind)>,
    pub new_scripts: Vec<PathBuf>,
}

impl Planned {
    /// Returns the first planned dependency that is missing, or else the first difference that was not planned.
    pub fn first_deviation(&self, before: &Metadata, after: &Metadata) -> Option<EditsUndone> {
        let is_absent = |(manifest, name, kind): &&(PathBuf, &str, DependencyKind)| {
            let packages = after
                .packages
                .iter()
                .filter(|own| own.manifest_path == **manifest);
            let mut all = packages.flat_map(|own| &own.dependencies);
            !all.any(|used| used.name == *name && used.kind == *kind)
        };
        if let Some((manifest, name, _)) = self.dependencies.iter().find(is_absent) {
            return Some(EditsUndone::DependencyIgnored {
                name,
                manifest: manifest.clone(),
            });
        }
        let (before, after) = (self.without_planned(before), self.without_planned(after));
        let mut subjects = before.keys().chain(after.keys());
        subjects
            .find(|&own| before.get(own) != after.get(own))
            .cloned()
            .map(EditsUndone::SideEffect)
    }

    /// Maps each subject, such as "the features of app", to Cargo's description of it, without the planned changes.
    fn without_planned(&self, workspace: &Metadata) -> BTreeMap<String, Value> {
        let members = workspace.workspace_members.iter().map(ToString::to_string);
        let mut rest = BTreeMap::from([
            ("the members of the workspace".to_owned(), members.collect()),
            (
                "the metadata of the workspace".to_owned(),
                without_our_table(&workspace.workspace_metadata),
            ),
        ]);
        for mut package in workspace.packages.clone() {
            let manifest = PathBuf::from(&package.manifest_path);
            package.dependencies.retain(|used| {
                let mut planned = self.dependencies.iter();
                !planned.any(|(path, name, kind)| {
                    *path == manifest && used.name == *name && used.kind == *kind
                })
            });
            package.targets.retain(|target| {
                !(target.is_custom_build() && self.new_scripts.contains(&manifest))
            });
            package.metadata = without_our_table(&package.metadata);
            if let Ok(Value::Object(fields)) = serde_json::to_value(&package) {
                let subject = |(field, value)| (format!("the {field} of {}", package.name), value);
                rest.extend(fields.into_iter().map(subject));
            }
        }
        rest
    }
}

fn without_our_table(metadata: &Value) -> Value {
    let tables = metadata.as_object().into_iter().flatten();
    let others = tables.filter(|(name, _)| !is_spelling_of(TABLE, name));
    others
        .map(|(name, table)| (name.clone(), table.clone()))
        .collect()
}
