//! `setup`: chooses a tch and a libtorch for a machine, installs that libtorch, and edits the project.

mod cache;
mod choice;
mod edits;
mod examination;
mod index;
mod installer;
mod messages;
mod report;
mod situation;

use std::io::{IsTerminal, Write};

use anyhow::{bail, ensure};
use cache::Cache;
use choice::{Choice, Origin, record};
use edits::{Applied, Edits};
use installer::Installer;
use report::{Report, Stage, json, page};
use situation::Situation;
use torch_link_guard_core::install::Libtorch;
use torch_link_guard_loader::environment::Environment;

use crate::arguments::Setup;
use crate::flags::Flags;
use crate::interrupt;
use crate::output::{self, Outcome};

pub fn run(arguments: &Setup, flags: &Flags, environment: Environment) -> anyhow::Result<Outcome> {
    let mut situation = Situation::read(arguments, flags, environment)?;
    let cache = Cache::new(&situation.environment)?;
    let (decision, wish, record) = record::decide(&situation, &cache, !arguments.no_reuse)?;
    let mut report = Report {
        passed_over: decision.passed_over,
        diagnostics: decision.diagnostics,
        choice: decision.choice,
        trial: decision.trial,
        edits: Edits::default(),
        stage: Stage::Planned,
    };
    let plan_edits = |situation: &Situation, choice: &Choice| match arguments.install_only {
        true => Ok(Edits::default()),
        false => Edits::plan(
            situation,
            choice,
            record.as_ref(),
            arguments.guard.as_deref(),
        ),
    };
    if let Some(choice) = &report.choice {
        report.edits = plan_edits(&situation, choice)?;
    }
    // With `--json` or `--install-only`, a script reads stdout, so the text for people goes to stderr.
    let say = |text: &str| {
        if arguments.json || arguments.install_only {
            output::print_to_stderr(text);
            return Ok(());
        }
        output::print(text)
    };
    let will_act = report.has_work() && !arguments.dry_run;
    if !arguments.json || will_act {
        say(&page::plan(&situation, &wish, &report))?;
    }

    if let Some(choice) = report.choice.as_mut().filter(|_| will_act) {
        let installer = match &choice.origin {
            Origin::Download { .. } => Some(Installer::find(&situation.environment)?),
            Origin::Installed(_) => None,
        };
        if !arguments.yes {
            confirm()?;
        }
        interrupt::catch()?;
        let mut new_diagnostics = Vec::new();
        if let (Some(installer), Origin::Download { build, .. }) = (installer, &choice.origin) {
            let examine = |root: &std::path::Path| {
                examination::examine(root, &choice.torch_sys, &situation, &wish)
            };
            match cache.install(build, &installer, examine)? {
                Ok(examined) => {
                    (new_diagnostics, report.trial) = (examined.diagnostics, Some(examined.trial));
                    choice.origin = Origin::Installed(examined.libtorch);
                }
                Err(diagnostics) => new_diagnostics = diagnostics,
            }
        }
        report.stage = Stage::Refused;
        if choice.libtorch().is_some() {
            // The user may have edited the project during the download.
            situation.describe_again()?;
            report.edits = plan_edits(&situation, choice)?;
            interrupt::check()?;
            report.stage = Stage::Done;
            if report.edits.has_work() {
                match edits::apply(&report.edits, &situation, choice)? {
                    Applied::Kept { warning } => new_diagnostics.extend(warning),
                    Applied::Undone(problem) => {
                        report.stage = Stage::Undone;
                        new_diagnostics.push(problem);
                    }
                }
            }
        }
        if !arguments.json {
            say(&output::render(&new_diagnostics))?;
        }
        report.diagnostics.extend(new_diagnostics);
    }

    let diagnostics = report.all_diagnostics();
    let installed = report.choice.as_ref().and_then(Choice::libtorch);
    if arguments.json {
        output::print_json(&json::document(&report, &diagnostics))?;
    } else {
        say(&page::result(&report, &diagnostics, arguments.install_only))?;
        if let Some(Libtorch { root, .. }) = installed.filter(|_| arguments.install_only) {
            output::print(&format!("{}\n", root.display()))?;
        }
    }
    Ok(output::outcome(&diagnostics))
}

/// Asks the user for confirmation, and fails unless the answer is yes.
fn confirm() -> anyhow::Result<()> {
    ensure!(
        std::io::stdin().is_terminal(),
        "there is no terminal to ask on: pass --yes to go ahead, or --dry-run to see the plan"
    );
    let _ = write!(std::io::stderr(), "Go ahead? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
        bail!("nothing was changed");
    }
    Ok(())
}
