//! Rules that a linked file starts without Cargo, and loads the libtorch that it was compiled against.

use std::path::Path;

use torch_link_guard_loader::paths;
use torch_link_guard_loader::process::{FoundBy, Object};

use super::messages::{CompiledAgainstOtherLibtorch, LoadsByPath, SuppliedOnlyByCargo};
use crate::catalog;
use crate::catalog::shipping;
use crate::facts::Facts;
use crate::report::evidence::Provenance;
use crate::report::problem::{Problems, Scope};
use crate::settings::choices::Rpath;

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, loads_what_was_compiled_against(facts));
    for is_gpu_stack in [true, false] {
        problems.add(Scope::Process, starts_without_cargo(facts, is_gpu_stack));
    }
    problems.add(Scope::Process, loads_nothing_by_path(facts));
}

fn loads_what_was_compiled_against(facts: &Facts) -> Option<CompiledAgainstOtherLibtorch> {
    let compiled = facts.examined_program()?.libtorch_of_torch_sys.clone()?;
    let loaded = facts.linked()?.folder.clone();
    Some(CompiledAgainstOtherLibtorch {
        compiled,
        root: paths::prefix_of(&loaded).to_owned(),
        loaded,
    })
}

/// Reports the libraries that are found through the library path. After a link, that holds only Cargo's own folders.
fn starts_without_cargo(facts: &Facts, is_gpu_stack: bool) -> Option<SuppliedOnlyByCargo> {
    let (process, command) = (&facts.examined_program()?.process, facts.link_command()?);
    let is_from_cargo = |library: &&Object| {
        library.found_by == FoundBy::LibraryPath
            && catalog::is_gpu_stack(&library.stem) == is_gpu_stack
    };
    let libraries = process.libraries().iter().filter(is_from_cargo);
    Some(SuppliedOnlyByCargo {
        program: process.program().file_name(),
        first: Provenance::of(process, libraries.clone().next()?),
        names: libraries.map(Object::file_name).collect(),
        is_gpu_stack,
        is_test: command.is_test,
    })
}

/// Reports a relocatable program that loads libraries by path, because a dependency called `link_for_dependents`.
fn loads_nothing_by_path(facts: &Facts) -> Option<LoadsByPath> {
    let (process, command) = (&facts.examined_program()?.process, facts.link_command()?);
    let names = shipping::carried_links(process, 0).map(|(link, _)| Path::new(&link.name));
    let paths: Vec<String> = names
        .filter(|name| name.has_root())
        .map(|path| path.display().to_string())
        .collect();
    (command.has_stubs && facts.settings.rpath != Rpath::Absolute && !paths.is_empty()).then(|| {
        LoadsByPath {
            program: process.program().file_name(),
            paths,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;
    use crate::request::LinkCommand;

    #[test]
    fn libraries_that_only_cargo_supplies_are_reported_apart_from_libtorch() {
        let mut facts = cuda_install();
        facts.load(0, "/rustlib/libstd-0.so", FoundBy::LibraryPath);
        assert!(
            starts_without_cargo(&facts, false).is_none(),
            "no link is being checked"
        );
        facts.link_with(LinkCommand::default());
        assert_eq!(
            starts_without_cargo(&facts, false).unwrap().names,
            ["libstd-0.so"]
        );
        assert!(starts_without_cargo(&facts, true).is_none());
    }

    #[test]
    fn loading_by_path_matters_only_to_a_relocatable_program() {
        let mut facts = cuda_install();
        facts.link_with(LinkCommand {
            has_stubs: true,
            ..LinkCommand::default()
        });
        let link = &mut facts.program_mut().process.objects[0].links[0];
        (link.name, link.opened) = ("/torch/lib/libtorch_cpu.so".into(), true);
        assert!(loads_nothing_by_path(&facts).is_none());
        facts.settings.rpath = Rpath::None;
        assert_eq!(
            loads_nothing_by_path(&facts).unwrap().paths,
            ["/torch/lib/libtorch_cpu.so"]
        );
    }
}
