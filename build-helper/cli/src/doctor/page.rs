//! The page that `doctor` prints, made to be pasted into a bug report.

use std::fmt::Display;
use std::path::PathBuf;

use torch_link_guard_core::catalog::Backend;
use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::facts::models::ModelFacts;
use torch_link_guard_core::install::Libtorch;
use torch_link_guard_core::install::nvidia::Loaded;
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_loader::platform::Target;
use torch_link_guard_loader::version::Version;

use crate::output::{self, Rows};
use crate::trial;

#[derive(Default)]
struct Page(Rows);

impl Page {
    fn row(&mut self, label: &str, text: impl Display) {
        self.0.row(label, text);
    }

    fn install(&mut self, facts: &Facts, install: &Install) {
        let libtorch = &install.libtorch;
        self.row(
            "libtorch",
            format_args!(
                "{}, {} layout",
                libtorch.title().trim_start_matches("libtorch "),
                libtorch.distribution()
            ),
        );
        self.row("  folder", libtorch.root.display());
        self.row("  chosen by", libtorch.chosen_by);
        let traits = [
            libtorch.cpu.map(|cpu| cpu.to_string()),
            libtorch
                .debug
                .map(|debug| if debug { "debug" } else { "release" }.to_owned()),
            libtorch
                .cxx11_abi
                .map(|is_new| format!("{} C++ ABI", if is_new { "new" } else { "old" })),
            libtorch.is_static.then(|| "static".to_owned()),
        ];
        self.row(
            "  build",
            traits.into_iter().flatten().collect::<Vec<_>>().join(", "),
        );
        if let Some(list) = &install.layout.load_list {
            self.row(
                "  backend",
                format_args!("loaded only with a driver ({})", list.drivers.join(" or ")),
            );
        }
        if libtorch.backend == Some(Backend::Cuda) {
            self.row(
                "  kernels",
                install
                    .kernels
                    .as_ref()
                    .map_or("unknown".to_owned(), |kernels| kernels.names()),
            );
            self.library("CUDA", facts.cuda(), libtorch.built_against.cuda.as_ref());
            self.library(
                "cuDNN",
                facts.cudnn(),
                libtorch.built_against.cudnn.as_ref(),
            );
            self.row(
                "needs driver",
                facts
                    .minimum_driver()
                    .map_or("unknown".to_owned(), |driver| format!("{driver} or later")),
            );
        }
    }

    fn library(&mut self, label: &str, loaded: Option<&Loaded>, built_against: Option<&Version>) {
        let version = loaded.map_or("no shared library loaded", |loaded| {
            loaded
                .version
                .as_ref()
                .map_or("unknown version", Version::as_str)
        });
        let built = built_against
            .map(|version| format!(" (libtorch was built against {version})"))
            .unwrap_or_default();
        self.row(label, format_args!("{version}{built}"));
        loaded.inspect(|loaded| self.row("  file", loaded.path.display()));
    }

    fn machine(&mut self, facts: &Facts) {
        facts
            .settings
            .driver
            .as_ref()
            .inspect(|driver| self.row("driver", format_args!("{driver} (named)")));
        facts
            .settings
            .gpus
            .iter()
            .for_each(|gpu| self.row("GPU", format_args!("{gpu} (named)")));
        let Some(machine) = &facts.machine else {
            return;
        };
        self.row(
            "driver",
            machine
                .driver
                .as_ref()
                .map_or("none found", Version::as_str),
        );
        for gpu in &machine.gpus {
            let capability = gpu
                .capability
                .map(|capability| format!(", {capability}"))
                .unwrap_or_default();
            self.row(
                "GPU",
                format_args!(
                    "{}{capability}{}",
                    gpu.name,
                    if gpu.is_visible { "" } else { ", hidden" }
                ),
            );
        }
    }
}

pub(super) fn render(
    report: &Report,
    target: Target,
    config_files: &[PathBuf],
    others: &[Libtorch],
) -> String {
    let (facts, mut page) = (&report.facts, Page::default());
    page.row("guard", env!("CARGO_PKG_VERSION"));
    page.row("target", target.platform);
    for file in config_files {
        page.row("variables", format_args!("from {}", file.display()));
    }
    if let Some(torch_sys) = &facts.project.torch_sys {
        page.row("torch-sys", &torch_sys.version);
    }
    match facts.install() {
        Some(install) => page.install(facts, install),
        None => page.row("libtorch", "not found"),
    }
    for other in others {
        page.row(
            "also seen",
            format_args!("{} in {}", other.title(), other.root.display()),
        );
    }
    page.machine(facts);
    for ModelFacts { model, .. } in &facts.models {
        page.row(
            "model",
            format_args!("{}: {}", model.path.display(), model.content),
        );
    }
    trial::add_rows(&mut page.0, &report.trial);
    let (diagnostics, verdict) = (
        output::render(&report.diagnostics),
        output::verdict(&report.diagnostics),
    );
    format!("{}\n{diagnostics}result: {verdict}\n", page.0.0)
}
