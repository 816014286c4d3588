//! Finds the library in the process that provides each operator of a model, or else where the operator is defined.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};

use torch_link_guard_loader::Loader;
use torch_link_guard_model::{Model, Operator};

use crate::catalog;
use crate::catalog::ProcessExt;
use crate::install::extensions::{Extension, SiblingPackages};
use crate::install::python_operators;
use crate::install::registry::{OperatorEvidence, Registry};

/// Who provides an operator. Numbers are indices into the objects of the process.
#[derive(Clone, Debug, PartialEq)]
pub enum Provision {
    Libtorch,
    /// libtorch has the operator, but without this keyword argument.
    WithoutKeyword(String),
    Object(usize),
    Twice(usize, usize),
    /// This object may register the operator, but the evidence is weak.
    Doubtful(usize),
    Absent(Absence),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    /// The operator's namespace belongs to libtorch.
    FromLibtorch,
    InPackage(Extension),
    /// Python code defines the operator, in this file if it was found.
    InPython(Option<PathBuf>),
    Untraced,
}

/// The limit on searches for a missing operator. Each search reads through the packages beside libtorch.
const MOST_SEARCHES: usize = 8;

/// The files of a process that may provide operators.
pub(crate) struct Providers<'a> {
    loader: &'a Loader,
    /// libtorch's libraries. The one with ATen comes first, and the others are read only for operators that it lacks.
    libtorch: Vec<Registry<'a>>,
    others: OnceCell<Vec<(usize, Registry<'a>)>>,
    /// The packages beside libtorch, or `None` if the caller does not need to know why an operator is missing.
    neighbours: Option<&'a SiblingPackages<'a>>,
    searches: Cell<usize>,
}

impl<'a> Providers<'a> {
    /// Returns `None` if the process has no libtorch.
    pub fn of(loader: &'a Loader, neighbours: Option<&'a SiblingPackages<'a>>) -> Option<Self> {
        let process = loader.process();
        let mut parts: Vec<usize> = match process.uses_shared_libtorch() {
            true => (0..process.objects.len())
                .filter(|&index| {
                    let object = &process.objects[index];
                    // The operators in libtorch_python are registered only when Python imports it.
                    catalog::is_torch(&object.stem)
                        && object.stem != "torch_python"
                        && object.timing.is_before_main()
                })
                .collect(),
            false => vec![0],
        };
        parts.sort_by_key(|&index| process.objects[index].stem != "torch_cpu");
        let binaries = parts.into_iter().filter_map(|index| loader.binary(index));
        let libtorch: Vec<Registry> = binaries.map(Registry::of_libtorch).collect();
        (!libtorch.is_empty()).then(|| Self {
            loader,
            libtorch,
            others: OnceCell::new(),
            neighbours,
            searches: Cell::new(0),
        })
    }

    /// Says what provides each operator of the model. The result is empty if libtorch's strings cannot be read.
    pub(crate) fn provisions(&self, model: &Model) -> Vec<Provision> {
        let (operators, is_screened) = (model.operators(), model.is_screened);
        if operators.is_empty() || !is_screened && !self.libtorch[0].has_aten() {
            return Vec::new();
        }
        let provision = |operator: &Operator| {
            let found = if operator.is_built_in() {
                self.in_libtorch(operator)
                    .or_else(|| self.in_others(operator))
            } else {
                // Any other library is far quicker to search than libtorch.
                match self.in_others(operator) {
                    unsure @ (None | Some(Provision::Doubtful(_))) if !is_screened => {
                        self.in_libtorch(operator).or(unsure)
                    }
                    other => other,
                }
            };
            found.unwrap_or_else(|| Provision::Absent(self.absence(operator, &model.path)))
        };
        operators.iter().map(provision).collect()
    }

    fn in_libtorch(&self, operator: &Operator) -> Option<Provision> {
        let part = self
            .libtorch
            .iter()
            .find(|part| part.libtorch_has(operator))?;
        let unknown = part.unknown_keyword(operator).cloned();
        Some(unknown.map_or(Provision::Libtorch, Provision::WithoutKeyword))
    }

    fn in_others(&self, operator: &Operator) -> Option<Provision> {
        // Any library that calls libtorch contains the names of libtorch's namespaces, so those prove nothing.
        let weakest_accepted = if operator.is_built_in() {
            OperatorEvidence::Declaration
        } else {
            OperatorEvidence::Doubtful
        };
        let signs = self
            .others()
            .iter()
            .map(|(index, registry)| (registry.evidence_for(operator), *index));
        let mut signs: Vec<(OperatorEvidence, usize)> = signs
            .filter(|&(sign, _)| sign >= weakest_accepted)
            .collect();
        signs.sort_by_key(|&(sign, _)| std::cmp::Reverse(sign));
        Some(match signs[..] {
            [] => return None,
            [
                (OperatorEvidence::Declaration, first),
                (OperatorEvidence::Declaration, second),
                ..,
            ] => Provision::Twice(first, second),
            [(OperatorEvidence::Doubtful, index), ..] => Provision::Doubtful(index),
            [(_, index), ..] => Provision::Object(index),
        })
    }

    fn others(&self) -> &[(usize, Registry<'a>)] {
        self.others.get_or_init(|| {
            let (loader, process) = (self.loader, self.loader.process());
            let belongs_to_libtorch = process.in_libtorch();
            let registry = |index: usize| {
                let binary = loader
                    .binary(index)
                    .filter(|_| !belongs_to_libtorch[index])?;
                let is_static = index == 0 && !process.uses_shared_libtorch();
                let registry = if is_static {
                    Some(Registry::of_libtorch(binary))
                } else {
                    Registry::of_extension(binary)
                };
                Some((index, registry?))
            };
            (0..process.objects.len()).filter_map(registry).collect()
        })
    }

    /// Finds out why nothing in the process provides an operator.
    fn absence(&self, operator: &Operator, model: &Path) -> Absence {
        if operator.is_built_in() {
            return Absence::FromLibtorch;
        }
        let count = self.searches.replace(self.searches.get() + 1);
        if let Some(neighbours) = self.neighbours.filter(|_| count < MOST_SEARCHES) {
            if let Some(extension) = neighbours.providing(operator, || true) {
                return Absence::InPackage(extension);
            } else if let Some(file) =
                python_operators::definition(operator, model, neighbours.sites())
            {
                return Absence::InPython(Some(file));
            }
        }
        if operator.is_from_python {
            Absence::InPython(None)
        } else if self.libtorch[0].has_operators_in(&operator.namespace) {
            Absence::FromLibtorch
        } else {
            Absence::Untraced
        }
    }
}
