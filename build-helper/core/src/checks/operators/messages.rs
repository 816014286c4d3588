//! Operators of a model that nothing in the process provides.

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

#[derive(Debug, PartialEq)]
pub(crate) enum Lack {
    /// A package beside libtorch has them, and the program does not load its library.
    NotLoaded(Extension),
    /// The same, for a build that may never have been told of the model.
    UnknownToBuild(Extension),
    NotInstalled(Installation),
    LibtorchTooOld(Option<Version>),
    /// With the file that defines them, if that was found.
    OnlyInPython(Option<PathBuf>),
    /// This file shows some sign of them.
    Doubtful(PathBuf),
    ForMobile,
    Untraced,
}

#[derive(Debug, Error)]
#[error("{} uses {}, which {}", model.display(), few(operators), match lack {
    Lack::NotLoaded(extension) => format!("{}'s {} provides, and the program does not load that", extension.package, name(&extension.path)),
    Lack::UnknownToBuild(extension) => format!("{}'s {} provides, and a build keeps that only if it is told to", extension.package, name(&extension.path)),
    Lack::NotInstalled(installation) => format!("{} would provide, and none beside libtorch does", installation.package),
    Lack::LibtorchTooOld(version) => format!("{} does not have", libtorch(version)),
    Lack::OnlyInPython(_) => format!("{} only in Python", if operators.len() == 1 { "exists" } else { "exist" }),
    Lack::Doubtful(file) => format!("{} may or may not provide", name(file)),
    Lack::ForMobile => "only a libtorch for mobile devices has".to_owned(),
    Lack::Untraced => "nothing that the program loads provides".to_owned(),
})]
pub(crate) struct OperatorsMissing {
    pub model: PathBuf,
    pub operators: Vec<String>,
    /// Where the first is called.
    pub place: Option<Place>,
    pub lack: Lack,
    pub impact: Impact,
    /// The program is not linked yet, so its own code has not been seen.
    pub is_planned: bool,
    /// The hook has found another file than the build script read.
    pub is_replaced: bool,
}

impl OperatorsMissing {
    fn fix(&self) -> Fix {
        match &self.lack {
            Lack::NotLoaded(_) if self.is_replaced => "build again: the model has changed since the guard ran".into(),
            Lack::NotLoaded(extension) | Lack::UnknownToBuild(extension) => {
                let (model, kept) = (&self.model, extension.as_kept());
                Fix::from(format!("name the model in build.rs: Guard::new().model({model:?}).link()"))
                    .or(format!("keep the library, with .keep({kept:?})"))
                    .or_any((!self.is_planned).then_some("without the guard, link that file with --no-as-needed and an rpath"))
            }
            Lack::NotInstalled(installation) => installation.fix(),
            Lack::LibtorchTooOld(version) => Fix::from("use the libtorch of the PyTorch that exported the model: this one is too old, or has dropped the operator")
                .or(match version {
                    Some(version) => format!("export the model with PyTorch {version}"),
                    None => "export the model with this version of PyTorch".to_owned(),
                }),
            Lack::OnlyInPython(_) => Fix::from(REWRITE).or("define it in C++ with TORCH_LIBRARY, and keep that library"),
            Lack::ForMobile => "export it again without optimize_for_mobile".into(),
            Lack::Doubtful(_) => "load the model once; if that fails, use a release of that file which has the operator".into(),
            Lack::Untraced => Fix::from("if a C++ library defines it, keep that one: Guard::new().keep(path).link()")
                .or(format!("if Python's torch.library does, {REWRITE}"))
                .or(format!("if the program opens its library by itself, allow {}", Code::ModelOperatorMissing)),
        }
    }
}

impl Problem for OperatorsMissing {
    fn advice(&self) -> Advice {
        let file = match &self.lack {
            Lack::NotLoaded(extension) | Lack::UnknownToBuild(extension) => {
                Some(("library", &extension.path))
            }
            Lack::Doubtful(file) => Some(("library", file)),
            Lack::OnlyInPython(file) => file.as_ref().map(|file| ("defined in", file)),
            _ => None,
        };
        let is_unseen = self.is_planned && self.lack == Lack::Untraced;
        let advice = Advice::fault(Code::ModelOperatorMissing, self.fix())
            .lowered_if(true, self.impact)
            .with_any("called at", self.place.as_ref());
        file.into_iter()
            .fold(advice, |advice, (label, file)| {
                advice.with(label, file.display())
            })
            .with_any(
                "note",
                is_unseen.then_some(
                    "if the program's own code defines it, ask `check --model` about the binary",
                ),
            )
            .following(Code::ModelTooNew)
            .following_if(
                !matches!(self.lack, Lack::LibtorchTooOld(_)),
                Code::LibraryNotFound,
            )
            .following_if(
                matches!(self.lack, Lack::NotLoaded(_)),
                Code::BackendNotLinked,
            )
    }
}

#[derive(Debug, Error)]
#[error("{} and {} both declare {operator}, and libtorch aborts at the second", name(&files[0]), name(&files[1]))]
pub(crate) struct OperatorTwice {
    pub operator: String,
    pub files: [PathBuf; 2],
}

impl Problem for OperatorTwice {
    fn advice(&self) -> Advice {
        let fix = "link only one of them; the guard adds none for a model whose operators a kept library has";
        Advice::risk(Code::SymbolClash, fix)
            .with("loaded", self.files[0].display())
            .with("and", self.files[1].display())
    }
}

#[derive(Debug, Error)]
#[error("the operators of {} were not checked: this libtorch does not tell which it has", .0.display())]
pub(crate) struct OperatorsUnverified(pub PathBuf);

impl Problem for OperatorsUnverified {
    fn advice(&self) -> Advice {
        Advice::risk(Code::FileUnverified, "load the model once")
    }
}
