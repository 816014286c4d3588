//! The two ways in which a program that was built with `Load::IfGpu` can start.

use indicatif::HumanBytes;
use serde::Serialize;
use torch_link_guard_core::catalog::{ProcessExt, shipping};
use torch_link_guard_core::facts::Program;
use torch_link_guard_core::report::text::printable;

use crate::output::counted;

#[derive(Serialize)]
pub struct Starts {
    /// The libraries and device files by which the program recognises a driver.
    driver: Vec<String>,
    without_driver: Start,
    with_driver: Start,
}

/// What one way of starting needs: the program and its libraries, without those of the machine.
#[derive(Serialize)]
struct Start {
    backend: Option<&'static str>,
    #[serde(skip)]
    title: Option<&'static str>,
    files: usize,
    size: u64,
}

impl Starts {
    /// Returns `None` for a program that has no late loader.
    pub fn of(program: &Program) -> Option<Self> {
        let (process, late_load) = (&program.process, program.late_load.as_ref()?);
        let is_in_gpu_part = process.in_gpu_part();
        let start = |has_backend: bool| {
            let needed = shipping::carried(process)
                .into_iter()
                .filter(|&index| has_backend || !is_in_gpu_part[index]);
            let sizes = Vec::from_iter(needed.map(|index| {
                process.objects[index]
                    .file
                    .metadata()
                    .map_or(0, |file| file.len())
            }));
            let names = process
                .backend()
                .filter(|_| has_backend)
                .map(|backend| backend.names());
            Start {
                backend: names.map(|names| names.word),
                title: names.map(|names| names.title),
                files: sizes.len(),
                size: sizes.iter().sum(),
            }
        };
        Some(Self {
            driver: late_load.list.drivers.clone(),
            without_driver: start(process.users_of_backend().next().is_some()),
            with_driver: start(true),
        })
    }

    /// Renders one indented line for each way.
    pub fn lines(&self) -> String {
        let describe = |start: &Start, without_backend: &str| {
            let what = start
                .title
                .map_or(without_backend.to_owned(), |title| format!("loads {title}"));
            format!(
                "{what}, and needs {} of {}",
                counted(start.files, "file"),
                HumanBytes(start.size)
            )
        };
        format!(
            "\n  without a driver, it {}\n  with a driver ({}), it {}",
            describe(&self.without_driver, "uses the CPU"),
            printable(&self.driver.join(" or ")),
            describe(
                &self.with_driver,
                "reports the missing GPU part, uses the CPU"
            ),
        )
    }
}
