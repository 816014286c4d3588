//! Finds the published builds of a release of libtorch, in the built-in table or else in the package indexes.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use torch_link_guard_core::catalog::{self, Build, Index, OsExt, WheelPlatform};
use torch_link_guard_core::remedy::chooser;
use torch_link_guard_core::remedy::chooser::incompatibility::Incompatibility;
use torch_link_guard_core::remedy::chooser::{Conditions, Flavour};
use torch_link_guard_core::remedy::fitness::CudaBuild;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::version::Version;

use super::Wish;
use crate::setup::index::{Indexes, Listing};
use crate::setup::messages::BuildAssumed;

/// An index's listing, or the reason why the index could not be read.
type Answer = Result<Listing, String>;

pub struct Published {
    environment: Environment,
    named_variant: Option<String>,
    indexes: OnceCell<Indexes>,
    /// The answers so far, so that each index is asked only once about a release.
    answers: RefCell<HashMap<([u32; 3], Index), Answer>>,
}

impl Published {
    pub fn new(environment: &Environment, wish: &Wish) -> Self {
        Self {
            environment: environment.clone(),
            named_variant: wish.named_variant().map(str::to_owned),
            indexes: OnceCell::new(),
            answers: RefCell::default(),
        }
    }

    /// Returns the build to download, with warnings about what could not be checked.
    pub fn best(
        &self,
        release: &Version,
        flavour: Flavour,
        conditions: &Conditions,
    ) -> Result<(Build, Vec<Diagnostic>), Box<Incompatibility>> {
        let platform = conditions
            .wheel_platform()
            .ok_or(Incompatibility::Target(conditions.target))?;
        let best = |builds: &[Build]| {
            let builds = builds.iter().filter(|own| self.is_wanted(own)).cloned();
            chooser::best_among(builds.collect(), release, flavour, conditions)
        };
        let listed = catalog::builds(release, platform);
        // The table lists builds by series. For a patch release that no tch in the table names, only the index knows
        // whether it exists.
        let is_listed = catalog::releases().any(|(_, own)| own.numbers() == release.numbers())
            && (self.named_variant.is_none() || listed.iter().any(|own| self.is_wanted(own)));
        if is_listed {
            return best(&listed).map(|build| with_warnings(build, conditions));
        }

        let (mut builds, mut pypi_lacks_release) = (Vec::new(), false);
        for index in [Index::Pypi, Index::Pytorch] {
            let unreadable = match self.ask(index, release, platform) {
                Ok(listing) => {
                    if index == Index::Pypi {
                        pypi_lacks_release = !listing.has_release;
                    }
                    builds.extend(listing.builds);
                    None
                }
                // Every release is on PyPI, so one that is not there is not assumed to be elsewhere.
                Err(_) if pypi_lacks_release => None,
                Err(reason) => {
                    builds.extend(self.assumed(index, release, platform));
                    Some(reason)
                }
            };
            match (best(&builds), unreadable) {
                (Ok(build), None) => return Ok(with_warnings(build, conditions)),
                (Ok(build), Some(reason)) => {
                    let warning = BuildAssumed {
                        build: build.to_string(),
                        reason,
                    };
                    return Ok((build, vec![warning.diagnostic()]));
                }
                (Err(_), _) => {}
            }
        }
        if pypi_lacks_release && builds.is_empty() {
            return Err(Box::new(Incompatibility::Unreleased(release.clone())));
        }
        best(&builds).map(|build| with_warnings(build, conditions))
    }

    fn is_wanted(&self, build: &Build) -> bool {
        self.named_variant
            .as_ref()
            .is_none_or(|own| *own == build.variant())
    }

    fn ask(&self, index: Index, release: &Version, platform: WheelPlatform) -> Answer {
        let indexes = self.indexes.get_or_init(|| Indexes::new(&self.environment));
        let mut answers = self.answers.borrow_mut();
        let answer = answers
            .entry((release.numbers(), index))
            .or_insert_with(|| {
                let variant = self.named_variant.as_deref();
                indexes.list(index, release, platform, variant)
            });
        answer.clone()
    }

    /// Guesses the builds on an index that cannot be read. A release is assumed to have the builds of its series, or
    /// else those of the newest release in the table. A build that the user names is assumed to exist.
    fn assumed(&self, index: Index, release: &Version, platform: WheelPlatform) -> Vec<Build> {
        let mut builds = match catalog::is_unlisted_libtorch(release) {
            true => catalog::builds(&catalog::newest_libtorch(), platform),
            false => catalog::builds(release, platform),
        };
        let named = self
            .named_variant
            .as_deref()
            .and_then(catalog::cuda_of_variant);
        let with_cuda = builds.iter().find(|own| own.cuda.is_some()).cloned();
        let is_absent = !builds.iter().any(|own| self.is_wanted(own));
        if let Some((cuda, template)) = named.zip(with_cuda).filter(|_| is_absent) {
            builds = vec![Build {
                cuda: Some(cuda),
                cudnn: None,
                machine_code: Vec::new(),
                index: Index::Pytorch,
                ..template
            }];
        }
        builds.retain(|build| build.index == index);
        builds
            .iter_mut()
            .for_each(|build| build.libtorch = release.clone());
        builds
    }
}

fn with_warnings(build: Build, conditions: &Conditions) -> (Build, Vec<Diagnostic>) {
    let nvidia = conditions.target.platform.os.torch().nvidia;
    let doubts = CudaBuild::published(&build, nvidia)
        .map_or_else(Vec::new, |own| chooser::doubts(&own, conditions));
    (build, doubts.iter().map(Problem::diagnostic).collect())
}
