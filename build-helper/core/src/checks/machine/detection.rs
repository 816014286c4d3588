//! Detects this machine's NVIDIA driver and GPUs.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::Path;

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::catalog;
use crate::install::nvidia::parse_driver_version;

const MISMATCH: &str = "Driver/library version mismatch";

#[derive(Clone, Debug)]
pub struct Gpu {
    pub name: String,
    pub uuid: String,
    pub capability: Option<Capability>,
    pub is_visible: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub driver: Option<Version>,
    pub gpus: Vec<Gpu>,
    /// The error that `nvidia-smi` printed, if it is installed and failed.
    pub stderr: Option<String>,
    pub in_container: bool,
    pub visible_devices: Option<String>,
    /// Whether `CUDA_VISIBLE_DEVICES` holds indices, and CUDA may number the GPUs differently from `nvidia-smi`.
    pub is_order_unknown: bool,
}

/// The driver under which a GPU is to run.
#[derive(Clone, Copy)]
pub struct Driver<'a> {
    pub version: &'a Version,
    /// Whether `nvidia-smi` lists the GPU under this driver. If so, the driver supports it, whatever the tables say.
    pub sees_gpu: bool,
}

/// Why a libcuda does not suit the kernel module.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LibraryFault {
    Older,
    /// The libcuda is newer than the module. Only some GPUs support that, and `gpu` is not known to.
    Newer {
        gpu: String,
        is_certain: bool,
    },
}

impl LibraryFault {
    pub(crate) fn is_certain(&self) -> bool {
        !matches!(
            self,
            Self::Newer {
                is_certain: false,
                ..
            }
        )
    }
}

/// Whether this CPU is known to lack an instruction set, given by its name in AOTInductor.
pub(crate) fn lacks_instructions(name: &str) -> bool {
    #[cfg(target_arch = "x86_64")]
    let sets = [
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("AVX512", is_x86_feature_detected!("avx512f")),
        ("AVX512_VNNI", is_x86_feature_detected!("avx512vnni")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let sets: [(&str, bool); 0] = [];
    sets.contains(&(name, false))
}

impl Machine {
    pub fn probe(environment: &Environment) -> Self {
        let in_container = ["/.dockerenv", "/run/.containerenv"]
            .iter()
            .any(|path| Path::new(path).exists())
            || ["container", "KUBERNETES_SERVICE_HOST"]
                .iter()
                .any(|name| environment.get_untracked(name).is_some());
        let visible_devices = environment
            .get_untracked("CUDA_VISIBLE_DEVICES")
            .map(|value| value.to_string_lossy().into_owned());
        let mut machine = Self {
            in_container,
            visible_devices,
            ..Self::default()
        };
        let in_wsl =
            || environment.program(Path::new(catalog::WSL_DRIVER_FOLDER).join("nvidia-smi"));
        let tool = environment.program("nvidia-smi").or_else(in_wsl);
        if let Some(tool) = &tool {
            machine.ask(environment, tool);
        }
        // A container sees its host's kernel module even when it was given no GPU.
        let has_gpu =
            !machine.gpus.is_empty() || tool.is_none() && Path::new("/dev/nvidiactl").exists();
        if has_gpu && machine.driver.is_none() {
            let text =
                files::read_text(Path::new("/proc/driver/nvidia/version")).unwrap_or_default();
            machine.driver = text
                .split_whitespace()
                .find_map(|word| parse_driver_version(word).ok());
        }
        machine.apply_visibility(
            environment
                .get_untracked("CUDA_DEVICE_ORDER")
                .is_some_and(|order| order == "PCI_BUS_ID"),
        );
        machine
    }

    fn ask(&mut self, environment: &Environment, tool: &Path) {
        let query = |fields: &str| {
            environment.ask_with_full_error(
                tool,
                &[
                    format!("--query-gpu={fields}").as_str(),
                    "--format=csv,noheader",
                ],
            )
        };
        // Drivers before 510 do not know the last field.
        match query("driver_version,uuid,name,compute_cap")
            .or_else(|_| query("driver_version,uuid,name"))
        {
            Err(text) => {
                let line = text
                    .lines()
                    .find(|line| line.contains(MISMATCH))
                    .or(text.lines().last());
                self.stderr = line.map(str::to_owned);
            }
            Ok(table) => self.read_table(&table),
        }
    }

    fn read_table(&mut self, table: &str) {
        for line in table.lines() {
            let fields: Vec<&str> = line.split(',').map(str::trim).collect();
            let [driver, uuid, name, rest @ ..] = fields.as_slice() else {
                continue;
            };
            match driver.parse() {
                Ok(driver) => self.driver = Some(driver),
                // A Jetson states no version.
                Err(_) if matches!(driver.trim_matches(['[', ']']), "N/A" | "Not Supported") => {}
                Err(_) => continue,
            }
            let stated = rest.last().and_then(|text| text.parse().ok());
            self.gpus.push(Gpu {
                name: (*name).to_owned(),
                uuid: (*uuid).to_owned(),
                capability: stated.or_else(|| catalog::gpu_named(name).ok()),
                is_visible: true,
            });
        }
    }

    /// Returns the GPUs that a program may use. If all are hidden, as in a cluster's login shell, returns them all.
    pub(crate) fn usable_gpus(&self) -> Vec<Capability> {
        let include_hidden = self.is_order_unknown || self.gpus.iter().all(|gpu| !gpu.is_visible);
        let usable = self
            .gpus
            .iter()
            .filter(|gpu| gpu.is_visible || include_hidden);
        usable.filter_map(|gpu| gpu.capability).collect()
    }

    /// Compares a libcuda with the kernel module. They can differ because NVIDIA's forward-compatibility package puts a
    /// newer libcuda in front of the driver's.
    pub(crate) fn library_fault(&self, libcuda: &Version) -> Option<LibraryFault> {
        match libcuda.numbers().cmp(&self.driver.as_ref()?.numbers()) {
            Ordering::Equal => None,
            Ordering::Less => Some(LibraryFault::Older),
            Ordering::Greater => {
                let mut visible = self.gpus.iter().filter(|gpu| gpu.is_visible);
                let is_forward_compatible = |gpu: &Gpu| catalog::is_forward_compatible(&gpu.name);
                let doubtful = visible
                    .clone()
                    .find(|gpu| is_forward_compatible(gpu) != Some(true))?;
                Some(LibraryFault::Newer {
                    gpu: doubtful.name.clone(),
                    is_certain: visible.all(|gpu| is_forward_compatible(gpu) == Some(false)),
                })
            }
        }
    }

    /// Returns the driver version that CUDA sees: that of `libcuda` if it may work with the kernel module, and
    /// otherwise the module's.
    pub(crate) fn driver_with<'a>(&'a self, libcuda: Option<&'a Version>) -> Option<Driver<'a>> {
        let module = self.driver.as_ref()?;
        let may_work = |own: &&Version| {
            self.library_fault(own)
                .is_none_or(|fault| !fault.is_certain())
        };
        let version = libcuda.filter(may_work).unwrap_or(module);
        Some(Driver {
            version,
            sees_gpu: version.numbers() == module.numbers(),
        })
    }

    /// Whether the kernel module and the driver's libraries differ, as after a driver update without a reboot.
    pub fn has_stale_module(&self) -> bool {
        self.stderr
            .as_ref()
            .is_some_and(|stderr| stderr.contains(MISMATCH))
    }

    /// Marks the GPUs that `CUDA_VISIBLE_DEVICES` selects, reading it as PyTorch does. The first entry decides whether
    /// all are indices or UUIDs. The list ends at an entry that names no GPU, and a repeated entry empties it.
    fn apply_visibility(&mut self, is_in_bus_order: bool) {
        let Some(list) = &self.visible_devices else {
            return;
        };
        let entries = list.split(',');
        let visible: Vec<usize> = match ["GPU-", "MIG-"]
            .into_iter()
            .find(|kind| list.starts_with(kind))
        {
            Some(kind) => {
                let names = distinct(entries.take_while(|entry| entry.starts_with(kind)));
                // It is not known here which GPU a MIG instance is part of.
                if kind == "MIG-" && !names.is_empty() {
                    return;
                }
                names
                    .into_iter()
                    .map_while(|start| self.only_gpu_with(start))
                    .collect()
            }
            None => {
                let indices = distinct(entries.map_while(leading_number)).into_iter();
                let indices: Vec<usize> = indices
                    .take_while(|&index| index < self.gpus.len())
                    .collect();
                let is_mixed = self.gpus.windows(2).any(|pair| {
                    (&pair[0].name, pair[0].capability) != (&pair[1].name, pair[1].capability)
                });
                self.is_order_unknown = is_mixed && !is_in_bus_order && !indices.is_empty();
                indices
            }
        };
        for (index, gpu) in self.gpus.iter_mut().enumerate() {
            gpu.is_visible = visible.contains(&index);
        }
    }

    fn only_gpu_with(&self, uuid_start: &str) -> Option<usize> {
        let mut matching =
            (0..self.gpus.len()).filter(|&index| self.gpus[index].uuid.starts_with(uuid_start));
        matching.next().filter(|_| matching.next().is_none())
    }
}

/// Returns the entries, or an empty list if any is repeated.
fn distinct<T: Ord>(entries: impl Iterator<Item = T>) -> Vec<T> {
    let entries: Vec<T> = entries.collect();
    let is_repeated = BTreeSet::from_iter(&entries).len() < entries.len();
    if is_repeated { Vec::new() } else { entries }
}

/// Parses the leading integer, as PyTorch does: `1gpu2` gives 1.
fn leading_number(entry: &str) -> Option<usize> {
    let entry = entry.trim();
    let sign = usize::from(entry.starts_with(['+', '-']));
    let end = sign + entry[sign..].bytes().take_while(u8::is_ascii_digit).count();
    entry[..end].parse::<i64>().ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(visible_devices: &str) -> Machine {
        let mut machine = Machine {
            visible_devices: Some(visible_devices.to_owned()),
            ..Machine::default()
        };
        machine.read_table(
            "a warning\n580.65.06, GPU-aa, NVIDIA A10, 8.6\r\n580.65.06, GPU-bb, Tesla V100\n",
        );
        machine.apply_visibility(false);
        machine
    }

    #[test]
    fn the_table_gives_the_driver_and_each_gpu() {
        let machine = machine("0");
        let capabilities: Vec<_> = machine.gpus.iter().map(|gpu| gpu.capability).collect();
        assert_eq!(capabilities, [86, 70].map(Capability::from_sm).map(Some));
        assert_eq!(machine.driver.unwrap().as_str(), "580.65.06");
    }

    #[test]
    fn the_list_of_visible_gpus_ends_at_its_first_bad_entry() {
        for (list, expected) in [
            ("1, 0", [true, true]),
            ("GPU-b", [false, true]),
            ("0,7,1", [true, false]),
            ("", [false, false]),
            ("0,1,0", [false, false]),
            ("1gpu2,0ampere", [true, true]),
            ("+1,-1,0", [false, true]),
            ("0,GPU-bb", [true, false]),
            ("GPU-aa,1", [true, false]),
            ("GPU-", [false, false]),
            ("\"0\"", [false, false]),
            ("MIG-cc", [true, true]),
        ] {
            let visible: Vec<bool> = machine(list)
                .gpus
                .iter()
                .map(|gpu| gpu.is_visible)
                .collect();
            assert_eq!(visible, expected, "{list}");
        }
    }
}
