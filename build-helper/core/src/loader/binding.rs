//! Looks up each object's imports and symbol versions among the objects loaded.

use std::collections::HashMap;
use std::ffi::OsString;

use super::{Image, Object, Resolution, Timing};
use crate::binary::{self, Export, Import, Urgency};
use crate::platform::Os;

/// Longer chains of forwarded or re-exported symbols are loops.
const MOST_HOPS: u32 = 16;

pub enum Gap {
    /// These symbols are defined nowhere, or not in the library that should have them.
    Symbols {
        names: Vec<String>,
        provider: Option<usize>,
    },
    Versions {
        names: Vec<String>,
        provider: usize,
    },
    Unreadable(binary::Error),
}

pub struct Unbound {
    pub object: usize,
    pub gap: Gap,
}

impl Image {
    /// Binds the objects that `wanted` picks. Forwarded exports can load further DLLs.
    pub fn bind(&mut self, wanted: impl Fn(&Object) -> bool) -> Vec<Unbound> {
        let (mut unbound, mut index) = (Vec::new(), 0);
        while index < self.objects.len() && self.budget.check().is_ok() {
            if self.objects[index].timing != Timing::Optional && wanted(&self.objects[index]) {
                let gaps = self.gaps(index).unwrap_or_else(|(object, error)| {
                    unbound.push(Unbound { object, gap: Gap::Unreadable(error) });
                    Vec::new()
                });
                unbound.extend(gaps.into_iter().map(|gap| Unbound { object: index, gap }));
            }
            index += 1;
        }
        unbound
    }

    /// The error names the object whose tables could not be read.
    fn gaps(&mut self, index: usize) -> Result<Vec<Gap>, (usize, binary::Error)> {
        let own = |error| (index, error);
        let links: HashMap<OsString, Resolution> =
            self.objects[index].links.iter().map(|link| (link.name.clone(), link.resolution)).collect();
        let provider_of = |import: &Import| links.get(import.library.as_ref()?).copied();
        let mut gaps = self.version_gaps(index, &links)?;
        // One missing version takes all its symbols with it.
        if !gaps.is_empty() {
            return Ok(gaps);
        }
        let direct: Vec<usize> = self.objects[index].links.iter().filter_map(|link| loaded(link.resolution)).collect();
        let sees_all_libraries = direct.len()
            == self.objects[index]
                .links
                .iter()
                .filter(|link| {
                    link.resolution != Resolution::Unresolved || !(link.opened || link.urgency == Urgency::Weak)
                })
                .count();
        let (mut missing, mut likely) = (Vec::new(), 0);
        for import in self.objects[index].binary.symbols().and_then(|symbols| symbols.imports()).map_err(own)? {
            let bound = match (provider_of(&import), self.platform.os) {
                (Some(Resolution::System | Resolution::Unresolved), _) => true,
                (Some(Resolution::Loaded(provider)), Os::Windows | Os::Macos) => self.offers(provider, &import, 0)?,
                (Some(Resolution::Loaded(provider)), Os::Linux) if self.defines(provider, &import)?.is_some() => true,
                (None, _) if !sees_all_libraries => true,
                _ => self.is_in_scope(index, &direct, &mut likely, &import)?,
            };
            if !bound {
                missing.push(import);
            }
        }
        if !missing.is_empty() {
            self.objects[index].binary.symbols().and_then(|symbols| symbols.retain_used(&mut missing)).map_err(own)?;
        }
        for import in &missing {
            let (name, library) =
                (String::from_utf8_lossy(&import.name).into_owned(), provider_of(import).and_then(loaded));
            match gaps.iter_mut().find(|gap| matches!(gap, Gap::Symbols { provider, .. } if *provider == library)) {
                Some(Gap::Symbols { names, .. }) => names.push(name),
                _ => gaps.push(Gap::Symbols { names: vec![name], provider: library }),
            }
        }
        Ok(gaps)
    }

    fn version_gaps(
        &self,
        index: usize,
        links: &HashMap<OsString, Resolution>,
    ) -> Result<Vec<Gap>, (usize, binary::Error)> {
        let symbols = |index: usize| self.objects[index].binary.symbols().map_err(|error| (index, error));
        let mut gaps = Vec::new();
        for need in symbols(index)?.version_needs().into_iter().filter(|need| !need.weak) {
            let Some(&Resolution::Loaded(library)) = links.get(&need.library) else { continue };
            let offered = symbols(library)?;
            self.budget.spend(offered.versions().len() * 8).map_err(|error| (index, error))?;
            let satisfied = match offered.versions() {
                [] => offered.has_version_table() || !self.model.demands_version_tables(),
                versions => versions.contains(&need.version),
            };
            if !satisfied {
                let name = String::from_utf8_lossy(&need.version).into_owned();
                match gaps.iter_mut().find(|gap| matches!(gap, Gap::Versions { provider, .. } if *provider == library))
                {
                    Some(Gap::Versions { names, .. }) => names.push(name),
                    _ => gaps.push(Gap::Versions { names: vec![name], provider: library }),
                }
            }
        }
        Ok(gaps)
    }

    fn defines(&self, index: usize, import: &Import) -> Result<Option<Export>, (usize, binary::Error)> {
        let symbols = self.budget.spend(16).and_then(|()| self.objects[index].binary.symbols());
        symbols.and_then(|symbols| symbols.export(import)).map_err(|error| (index, error))
    }

    /// ELF's flat lookup. Only existence matters, so the search starts with the direct
    /// dependency that had the last symbol, which keeps the time linear in real programs.
    fn is_in_scope(
        &self,
        index: usize,
        direct: &[usize],
        likely: &mut usize,
        import: &Import,
    ) -> Result<bool, (usize, binary::Error)> {
        let timing = self.objects[index].timing;
        let visible = |other: usize| other != index && self.objects[other].timing <= timing;
        for position in (*likely..direct.len()).chain(0..*likely) {
            if visible(direct[position]) && self.defines(direct[position], import)?.is_some() {
                *likely = position;
                return Ok(true);
            }
        }
        for other in (0..self.objects.len()).filter(|&other| visible(other)) {
            if self.defines(other, import)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// PE's and Mach-O's lookup in one library, which may pass the question on.
    fn offers(&mut self, index: usize, import: &Import, hops: u32) -> Result<bool, (usize, binary::Error)> {
        let next: Vec<(Resolution, Import)> = match self.defines(index, import)? {
            _ if hops > MOST_HOPS => return Ok(false),
            Some(Export::Forwarded { library, name }) => {
                let known =
                    self.objects[index].links.iter().find(|link| link.name == library).map(|link| link.resolution);
                let count = self.objects.len();
                let timing = self.objects[index].timing;
                let resolution = known.unwrap_or_else(|| self.request(index, &library, Urgency::Required, timing));
                self.load_dependencies(count);
                vec![(resolution, Import::named(name))]
            }
            Some(_) => return Ok(true),
            None => {
                let reexported = self.objects[index].links.iter().filter(|link| link.urgency == Urgency::Reexported);
                reexported.map(|link| (link.resolution, import.clone())).collect()
            }
        };
        for (resolution, import) in next {
            // A library that is absent has its own report.
            if loaded(resolution).map_or(Ok(true), |other| self.offers(other, &import, hops + 1))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn loaded(resolution: Resolution) -> Option<usize> {
    match resolution {
        Resolution::Loaded(index) => Some(index),
        _ => None,
    }
}
