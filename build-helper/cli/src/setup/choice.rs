//! The newest tch for which a libtorch that runs is here already, or is published.

use std::path::PathBuf;

use anyhow::{Context, bail};
use torch_link_guard_core::catalog::{self, Backend, Build};
use torch_link_guard_core::choices::BackendChoice;
use torch_link_guard_core::chooser::{self, Conditions, Flavour};
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::files;
use torch_link_guard_core::install::{self, Libtorch};
use torch_link_guard_core::problem::Problem;
use torch_link_guard_core::problem::machine::StaleKernelModule;
use torch_link_guard_core::problem::misfit::{Misfit, NothingFits};
use torch_link_guard_core::problem::replacement::Selection;
use torch_link_guard_core::problem::setup::{GpusLeftOut, HalfKnown, NoGpuToChooseFor};
use torch_link_guard_core::version::{Capability, Version};

use super::cache::Cache;
use super::examination::{Examined, examine};
use super::installer;
use super::situation::Situation;

pub struct Choice {
    pub tch: Version,
    pub release: Version,
    pub origin: Origin,
}

pub enum Origin {
    Here(Libtorch),
    Download {
        build: Build,
        folder: PathBuf,
        /// None for the installer's own.
        index: Option<String>,
    },
}

#[derive(Default)]
pub struct Decision {
    pub choice: Option<Choice>,
    pub passed_over: Vec<(Version, Misfit)>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Choice {
    pub fn libtorch(&self) -> Option<&Libtorch> {
        match &self.origin {
            Origin::Here(libtorch) => Some(libtorch),
            Origin::Download { .. } => None,
        }
    }

    pub fn cuda(&self) -> Option<&Version> {
        match &self.origin {
            Origin::Here(libtorch) => libtorch.built_against.cuda.as_ref(),
            Origin::Download { build, .. } => build.cuda.as_ref(),
        }
    }

    pub fn has_new_abi(&self) -> Option<bool> {
        match &self.origin {
            Origin::Here(libtorch) => libtorch.cxx11_abi,
            Origin::Download { build, .. } => build.has_new_abi(),
        }
    }
}

/// Narrows the situation's GPUs to those that the choice serves.
pub fn decide(
    situation: &mut Situation,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<Decision> {
    let may_use_cuda = situation.settings.backend.accepts(Backend::Cuda);
    let stale = situation
        .machine
        .as_ref()
        .filter(|own| may_use_cuda && own.has_stale_module());
    if let Some(complaint) = stale.and_then(|machine| machine.complaint.clone()) {
        // There is a GPU, and nothing tells which.
        return Ok(Decision {
            diagnostics: vec![StaleKernelModule { complaint }.diagnostic()],
            ..Decision::default()
        });
    }
    let all_gpus = situation.conditions.gpus.clone();
    let (releases, flavour) = (releases(situation)?, flavour(situation));
    if let Some(flavour) = flavour {
        let is_served = |conditions: &Conditions| {
            let mut releases = releases.iter();
            releases.any(|(_, release)| chooser::build_of(release, flavour, conditions).is_ok())
        };
        situation.conditions = situation.conditions.narrowed(is_served);
    }
    let situation = &*situation;
    let installs = installs(situation, cache, may_reuse);
    let mut decision = Decision::default();
    for (tch, release) in releases {
        let of_release = installs.iter().filter(|install| {
            let has_release =
                install.version.as_ref().map(Version::numbers) == Some(release.numbers());
            has_release && has_wanted_backend(install, situation)
        });
        let mut sound = of_release.filter_map(|own| examine(&own.root, &tch, situation).ok());
        let published = flavour.map(|own| chooser::build_of(&release, own, &situation.conditions));
        let origin = match (sound.next(), published) {
            (
                Some(Examined {
                    libtorch,
                    diagnostics,
                }),
                _,
            ) => {
                decision.diagnostics = diagnostics;
                Origin::Here(libtorch)
            }
            (None, Some(Ok(build))) => Origin::Download {
                folder: cache.folder_of(&build),
                index: installer::index_of(&build, &situation.environment),
                build,
            },
            (None, Some(Err(misfit))) => {
                decision.passed_over.push((tch, *misfit));
                continue;
            }
            (None, None) => continue,
        };
        let choice = Choice {
            tch,
            release,
            origin,
        };
        if let Some(cuda) = choice.cuda() {
            decision
                .diagnostics
                .extend(doubts(cuda, situation, all_gpus));
        }
        decision.choice = Some(choice);
        return Ok(decision);
    }
    let Some(flavour) = flavour else {
        bail!(
            "`setup` downloads only CUDA and CPU builds, and no sound {} build for a known tch is here: \
             install one, name it in LIBTORCH, and run this again",
            situation.settings.backend
        );
    };
    let problem = nothing_fits(&decision.passed_over, flavour, situation);
    decision
        .diagnostics
        .extend(problem.map(|own| own.diagnostic()));
    Ok(decision)
}

/// What a choice of CUDA could not take into account.
fn doubts(cuda: &Version, situation: &Situation, mut left_out: Vec<Capability>) -> Vec<Diagnostic> {
    let conditions = &situation.conditions;
    let unknown = match (conditions.gpus.is_empty(), conditions.driver.is_none()) {
        (true, true) => {
            let complaint = situation
                .machine
                .as_ref()
                .and_then(|own| own.complaint.clone());
            Some(NoGpuToChooseFor { complaint }.diagnostic())
        }
        (true, false) => Some(HalfKnown::Gpu.diagnostic()),
        (false, true) => Some(HalfKnown::Driver(conditions.driver_for(cuda)).diagnostic()),
        (false, false) => None,
    };
    left_out.retain(|gpu| !conditions.gpus.contains(gpu));
    let left_out = (!left_out.is_empty()).then(|| GpusLeftOut(left_out).diagnostic());
    unknown.into_iter().chain(left_out).collect()
}

/// Each tch that may be taken, newest first, with its libtorch.
fn releases(situation: &Situation) -> anyhow::Result<Vec<(Version, Version)>> {
    let Some(pin) = &situation.pin else {
        return Ok(catalog::choosable_releases().collect());
    };
    let release = catalog::libtorch_for_torch_sys(&pin.tch).with_context(|| {
        format!(
            "the project has torch-sys {}, whose libtorch this release of torch-link-guard does not know: \
             update torch-link-guard, or set LIBTORCH yourself",
            pin.tch
        )
    })?;
    Ok(vec![(pin.tch.clone(), release)])
}

/// None where no published build is known.
fn flavour(situation: &Situation) -> Option<Flavour> {
    let conventions = situation.conditions.target.platform.os.conventions();
    match situation.settings.backend {
        BackendChoice::Cpu => Some(Flavour::Plain),
        BackendChoice::Gpu | BackendChoice::Auto if conventions.gpu_is_built_in => {
            Some(Flavour::Plain)
        }
        BackendChoice::Auto if !situation.knows_a_gpu() => Some(Flavour::Plain),
        other => other.accepts(Backend::Cuda).then_some(Flavour::Cuda),
    }
}

fn has_wanted_backend(install: &Libtorch, situation: &Situation) -> bool {
    match (situation.settings.backend, flavour(situation)) {
        (BackendChoice::Cpu, _) => install.backend.is_none(),
        (_, Some(Flavour::Cuda)) if situation.knows_a_gpu() => {
            install.backend == Some(Backend::Cuda)
        }
        // The examination refuses the rest.
        _ => true,
    }
}

/// What the project uses now comes first.
fn installs(situation: &Situation, cache: &Cache, may_reuse: bool) -> Vec<Libtorch> {
    let (environment, project) = (&situation.environment, &situation.project);
    let target = situation.conditions.target;
    let at = |root: PathBuf| Libtorch::at(&files::real(&root), target.platform, false);
    let cached = cache.roots().into_iter().filter_map(at);
    if !may_reuse {
        return cached.collect();
    }
    let named = [situation.link(), situation.libtorch_of_shell.clone()];
    let named = named.into_iter().flatten().filter_map(at);
    let is_lasting = |install: &Libtorch| {
        let mut folders = project.build_folders.iter();
        !folders.any(|folder| install.root.starts_with(folder))
    };
    let mut installs: Vec<Libtorch> = Vec::new();
    let all = (install::locate(environment, project, target)
        .ok()
        .into_iter())
    .chain(named)
    .chain(cached)
    .chain(install::installs_at_hand(
        environment,
        project,
        target.platform,
    ));
    for install in all.filter(is_lasting) {
        let is_new = !installs
            .iter()
            .any(|own| files::same_file(&own.root, &install.root));
        installs.extend((is_new && !cache.is_unfinished(&install.root)).then_some(install));
    }
    installs
}

/// The cause is that of the release which comes nearest to running.
fn nothing_fits(
    passed_over: &[(Version, Misfit)],
    flavour: Flavour,
    situation: &Situation,
) -> Option<NothingFits> {
    let misfits = passed_over.iter().rev().map(|(_, misfit)| misfit);
    let pin = situation.pin.as_ref();
    let replacement = pin.and_then(|pin| {
        let present = catalog::libtorch_for_torch_sys(&pin.tch);
        let (conditions, selection) = (&situation.conditions, Selection::default());
        chooser::recommend(
            present.as_ref(),
            Some(&pin.tch),
            flavour,
            conditions,
            selection,
        )
    });
    Some(NothingFits {
        pinned: pin.map(|pin| pin.tch.clone()),
        pinned_by: pin.map(|pin| pin.through.clone()).unwrap_or_default(),
        misfit: misfits.max_by_key(|misfit| misfit.nearness())?.clone(),
        replacement,
    })
}
