//! Arranges for the linked files to be checked: by the hook, or failing that through a probe.

use torch_link_guard_core::choices::Rpath;
use torch_link_guard_core::facts::Install;
use torch_link_guard_core::hook::Plan;
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_core::problem::Scope;
use torch_link_guard_core::problem::build::{NoHook, Unverified};
use torch_link_guard_core::request::{Mode, Surroundings};
use torch_link_guard_core::{files, gather};

use crate::arming::Hook;
use crate::cargo::Build;
use crate::directive::Directive;
use crate::error::Error;
use crate::link::Link;
use crate::linker::Linker;
use crate::messages::Messages;
use crate::{rustc, staging};

pub fn plan(
    build: &Build,
    report: &Report,
    install: &Install,
    mode: Mode,
    mut surroundings: Surroundings,
) -> Plan {
    let facts = &report.facts;
    let has_rpath = build.target.platform.os.conventions().rpath.is_some();
    // Whatever is staged has been compared with the layout's folders already.
    let looks_elsewhere =
        facts.settings.rpath != Rpath::Absolute || !has_rpath && mode == Mode::Link;
    surroundings.assumed_folders = if looks_elsewhere {
        install.layout.folders.clone()
    } else {
        Vec::new()
    };
    // The linker writes to one of these, and Cargo runs the program from another.
    let staging_folders = build
        .profile_dir()
        .filter(|_| !has_rpath)
        .map(staging::folders);
    surroundings
        .assumed_folders
        .extend(staging_folders.into_iter().flatten());
    if !gather::may_swap(&surroundings.shell) {
        surroundings.shell = Default::default();
    }

    let mut linked = facts.linked.clone().unwrap_or_default();
    if !report.problems.has_errors_in(Scope::Process) {
        let stamped = facts
            .libraries()
            .iter()
            .filter_map(|library| Some((library.path.clone(), files::stamp(&library.file)?)));
        linked.trusted = stamped.collect();
    }
    // JSON holds only Unicode. Leaving out one of these costs time or a hint, never a check.
    linked.trusted.retain(|(path, _)| path.to_str().is_some());
    linked
        .also_searched
        .retain(|candidate| candidate.folder.to_str().is_some());
    surroundings
        .assumed_folders
        .retain(|folder| folder.to_str().is_some());
    Plan {
        settings: facts.settings.clone(),
        surroundings,
        linked,
        ..Plan::default()
    }
}

/// `link` is None where the user's own arguments do the linking.
pub fn arrange(
    build: &Build,
    linker: &Linker,
    mut plan: Plan,
    link: Option<&Link>,
    messages: &mut Messages,
) -> Result<Vec<Directive>, Error> {
    let probe_is_enough = build.system().hook_is_optional() && !plan.settings.msvc_hook;
    if !probe_is_enough && let Some(hook) = Hook::arm(build, linker)? {
        plan.reported = messages
            .shown
            .iter()
            .map(|diagnostic| diagnostic.message.clone())
            .collect();
        hook.instruct(plan)?;
        return Ok(hook.directives);
    }
    let cause = if probe_is_enough {
        NoHook::NotAskedFor
    } else {
        NoHook::NoRoute {
            linker: linker.name.clone(),
        }
    };
    let shortfall = match link.filter(|_| !plan.linked.is_static) {
        None => Some(Unverified::Nothing(cause)),
        Some(link) => {
            match rustc::probe(build, link.core_symbol.as_slice(), &link.directives)?.output {
                Err(complaint) => Some(Unverified::ProbeFails { cause, complaint }),
                Ok(output) => {
                    // An error stays among the messages, and ends the call below.
                    let _ = messages.show(plan.check(&output, build.environment));
                    (!probe_is_enough).then_some(Unverified::OnlyProbe(cause))
                }
            }
        }
    };
    messages.report(shortfall).map(|()| Vec::new())
}
