//! Runs the trial from the build script. A build never touches the GPU.

use torch_link_guard_core::checks::trial::Options;
use torch_link_guard_core::hook::messages::CannotWrite;
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_core::settings::choices::Trial;

use crate::cargo::build::Build;
use crate::hook::installation;

pub fn run(build: &Build, report: &mut Report) -> Result<(), CannotWrite> {
    if report.facts.settings.trial == Trial::Off || report.facts.install().is_none() {
        return Ok(());
    }
    // The build script cannot host the trial itself, since its `main` is the user's.
    let host = build
        .out_dir
        .join(installation::executable("torch-link-guard-trial"));
    installation::write_copy(&host).map_err(|cause| CannotWrite {
        path: host.clone(),
        cause,
    })?;
    let memory = build.out_dir.join("torch-link-guard-trials.json");
    let options = Options {
        memory: Some(&memory),
        ..Options::new(&host, &build.out_dir)
    };
    report.run_trial(&options, build.environment);
    let _ = std::fs::remove_file(&host);
    Ok(())
}
