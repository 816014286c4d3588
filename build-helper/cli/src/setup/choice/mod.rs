//! The newest tch for which a libtorch that runs is here already, or is published.

mod incompatibility;
mod published;
pub mod record;
mod wish;

use std::path::PathBuf;

use anyhow::bail;
pub use incompatibility::nothing_fits;
use published::Published;
use torch_link_guard_core::catalog::{self, Backend, Build, OsExt};
use torch_link_guard_core::checks::install::messages::VersionUnverified;
use torch_link_guard_core::checks::machine::messages::StaleKernelModule;
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::install::{self, Libtorch};
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::remedy::chooser::incompatibility::Incompatibility;
use torch_link_guard_core::remedy::chooser::{Conditions, Flavour};
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;
pub use wish::Wish;

use super::cache::Cache;
use super::examination::{Examined, examine};
use super::installer;
use super::messages::{
    GpusLeftOut, HalfKnown, NamedReleaseUnfit, NoGpuToChooseFor, NoReleaseToInstall,
};
use super::situation::Situation;

pub struct Choice {
    pub torch_sys: TorchSys,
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
        /// What is not known of the build until its files are here.
        doubts: Vec<Diagnostic>,
    },
}

#[derive(Default)]
pub struct Decision {
    pub choice: Option<Choice>,
    pub passed_over: Vec<(Version, Incompatibility)>,
    pub diagnostics: Vec<Diagnostic>,
    /// The trial of the chosen install, if that is here already.
    pub trial: Option<TrialReport>,
}

impl Decision {
    fn refusal(problem: impl Problem) -> Self {
        Self {
            diagnostics: vec![problem.diagnostic()],
            ..Self::default()
        }
    }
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
    situation: &Situation,
    wish: &mut Wish,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<Decision> {
    let may_use_cuda = wish.backend.accepts(Backend::Cuda);
    let stale = situation
        .machine
        .as_ref()
        .filter(|own| may_use_cuda && own.has_stale_module());
    if let Some(stderr) = stale.and_then(|machine| machine.stderr.clone()) {
        // There is a GPU, and nothing tells which.
        return Ok(Decision::refusal(StaleKernelModule { stderr }));
    }
    let pairs = match pairs(situation, wish) {
        Ok(pairs) => pairs,
        Err(refusal) => return Ok(*refusal),
    };
    let (all_gpus, flavour) = (wish.conditions.gpus.clone(), flavour(wish));
    let published = Published::new(&situation.environment, wish);
    if let Some(flavour) = flavour {
        let is_served = |conditions: &Conditions| {
            let mut pairs = pairs.iter();
            pairs.any(|(_, release)| published.best(release, flavour, conditions).is_ok())
        };
        wish.conditions = wish.conditions.narrowed(is_served);
    }
    let wish = &*wish;
    let installs = installs(situation, cache, may_reuse);
    let mut decision = Decision::default();
    for (torch_sys, release) in &pairs {
        let of_release = installs.iter().filter(|install| {
            let has_release =
                install.version.as_ref().map(Version::numbers) == Some(release.numbers());
            has_release && has_wanted_backend(install, wish)
        });
        let mut sound =
            of_release.filter_map(|own| examine(&own.root, torch_sys, situation, wish).ok());
        let origin = match (sound.next(), flavour) {
            (
                Some(Examined {
                    libtorch,
                    diagnostics,
                    trial,
                }),
                _,
            ) => {
                (decision.diagnostics, decision.trial) = (diagnostics, Some(trial));
                Origin::Here(libtorch)
            }
            (None, Some(flavour)) => {
                if let Err(problem) = cache.fits_into_rpath(situation) {
                    return Ok(Decision::refusal(problem));
                }
                match published.best(release, flavour, &wish.conditions) {
                    Ok((build, doubts)) => Origin::Download {
                        folder: cache.folder_of(&build),
                        index: installer::index_of(&build, &situation.environment),
                        build,
                        doubts: doubts.into_iter().chain(unverified(torch_sys)).collect(),
                    },
                    Err(incompatibility) => {
                        decision
                            .passed_over
                            .push((torch_sys.version.clone(), *incompatibility));
                        continue;
                    }
                }
            }
            (None, None) => continue,
        };
        let choice = Choice {
            torch_sys: torch_sys.clone(),
            release: release.clone(),
            origin,
        };
        if let Some(cuda) = choice.cuda().filter(|_| may_use_cuda) {
            decision
                .diagnostics
                .extend(doubts(cuda, situation, wish, all_gpus));
        }
        decision.choice = Some(choice);
        return Ok(decision);
    }
    let Some(flavour) = flavour else {
        bail!(
            "`setup` downloads only CUDA and CPU builds, and no sound {} build for a known tch is here: \
             install one, name it in LIBTORCH, and run this again",
            wish.backend
        );
    };
    // The cause is that of the release which comes nearest to running.
    let incompatibilities = decision
        .passed_over
        .iter()
        .rev()
        .map(|(_, incompatibility)| incompatibility);
    if let Some(incompatibility) =
        incompatibilities.max_by_key(|incompatibility| incompatibility.nearness())
    {
        let is_fixed = situation.locked_tch.is_some() || wish.named_torch.is_some();
        let tried = pairs.first().filter(|_| is_fixed).map(|(own, _)| own);
        let problem = nothing_fits(tried, incompatibility.clone(), flavour, situation, wish);
        decision.diagnostics.push(problem.diagnostic());
    }
    Ok(decision)
}

/// The warning for a release that was not chosen on torch-sys's word.
fn unverified(torch_sys: &TorchSys) -> Option<Diagnostic> {
    let is_unknown = torch_sys.is_libtorch_unknown();
    is_unknown.then(|| VersionUnverified::of(torch_sys).diagnostic())
}

/// What a choice of CUDA could not take into account.
fn doubts(
    cuda: &Version,
    situation: &Situation,
    wish: &Wish,
    mut left_out: Vec<Capability>,
) -> Vec<Diagnostic> {
    let conditions = &wish.conditions;
    let unknown = match (conditions.gpus.is_empty(), conditions.driver.is_none()) {
        (true, true) => {
            let stderr = situation
                .machine
                .as_ref()
                .and_then(|own| own.stderr.clone());
            Some(NoGpuToChooseFor { stderr }.diagnostic())
        }
        (true, false) => Some(HalfKnown::Gpu.diagnostic()),
        (false, true) => Some(HalfKnown::Driver(conditions.driver_for(cuda)).diagnostic()),
        (false, false) => None,
    };
    left_out.retain(|gpu| !conditions.gpus.contains(gpu));
    let left_out = (!left_out.is_empty()).then(|| GpusLeftOut(left_out).diagnostic());
    unknown.into_iter().chain(left_out).collect()
}

/// Each torch-sys that may be taken, newest first, with the libtorch to install for it.
fn pairs(situation: &Situation, wish: &Wish) -> Result<Vec<(TorchSys, Version)>, Box<Decision>> {
    let candidates = &wish.candidates;
    let Some(named) = &wish.named_torch else {
        let with_release = |own: &TorchSys| {
            let release = own.libtorch().or_else(|| release_in_use(situation));
            let refusal = || Decision::refusal(NoReleaseToInstall(VersionUnverified::of(own)));
            Ok((own.clone(), release.ok_or_else(refusal)?))
        };
        return candidates.iter().map(with_release).collect();
    };
    let may_fit = |own: &&TorchSys| {
        let wanted = own.libtorch().filter(|_| own.is_libtorch_certain());
        wanted.is_none_or(|wanted| wanted.series() == named.release.series())
    };
    let Some(torch_sys) = candidates.iter().find(may_fit) else {
        let pinned = situation
            .locked_tch
            .as_ref()
            .map(|locked| &locked.torch_sys);
        return Err(Box::new(Decision::refusal(NamedReleaseUnfit {
            named: named.release.clone(),
            pinned: pinned.and_then(|own| Some((own.version.clone(), own.libtorch()?))),
            stated_in: pinned.and_then(TorchSys::stated_in),
            served: candidates.iter().filter_map(TorchSys::libtorch).collect(),
        })));
    };
    let wanted = torch_sys
        .libtorch()
        .filter(|own| own.series() == named.release.series());
    Ok(vec![(
        torch_sys.clone(),
        named.release_for(wanted.as_ref()),
    )])
}

/// The release of the libtorch that the user has chosen for the project.
fn release_in_use(situation: &Situation) -> Option<Version> {
    let (environment, target) = (&situation.environment, situation.conditions.target);
    let of_shell = || {
        Libtorch::at(
            situation.libtorch_of_shell.as_ref()?,
            target.platform,
            false,
        )
    };
    let located = install::locate(environment, &situation.project, target).ok();
    located.or_else(of_shell)?.version
}

/// None where no published build is known.
fn flavour(wish: &Wish) -> Option<Flavour> {
    let conventions = wish.conditions.target.platform.os.torch();
    match wish.backend {
        _ if wish.named_variant() == Some("cpu") => Some(Flavour::Plain),
        _ if wish.named_variant().is_some() => Some(Flavour::Cuda),
        BackendChoice::Cpu => Some(Flavour::Plain),
        BackendChoice::Gpu | BackendChoice::Auto if conventions.gpu_is_built_in => {
            Some(Flavour::Plain)
        }
        BackendChoice::Auto if !wish.knows_a_gpu() => Some(Flavour::Plain),
        other => other.accepts(Backend::Cuda).then_some(Flavour::Cuda),
    }
}

fn has_wanted_backend(install: &Libtorch, wish: &Wish) -> bool {
    if let Some(variant) = wish.named_variant() {
        let cuda = install.built_against.cuda.as_ref();
        return cuda.is_some() == install.backend.is_some()
            && catalog::variant_name(cuda) == variant;
    }
    match (wish.backend, flavour(wish)) {
        (_, Some(Flavour::Cuda)) if wish.knows_a_gpu() => install.backend == Some(Backend::Cuda),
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
    .chain(install::discover_installs(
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
