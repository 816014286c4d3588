//! Chooses the newest tch that has a working libtorch, either installed already or published.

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
    GpusLeftOut, MachinePartlyKnown, NamedReleaseUnsupported, NoGpuToChooseFor, NoReleaseToInstall,
};
use super::situation::Situation;

/// A torch-sys and the libtorch to use with it.
pub struct Choice {
    pub torch_sys: TorchSys,
    /// The release of libtorch.
    pub release: Version,
    pub origin: Origin,
}

/// Where the chosen libtorch comes from.
pub enum Origin {
    Installed(Libtorch),
    Download {
        build: Build,
        folder: PathBuf,
        /// The index to download from, or `None` for the installer's default.
        index: Option<String>,
        /// Warnings about what cannot be checked until the build is downloaded.
        warnings: Vec<Diagnostic>,
    },
}

#[derive(Default)]
pub struct Decision {
    /// The choice, or `None` if nothing fits.
    pub choice: Option<Choice>,
    /// The newer releases of tch that were rejected, each with the reason.
    pub passed_over: Vec<(Version, Incompatibility)>,
    pub diagnostics: Vec<Diagnostic>,
    /// The trial of the chosen libtorch, if it is installed already.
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
            Origin::Installed(libtorch) => Some(libtorch),
            Origin::Download { .. } => None,
        }
    }

    pub fn cuda(&self) -> Option<&Version> {
        match &self.origin {
            Origin::Installed(libtorch) => libtorch.built_against.cuda.as_ref(),
            Origin::Download { build, .. } => build.cuda.as_ref(),
        }
    }

    pub fn has_new_abi(&self) -> Option<bool> {
        match &self.origin {
            Origin::Installed(libtorch) => libtorch.cxx11_abi,
            Origin::Download { build, .. } => build.has_new_abi(),
        }
    }
}

/// Chooses a tch and a libtorch, and narrows the wish's GPUs to those that the choice supports.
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
        // There is a GPU, but `nvidia-smi` cannot say which until the machine restarts.
        return Ok(Decision::refusal(StaleKernelModule { stderr }));
    }
    let pairs = match candidate_pairs(situation, wish) {
        Ok(pairs) => pairs,
        Err(refusal) => return Ok(*refusal),
    };
    let (all_gpus, flavour) = (wish.conditions.gpus.clone(), flavour(wish));
    let published = Published::new(&situation.environment, wish);
    if let Some(flavour) = flavour {
        let is_supported = |conditions: &Conditions| {
            let mut pairs = pairs.iter();
            pairs.any(|(_, release)| published.best(release, flavour, conditions).is_ok())
        };
        wish.conditions = wish.conditions.narrowed(is_supported);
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
        let mut working =
            of_release.filter_map(|own| examine(&own.root, torch_sys, situation, wish).ok());
        let origin = match (working.next(), flavour) {
            (
                Some(Examined {
                    libtorch,
                    diagnostics,
                    trial,
                }),
                _,
            ) => {
                (decision.diagnostics, decision.trial) = (diagnostics, Some(trial));
                Origin::Installed(libtorch)
            }
            (None, Some(flavour)) => {
                if let Err(problem) = cache.fits_into_rpath(situation) {
                    return Ok(Decision::refusal(problem));
                }
                match published.best(release, flavour, &wish.conditions) {
                    Ok((build, warnings)) => Origin::Download {
                        folder: cache.folder_of(&build),
                        index: installer::index_of(&build, &situation.environment),
                        build,
                        warnings: warnings.into_iter().chain(unverified(torch_sys)).collect(),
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
                .extend(machine_warnings(cuda, situation, wish, all_gpus));
        }
        decision.choice = Some(choice);
        return Ok(decision);
    }
    let Some(flavour) = flavour else {
        bail!(
            "`setup` downloads only CUDA and CPU builds, and no working {} build for a known tch is installed: \
             install one, name it in LIBTORCH, and run this again",
            wish.backend
        );
    };
    // Report the reason of the release that comes closest to running.
    let incompatibilities = decision
        .passed_over
        .iter()
        .rev()
        .map(|(_, incompatibility)| incompatibility);
    if let Some(incompatibility) =
        incompatibilities.max_by_key(|incompatibility| incompatibility.closeness())
    {
        let is_fixed = situation.locked_tch.is_some() || wish.named_torch.is_some();
        let tried = pairs.first().filter(|_| is_fixed).map(|(own, _)| own);
        let problem = nothing_fits(tried, incompatibility.clone(), flavour, situation, wish);
        decision.diagnostics.push(problem.diagnostic());
    }
    Ok(decision)
}

/// Returns a warning if it is not known which libtorch this torch-sys needs.
fn unverified(torch_sys: &TorchSys) -> Option<Diagnostic> {
    let is_unknown = torch_sys.is_libtorch_unknown();
    is_unknown.then(|| VersionUnverified::of(torch_sys).diagnostic())
}

/// Returns warnings about the GPUs and the driver that the choice of a CUDA build could not take into account.
fn machine_warnings(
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
        (true, false) => Some(MachinePartlyKnown::Gpu.diagnostic()),
        (false, true) => Some(MachinePartlyKnown::Driver(conditions.driver_for(cuda)).diagnostic()),
        (false, false) => None,
    };
    left_out.retain(|gpu| !conditions.gpus.contains(gpu));
    let left_out = (!left_out.is_empty()).then(|| GpusLeftOut(left_out).diagnostic());
    unknown.into_iter().chain(left_out).collect()
}

/// Returns each torch-sys that may be chosen, newest first, with the release of libtorch to install for it.
fn candidate_pairs(
    situation: &Situation,
    wish: &Wish,
) -> Result<Vec<(TorchSys, Version)>, Box<Decision>> {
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
        let locked_tch = situation
            .locked_tch
            .as_ref()
            .map(|locked| &locked.torch_sys);
        return Err(Box::new(Decision::refusal(NamedReleaseUnsupported {
            named: named.release.clone(),
            locked_tch: locked_tch.and_then(|own| Some((own.version.clone(), own.libtorch()?))),
            stated_in: locked_tch.and_then(TorchSys::stated_in),
            supported: candidates.iter().filter_map(TorchSys::libtorch).collect(),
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

/// Returns the release of the libtorch that the project or the shell uses now.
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

/// Returns the kind of build to download, or `None` for a backend that `setup` never downloads.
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
        // The examination will reject an install with the wrong backend.
        _ => true,
    }
}

/// Returns the installs that could be reused, starting with the one that the project uses now.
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
    let is_outside_build_folders = |install: &Libtorch| {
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
    for install in all.filter(is_outside_build_folders) {
        let is_new = !installs
            .iter()
            .any(|own| files::same_file(&own.root, &install.root));
        installs.extend((is_new && !cache.is_unfinished(&install.root)).then_some(install));
    }
    installs
}
