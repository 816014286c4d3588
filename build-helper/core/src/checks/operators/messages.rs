//! Messages for a model's operators that are missing from the process, declared twice or not checked.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Place;

use crate::checks::extensions::messages::{Installation, libtorch};
use crate::install::extensions::Extension;
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::evidence::{few, name};
use crate::report::problem::{Advice, Impact, Problem};

const REWRITE: &str = "write it with PyTorch's own operators, and export the model again";

/// Why operators are missing.
#[derive(Debug, PartialEq)]
pub(crate) enum MissingCause {
    /// A package beside libtorch has the operators, but the program does not load its library.
    NotLoaded(Extension),
    /// A package beside libtorch has the operators, but the build may never have been told about the model.
    UnknownToBuild(Extension),
    NotInstalled(Installation),
    LibtorchTooOld(Option<Version>),
    /// The operators are defined only in Python: in this file, if it was found.
    OnlyInPython(Option<PathBuf>),
    /// This file may provide the operators, but the evidence is weak.
    Doubtful(PathBuf),
    ForMobile,
    Untraced,
}

#[derive(Debug, Error)]
#[error("{} uses {}, which {}", model.display(), few(operators), match cause {
    MissingCause::NotLoaded(extension) => format!("{}'s {} provides, and the program does not load that library", extension.package, name(&extension.path)),
    MissingCause::UnknownToBuild(extension) => format!("{}'s {} provides, and a build keeps that library only if it is told to", extension.package, name(&extension.path)),
    MissingCause::NotInstalled(installation) => format!("{} would provide, but no copy of it beside libtorch does", installation.package),
    MissingCause::LibtorchTooOld(version) => format!("{} does not have", libtorch(version)),
    MissingCause::OnlyInPython(_) => format!("{} only in Python", if operators.len() == 1 { "exists" } else { "exist" }),
    MissingCause::Doubtful(file) => format!("{} may or may not provide", name(file)),
    MissingCause::ForMobile => "only a libtorch for mobile devices has".to_owned(),
    MissingCause::Untraced => "nothing that the program loads provides".to_owned(),
})]
pub(crate) struct OperatorsMissing {
    pub model: PathBuf,
    pub operators: Vec<String>,
    /// Where the model calls the first operator.
    pub place: Option<Place>,
    pub cause: MissingCause,
    pub impact: Impact,
    /// Whether the program is still to be linked, so that its own code has not been seen.
    pub is_planned: bool,
    /// Whether the model file changed between the build script and the linker hook.
    pub is_replaced: bool,
}

impl OperatorsMissing {
    fn fix(&self) -> Fix {
        match &self.cause {
            MissingCause::NotLoaded(_) if self.is_replaced => "build again: the model has changed since the guard ran".into(),
            MissingCause::NotLoaded(extension) | MissingCause::UnknownToBuild(extension) => {
                let (model, kept) = (&self.model, extension.keep_argument());
                Fix::from(format!("name the model in build.rs: Guard::new().model({model:?}).link()"))
                    .or(format!("keep the library, with .keep({kept:?})"))
                    .or_any((!self.is_planned).then_some("without the guard, link that file with --no-as-needed and an rpath"))
            }
            MissingCause::NotInstalled(installation) => installation.fix(),
            MissingCause::LibtorchTooOld(version) => Fix::from("use the libtorch of the PyTorch that exported the model: this one is too old, or has dropped the operator")
                .or(match version {
                    Some(version) => format!("export the model with PyTorch {version}"),
                    None => "export the model with this version of PyTorch".to_owned(),
                }),
            MissingCause::OnlyInPython(_) => Fix::from(REWRITE).or("define it in C++ with TORCH_LIBRARY, and keep that library"),
            MissingCause::ForMobile => "export it again without optimize_for_mobile".into(),
            MissingCause::Doubtful(_) => "load the model once; if that fails, use a release of that file which has the operator".into(),
            MissingCause::Untraced => Fix::from("if a C++ library defines it, keep that library: Guard::new().keep(path).link()")
                .or(format!("if Python's torch.library defines it, {REWRITE}"))
                .or(format!("if the program opens its library by itself, allow {}", Code::ModelOperatorMissing)),
        }
    }
}

impl Problem for OperatorsMissing {
    fn advice(&self) -> Advice {
        let file = match &self.cause {
            MissingCause::NotLoaded(extension) | MissingCause::UnknownToBuild(extension) => {
                Some(("library", &extension.path))
            }
            MissingCause::Doubtful(file) => Some(("library", file)),
            MissingCause::OnlyInPython(file) => file.as_ref().map(|file| ("defined in", file)),
            _ => None,
        };
        let may_be_in_program = self.is_planned && self.cause == MissingCause::Untraced;
        let advice = Advice::fault(Code::ModelOperatorMissing, self.fix())
            .lowered_if(true, self.impact)
            .with_any("called at", self.place.as_ref());
        file.into_iter()
            .fold(advice, |advice, (label, file)| {
                advice.with(label, file.display())
            })
            .with_any(
                "note",
                may_be_in_program.then_some(
                    "if the program's own code defines it, run `check --model` on the binary",
                ),
            )
            .following(Code::ModelTooNew)
            .following_if(
                !matches!(self.cause, MissingCause::LibtorchTooOld(_)),
                Code::LibraryNotFound,
            )
            .following_if(
                matches!(self.cause, MissingCause::NotLoaded(_)),
                Code::BackendNotLinked,
            )
    }
}

#[derive(Debug, Error)]
#[error("{} and {} both declare {operator}, and libtorch aborts at the second declaration", name(&files[0]), name(&files[1]))]
pub(crate) struct OperatorTwice {
    pub operator: String,
    pub files: [PathBuf; 2],
}

impl Problem for OperatorTwice {
    fn advice(&self) -> Advice {
        let fix = "link only one of them; the guard adds no library for a model if a kept library already has its operators";
        Advice::risk(Code::SymbolClash, fix)
            .with("loaded", self.files[0].display())
            .with("and", self.files[1].display())
    }
}

#[derive(Debug, Error)]
#[error("the operators of {} were not checked: the operator names in this libtorch could not be read", .0.display())]
pub(crate) struct OperatorsUnverified(pub PathBuf);

impl Problem for OperatorsUnverified {
    fn advice(&self) -> Advice {
        Advice::risk(Code::FileUnverified, "load the model once")
    }
}
