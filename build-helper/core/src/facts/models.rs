//! What was found out about each model, against the program that is to load it.

use std::path::PathBuf;

use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::Process;
use torch_link_guard_model::{Model, Operator};

use crate::install::extensions::Extension;

#[derive(Debug)]
pub struct ModelFacts {
    pub model: Model,
    /// One for each operator. Empty where the program's libtorch could not be asked.
    pub provisions: Vec<Provision>,
    /// One for each part of a package. Empty where there is no program to load them into.
    pub loads: Vec<PartLoad>,
    /// The newest format that the program's libtorch reads.
    pub newest_format: Option<u64>,
    /// The instruction sets of a package that this machine lacks, if the program is meant for it.
    pub lacking_instructions: Vec<String>,
}

/// Who provides an operator. Numbers are indices into the objects of the process.
#[derive(Clone, Debug, PartialEq)]
pub enum Provision {
    Libtorch,
    /// libtorch has it, without this argument.
    WithoutKeyword(String),
    Object(usize),
    Twice(usize, usize),
    /// This object shows some sign of it.
    Doubtful(usize),
    Absent(Absence),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    /// Its namespace is libtorch's.
    FromLibtorch,
    InPackage(Extension),
    /// With the file that defines it, if that was found.
    InPython(Option<PathBuf>),
    Untraced,
}

/// What happens when the program opens the shared library of a package.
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

/// The libraries that the guard has found for `keep` and for the models.
#[derive(Debug, Default)]
pub struct Extensions {
    pub kept: Vec<Extension>,
    /// Those among them that only a model asked for.
    pub unasked: Vec<PathBuf>,
    /// The names in `keep` that stand for nothing.
    pub not_found: Vec<String>,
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

    pub fn operators(&self) -> impl Iterator<Item = (&Operator, &Provision)> {
        std::iter::zip(self.model.operators(), &self.provisions)
    }

    /// The model without what a build script has settled, for the hook.
    pub fn left_for_link(&self) -> Model {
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
