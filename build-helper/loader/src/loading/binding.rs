//! Looks up each object's imports and symbol versions among the objects loaded.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;

use super::state::Loader;
use crate::binary::{Export, Import, NeedKind, Symbols, VersionNeed};
use crate::os::Lookup;
use crate::process::{BindError, Link, Object, Resolution, Timing};
use crate::{binary, libraries};

/// A longer chain of forwarded or re-exported symbols is treated as a loop.
const MOST_HOPS: u32 = 16;

impl Loader {
    /// Binds the imports of the objects that `wanted` selects. Following a forwarded export can load more DLLs.
    pub fn bind(&mut self, wanted: impl Fn(&Object) -> bool) {
        let mut index = 0;
        while index < self.process.objects.len() && !self.is_over_budget() {
            let object = &self.process.objects[index];
            if self.binary(index).is_some() && object.timing != Timing::Optional && wanted(object) {
                let (object, errors) = match self.bind_errors(index) {
                    Ok(errors) => (index, errors),
                    // Running out of budget is not the fault of the file that was being read.
                    Err(_) if self.is_over_budget() => return,
                    Err((unreadable, error)) => {
                        (unreadable, vec![BindError::Unreadable(error.to_string())])
                    }
                };
                for error in errors {
                    let unbound = self.with_suspects(object, error);
                    self.process.unbound.extend(unbound);
                }
            }
            index += 1;
        }
    }

    pub(super) fn symbol_table(&self, index: usize) -> binary::Result<&dyn Symbols> {
        self.binary(index).ok_or(binary::Error::Empty)?.symbols()
    }

    /// Returns the versions and symbols that the object at `index` fails to bind. `Err` has the index
    /// of the object whose tables could not be read.
    fn bind_errors(&mut self, index: usize) -> Result<Vec<BindError>, (usize, binary::Error)> {
        let blame_this_object = |error| (index, error);
        let lookup = self.process.platform.os.conventions().lookup;
        let links: HashMap<OsString, Resolution> = self.process.objects[index]
            .links
            .iter()
            .map(|link| (link.name.clone(), link.resolution))
            .collect();
        let provider_of = |import: &Import| links.get(import.library.as_deref()?).copied();
        let mut errors = self.version_errors(index, &links)?;
        // All the symbols of a missing version are missing too, so there is no need to list them.
        if !errors.is_empty() {
            return Ok(errors);
        }
        let may_hide_symbols = |link: &Link| match link.resolution {
            Resolution::Loaded(_) => false,
            Resolution::System => !self.order.supplies(&link.name) || lookup != Lookup::Everywhere,
            Resolution::Unresolved => !link.opened && link.kind != NeedKind::Weak,
        };
        let sees_all_libraries = !self.process.objects[index]
            .links
            .iter()
            .any(may_hide_symbols);
        // Half of all imports are from the system's runtimes. Their versions were checked above, which is enough.
        let is_complete = |need: &VersionNeed| {
            let provider = links
                .get(&need.library)
                .copied()
                .and_then(Resolution::loaded);
            index != 0
                && !need.weak
                && provider.is_some_and(|provider| self.has_all_symbols_of(provider, &need.version))
        };
        let mut flat_imports = self
            .symbol_table(index)
            .and_then(|symbols| symbols.imports(&is_complete))
            .map_err(blame_this_object)?;
        let (mut missing, mut versioned) = (Vec::new(), BTreeMap::<usize, Vec<Import>>::new());
        for import in flat_imports.extract_if(.., |import| {
            provider_of(import).is_some() || !sees_all_libraries
        }) {
            match (provider_of(&import).and_then(Resolution::loaded), lookup) {
                (Some(provider), Lookup::Everywhere) => {
                    versioned.entry(provider).or_default().push(import)
                }
                (Some(provider), _) if !self.provides(provider, &import, 0)? => {
                    missing.push(import)
                }
                _ => {}
            }
        }
        for (provider, mut imports) in versioned {
            let lacks_version_table = self.order.demands_version_tables()
                && !self.symbols_of(provider)?.has_version_table();
            let mut lacking = BTreeSet::new();
            self.take_defined(provider, &mut imports, |defined| {
                lacking.extend(
                    defined
                        .version
                        .as_deref()
                        .filter(|_| lacks_version_table)
                        .map(text),
                );
            })?;
            if !lacking.is_empty() {
                errors.push(BindError::Versions {
                    names: lacking.into_iter().collect(),
                    provider,
                });
            }
            if self.order.stops_at_named_library() {
                for earlier in
                    (0..provider).filter(|&other| other != index && self.binary(other).is_some())
                {
                    self.take_defined(earlier, &mut imports, drop)?;
                }
                missing.append(&mut imports);
            }
            // ELF lets a versioned symbol move to another library.
            flat_imports.append(&mut imports);
        }
        self.remove_defined_in_scope(index, &mut flat_imports)?;
        missing.append(&mut flat_imports);
        if !missing.is_empty() {
            self.symbol_table(index)
                .and_then(|symbols| symbols.retain_used(&mut missing))
                .map_err(blame_this_object)?;
        }
        for import in &missing {
            self.budget.spend(errors.len()).map_err(blame_this_object)?;
            let (name, library) = (
                text(&import.name),
                provider_of(import).and_then(Resolution::loaded),
            );
            match errors
                .iter_mut()
                .find(|error| matches!(error, BindError::Symbols { provider, .. } if *provider == library))
            {
                Some(BindError::Symbols { names, .. }) => names.push(name),
                _ => errors.push(BindError::Symbols {
                    names: vec![name],
                    provider: library,
                }),
            }
        }
        Ok(errors)
    }

    /// Whether a library that has `version` is sure to have all of that version's symbols. This is not
    /// assumed of a private copy or of a library in a sysroot, since those may have been pruned.
    fn has_all_symbols_of(&self, index: usize, version: &[u8]) -> bool {
        let library = &self.process.objects[index];
        self.root.is_host()
            && !library.found_by.is_built_in()
            && !library.found_by.is_environment()
            && libraries::is_frozen_version(&library.stem, version)
            && self
                .symbol_table(index)
                .is_ok_and(|symbols| !symbols.versions().is_empty())
    }

    fn version_errors(
        &self,
        index: usize,
        links: &HashMap<OsString, Resolution>,
    ) -> Result<Vec<BindError>, (usize, binary::Error)> {
        let mut errors = Vec::new();
        for need in self
            .symbols_of(index)?
            .version_needs()
            .into_iter()
            .filter(|need| !need.weak)
        {
            let Some(&Resolution::Loaded(library)) = links.get(&need.library) else {
                continue;
            };
            let offered = self.symbols_of(library)?.versions();
            self.budget
                .spend(offered.len() * 8 + errors.len())
                .map_err(|error| (index, error))?;
            // The loader only warns about a library that defines no versions at all.
            if !offered.is_empty() && !offered.contains(&need.version) {
                let name = text(&need.version);
                match errors.iter_mut().find(
                    |error| matches!(error, BindError::Versions { provider, .. } if *provider == library),
                ) {
                    Some(BindError::Versions { names, .. }) => names.push(name),
                    _ => errors.push(BindError::Versions {
                        names: vec![name],
                        provider: library,
                    }),
                }
            }
        }
        Ok(errors)
    }

    fn symbols_of(&self, index: usize) -> Result<&dyn Symbols, (usize, binary::Error)> {
        self.budget
            .spend(16)
            .and_then(|()| self.symbol_table(index))
            .map_err(|error| (index, error))
    }

    /// Removes from `imports` those that the object at `index` defines, and passes each to `take`.
    fn take_defined(
        &self,
        index: usize,
        imports: &mut Vec<Import>,
        take: impl FnMut(Import),
    ) -> Result<(), (usize, binary::Error)> {
        let symbols = self.symbols_of(index)?;
        let positions = self
            .budget
            .spend(64 + 4 * imports.len())
            .and_then(|()| symbols.exported_among(imports));
        positions
            .map_err(|error| (index, error))?
            .into_iter()
            .rev()
            .map(|position| imports.swap_remove(position))
            .for_each(take);
        Ok(())
    }

    /// Removes the imports that any visible object defines, as in ELF's flat lookup. It does not matter which object
    /// that is, so the search starts with the direct dependencies, where it nearly always ends.
    fn remove_defined_in_scope(
        &self,
        index: usize,
        imports: &mut Vec<Import>,
    ) -> Result<(), (usize, binary::Error)> {
        let user = &self.process.objects[index];
        let direct = user
            .links
            .iter()
            .filter(|link| !link.opened)
            .filter_map(|link| link.resolution.loaded());
        // The remaining imports have no version, so they are more likely in a library that defines no versions.
        let (versioned, unversioned): (Vec<usize>, Vec<usize>) = direct.partition(|&other| {
            self.symbols_of(other)
                .is_ok_and(|symbols| !symbols.versions().is_empty())
        });
        for other in unversioned
            .into_iter()
            .chain(versioned)
            .chain(0..self.process.objects.len())
        {
            if imports.is_empty() {
                break;
            } else if other != index
                && self.binary(other).is_some()
                && self.process.objects[other].timing <= user.timing
            {
                self.take_defined(other, imports, drop)?;
            }
        }
        Ok(())
    }

    /// Whether one library provides `import`, as in PE's and Mach-O's lookup. Follows forwarders and re-exports.
    fn provides(
        &mut self,
        index: usize,
        import: &Import,
        hops: u32,
    ) -> Result<bool, (usize, binary::Error)> {
        let export = self
            .symbols_of(index)?
            .export(import)
            .map_err(|error| (index, error))?;
        let next: Vec<(Resolution, Import)> = match export {
            _ if hops > MOST_HOPS => return Ok(false),
            Some(Export::Forwarded { library, name }) => {
                let known = self.process.objects[index]
                    .links
                    .iter()
                    .find(|link| link.name == library)
                    .map(|link| link.resolution);
                let count = self.process.objects.len();
                let timing = self.process.objects[index].timing;
                let resolution = known
                    .unwrap_or_else(|| self.request(index, &library, NeedKind::Required, timing));
                self.load_dependencies(count);
                vec![(resolution, Import::named(name))]
            }
            Some(_) => return Ok(true),
            None => {
                let reexported = self.process.objects[index]
                    .links
                    .iter()
                    .filter(|link| link.kind == NeedKind::Reexported);
                reexported
                    .map(|link| (link.resolution, import.clone()))
                    .collect()
            }
        };
        for (resolution, import) in next {
            // A missing library is reported separately, so its symbols count as found.
            if resolution
                .loaded()
                .map_or(Ok(true), |other| self.provides(other, &import, hops + 1))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}
