//! Linker arguments that resolve symbol clashes, by changing the order of libraries and hiding the program's own
//! symbols.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::process::FoundBy;

use crate::catalog;
use crate::facts::Program;

#[derive(Debug, Default)]
pub struct Separation {
    /// The libraries whose symbols another library overrides. They must come first in the link.
    first: Vec<PathBuf>,
    /// The program's own symbols that override libtorch's. They must not be exported.
    hidden: BTreeSet<String>,
}

impl Separation {
    /// Plans a second link. Returns `None` unless that link can resolve every clash.
    pub(super) fn for_clashes(program: &Program) -> Option<Self> {
        let (objects, mut separation) = (&program.process.objects, Self::default());
        for clash in &program.clashes {
            let loser = &objects[clash.loser];
            if clash.winner == 0 {
                // Nobody defines a function in libtorch's namespaces by accident.
                let is_deliberate = |name: &String| catalog::is_torch_symbol(name);
                // A shared library exports no symbol by accident either, since rustc hides all but the chosen ones.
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

    /// Returns the arguments, which go before the linker's other arguments. This may write a version script to
    /// `script`.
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

/// Returns true if two linked files import the same symbols. A shared library that moves ahead of a static one can
/// replace it, and the file then imports more.
pub fn have_same_imports(one: &Path, other: &Path) -> bool {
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
                .collect::<HashSet<_>>(),
        )
    };
    names(one).is_some_and(|imports| Some(imports) == names(other))
}
