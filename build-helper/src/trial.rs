//! Runs the trial from the build script. A build never touches the GPU.

use torch_link_guard_core::choices::Trial;
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_core::problem::build::CannotWrite;
use torch_link_guard_core::trial::Options;

use crate::arming;
use crate::cargo::Build;

pub fn run(build: &Build, report: &mut Report) -> Result<(), CannotWrite> {
    if report.facts.settings.trial == Trial::Off || report.facts.install.is_none() {
        return Ok(());
    }
    // The build script cannot host the trial itself, since its `main` is the user's.
    let host = build
        .out_dir
        .join(arming::executable("torch-link-guard-trial"));
    arming::write_copy(&host).map_err(|cause| CannotWrite {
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
