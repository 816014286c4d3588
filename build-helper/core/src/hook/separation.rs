//! Linker arguments that keep libtorch's calls and the program's own apart.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::process::FoundBy;

use crate::catalog;
use crate::facts::Program;

#[derive(Debug, Default)]
pub struct Separation {
    /// The libraries that lose calls to others, and so must come first.
    first: Vec<PathBuf>,
    /// The program's own definitions that take libtorch's calls.
    hidden: BTreeSet<String>,
}

impl Separation {
    /// None unless a link can end every clash.
    pub(super) fn of(program: &Program) -> Option<Self> {
        let (objects, mut separation) = (&program.process.objects, Self::default());
        for clash in &program.clashes {
            let loser = &objects[clash.loser];
            if clash.winner == 0 {
                // Nobody defines a function in libtorch's namespaces by accident.
                let is_deliberate = |name: &String| catalog::is_torch_symbol(name);
                // Nor does a library export one by accident: rustc hides the rest.
                if objects[0].kind == Kind::Library || clash.names.iter().any(is_deliberate) {
                    return None;
                }
                separation.hidden.extend(clash.names.iter().cloned());
            } else if clash.is_mutual
                || objects[clash.winner].found_by == FoundBy::Preload
                // The program would record this machine's path.
                || loser.linkage.soname.is_none()
            {
                return None;
            } else {
                separation.first.push(loser.path.clone());
            }
        }
        (!program.clashes.is_empty()).then_some(separation)
    }

    /// They go before the linker's others. May write a version script to `script`.
    pub fn arguments(&self, script: &Path) -> std::io::Result<Vec<OsString>> {
        let mut arguments: Vec<OsString> = vec!["--push-state".into(), "--no-as-needed".into()];
        arguments.extend(self.first.iter().map(OsString::from));
        arguments.push("--pop-state".into());
        if !self.hidden.is_empty() {
            let names: String = self
                .hidden
                .iter()
                .map(|name| format!("\"{name}\"; "))
                .collect();
            std::fs::write(script, format!("{{ local: {names}}};"))?;
            arguments.extend(["--version-script".into(), script.into()]);
        }
        Ok(arguments)
    }
}

/// A library that moves ahead of a static one can take its place, and the file then imports more.
pub fn import_the_same(one: &Path, other: &Path) -> bool {
    let names = |path: &Path| {
        let imports = Binary::open(path)
            .ok()?
            .symbols()
            .ok()?
            .imports(&|_| false)
            .ok()?;
        Some(
            imports
                .into_iter()
                .map(|import| import.name)
                .collect::<BTreeSet<_>>(),
        )
    };
    names(one).is_some_and(|imports| Some(imports) == names(other))
}
