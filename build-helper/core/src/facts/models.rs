//! The facts about each model, in relation to the program that will load it.

use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::{Object, Process};
use torch_link_guard_model::{Model, Operator};

use crate::checks::operators::facts::Provision;

#[derive(Debug)]
pub struct ModelFacts {
    pub model: Model,
    /// Who provides each operator. The list is empty if the program's libtorch could not be read.
    pub provisions: Vec<Provision>,
    /// How each part of a compiled model loads. The list is empty if there is no program.
    pub loads: Vec<PartLoad>,
    /// The newest format that the program's libtorch reads.
    pub newest_format: Option<u64>,
    /// The instruction sets of a compiled model that this machine lacks, if the program is meant for it.
    pub lacking_instructions: Vec<String>,
}

/// What happens when the program opens the shared library of a compiled model.
#[derive(Debug)]
pub enum PartLoad {
    /// The library is compressed, or still to be compiled.
    NotRead,
    Invalid(String),
    Foreign(Platform),
    /// The process afterwards. The library is `object`, and all that it brought in follows it.
    Opened {
        process: Process,
        object: usize,
    },
}

impl ModelFacts {
    pub fn new(model: Model) -> Self {
        Self {
            model,
            provisions: Vec::new(),
            loads: Vec::new(),
            newest_format: None,
            lacking_instructions: Vec::new(),
        }
    }

    /// Returns libtorch.so, if it is in the process once the model's compiled code has been opened.
    pub(crate) fn top_library(&self) -> Option<&Object> {
        self.loads.iter().find_map(|load| match load {
            PartLoad::Opened { process, .. } => process.with_stem("torch"),
            _ => None,
        })
    }

    pub fn operators(&self) -> impl Iterator<Item = (&Operator, &Provision)> {
        std::iter::zip(self.model.operators(), &self.provisions)
    }

    /// Returns the model for the hook, without the operators that the build script found in libtorch.
    pub fn for_link_check(&self) -> Model {
        let is_open = |(index, _): &(usize, &Operator)| {
            !matches!(self.provisions.get(*index), Some(Provision::Libtorch))
        };
        let all = self.model.operators().iter().enumerate();
        let open = all.filter(is_open).map(|(_, operator)| operator.clone());
        Model {
            is_screened: !self.provisions.is_empty(),
            ..self.model.with_only(open.collect())
        }
    }
}
