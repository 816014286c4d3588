//! The plan and the result, as text.

use std::path::Path;

use torch_link_guard_core::checks::toolchain::facts::Answer;
use torch_link_guard_core::remedy::chooser::Conditions;
use torch_link_guard_core::remedy::replacement::tch_name;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::text::listed;

use super::{Report, Stage};
use crate::output::{self, Rows, without_password};
use crate::setup::choice::{Choice, Origin, Wish};
use crate::setup::edits::Edits;
use crate::setup::situation::Situation;
use crate::trial;

pub fn plan(situation: &Situation, wish: &Wish, report: &Report) -> String {
    let mut rows = Rows::default();
    machine(&mut rows, &wish.conditions);
    let backend = wish.backend;
    if !backend.demands_gpu() {
        let reach = match backend == situation.committed.backend {
            true => "for everyone, as the project's table says",
            false => "for this machine alone; `--backend gpu` undoes this",
        };
        rows.row("backend", format_args!("{backend}, {reach}"));
    }
    if situation.locked_tch.is_none() && wish.named_torch.is_none() {
        for (tch, incompatibility) in &report.passed_over {
            rows.row(
                "passed over",
                format_args!("{}: {incompatibility}", tch_name(tch)),
            );
        }
    }
    if let Some(choice) = &report.choice {
        chosen(&mut rows, situation, wish, choice);
    }
    let root = situation
        .workspace
        .as_ref()
        .map(|own| own.workspace_root.as_std_path());
    edits(&mut rows, &report.edits, root.unwrap_or(Path::new("")));
    format!("{}\n{}", rows.0, output::render(&report.all_diagnostics()))
}

fn machine(rows: &mut Rows, conditions: &Conditions) {
    let platform = conditions.target.platform;
    let baseline = (conditions.baseline.as_ref())
        .map(|release| format!("{} {release}", platform.os.conventions().baseline));
    let compiler = conditions
        .compiler
        .as_ref()
        .and_then(|own| match own.answer {
            Answer::Offers(levels) => (levels.clang.map(|major| format!("Clang {major}")))
                .or(levels.gcc.map(|major| format!("GCC {major}"))),
            _ => None,
        });
    let parts = [Some(platform.to_string()), baseline, compiler];
    rows.row("system", listed(parts.into_iter().flatten(), 3));
    let source = if conditions.are_named { " (named)" } else { "" };
    for gpu in &conditions.gpus {
        rows.row("GPU", format_args!("{gpu}{source}"));
    }
    if let Some(driver) = &conditions.driver {
        rows.row("driver", format_args!("{driver}{source}"));
    }
}

fn chosen(rows: &mut Rows, situation: &Situation, wish: &Wish, choice: &Choice) {
    let reason = match &situation.locked_tch {
        None if wish.follows_record => "for the libtorch that the project records".to_owned(),
        None if wish.named_torch.is_some() => "for the libtorch that --torch names".to_owned(),
        None => "the newest that suits this system and machine".to_owned(),
        Some(locked) if locked.through.is_empty() => "the project's own".to_owned(),
        Some(locked) => format!("pinned by {}", listed(&locked.through, 3)),
    };
    rows.row(
        "choice",
        format_args!("{}, {reason}", tch_name(&choice.torch_sys.version)),
    );
    if let Some(recorded) = wish.named_torch.as_ref().filter(|_| wish.follows_record) {
        rows.row("recorded", format_args!("libtorch {recorded}"));
    }
    match &choice.origin {
        Origin::Installed(libtorch) => {
            let title = match choice.cuda() {
                Some(cuda) => format!("libtorch {} (CUDA {cuda})", choice.release),
                None => libtorch.title(),
            };
            rows.row("", title);
            rows.row("reuse", libtorch.root.display());
        }
        Origin::Download {
            build,
            folder,
            index,
            ..
        } => {
            let needed = choice
                .cuda()
                .and_then(|cuda| wish.conditions.driver_for(cuda));
            let needed = needed.map(|driver| format!(", for driver {driver} or later"));
            rows.row("", format_args!("{build}{}", needed.unwrap_or_default()));
            let index = index
                .as_deref()
                .map_or("the default package index".to_owned(), without_password);
            let gigabytes = f64::from(build.megabytes) / 1e3;
            rows.row(
                "download",
                format_args!("about {gigabytes:.1} GB, from {index}"),
            );
            rows.row("  into", folder.display());
        }
    }
}

fn edits(rows: &mut Rows, edits: &Edits, root: &Path) {
    let short = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    if let Some(link) = &edits.link {
        rows.row(
            "link",
            format_args!("{} to that libtorch", short(&link.path)),
        );
    }
    for record in edits.link.iter().flat_map(|link| &link.outdated_builds) {
        rows.row(
            "remove",
            format_args!("{}, so that Cargo builds torch-sys again", short(record)),
        );
    }
    if let Some(copy) = &edits.old_copy {
        rows.row(
            "remove",
            format_args!("{}, the old copy of the guard", short(copy)),
        );
    }
    for file in &edits.files {
        for change in &file.changes {
            rows.row("edit", format_args!("{}: {change}", short(&file.path)));
        }
    }
    if let Some(lockfile) = &edits.lockfile {
        rows.row(
            "update",
            format_args!("{}: Cargo adds the new dependencies, and upgrades any locked one that is too old for them", short(lockfile)),
        );
    }
    if let Some(clone) = &edits.guard_clone {
        rows.row(
            "guard",
            format_args!(
                "from {}. Colleagues and CI need a clone at the same path;",
                clone.display()
            ),
        );
        rows.row(
            "",
            "to avoid that, pass the guard's Git URL with --guard, or write it into Cargo.toml",
        );
    }
}

pub fn result(report: &Report, diagnostics: &[Diagnostic], is_install_only: bool) -> String {
    let is_finished = report.edits.left_to_user.is_empty();
    let outcome = match report.stage {
        Stage::Refused => {
            "the download does not pass `doctor`, so it was removed and nothing was changed"
        }
        Stage::Undone => "the project was left as it was",
        Stage::Planned if report.choice.is_none() || report.has_work() => "nothing was changed",
        _ if is_install_only => "libtorch is installed",
        _ if !is_finished => "the remaining steps are described above",
        Stage::Planned => "the project is set up already",
        Stage::Done => {
            "next, `cargo run`. The first build compiles torch-sys, which takes a few minutes"
        }
    };
    let undo = match report.stage == Stage::Done && !is_install_only {
        true => {
            "To undo this, restore the edited files, as with `git restore`, and delete .torch-link-guard.\n"
        }
        false => "",
    };
    let mut rows = Rows::default();
    report
        .trial
        .iter()
        .for_each(|own| trial::add_rows(&mut rows, own));
    format!(
        "{undo}{}result: {}; {outcome}\n",
        rows.0,
        output::verdict(diagnostics)
    )
}
