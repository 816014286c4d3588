//! This machine's NVIDIA driver and GPUs.

use std::path::Path;

use crate::environment::Environment;
use crate::version::{Capability, Version};
use crate::{catalog, files};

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
    /// Why `nvidia-smi` gave no answer, where it is installed.
    pub complaint: Option<String>,
    pub in_container: bool,
    pub visible_devices: Option<String>,
}

impl Machine {
    pub fn probe(environment: &Environment) -> Self {
        let in_container = ["/.dockerenv", "/run/.containerenv"]
            .iter()
            .any(|path| Path::new(path).exists())
            || ["container", "KUBERNETES_SERVICE_HOST"]
                .iter()
                .any(|name| environment.peek(name).is_some());
        let visible_devices = environment
            .peek("CUDA_VISIBLE_DEVICES")
            .map(|value| value.to_string_lossy().into_owned());
        let mut machine = Self {
            in_container,
            visible_devices,
            ..Self::default()
        };
        let in_wsl =
            || environment.program(Path::new(catalog::WSL_DRIVER_FOLDER).join("nvidia-smi"));
        match environment.program("nvidia-smi").or_else(in_wsl) {
            Some(tool) => machine.ask(environment, &tool),
            // A container sees its host's kernel module even when it was given no GPU.
            None if Path::new("/dev/nvidiactl").exists() => {
                let text =
                    files::read_text(Path::new("/proc/driver/nvidia/version")).unwrap_or_default();
                machine.driver = text
                    .split_whitespace()
                    .find_map(|word| Version::of_driver(word).ok());
            }
            None => {}
        }
        machine.apply_visibility();
        machine
    }

    fn ask(&mut self, environment: &Environment, tool: &Path) {
        let query = |fields: &str| {
            environment.ask(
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
            Err(complaint) => self.complaint = Some(complaint),
            Ok(table) => self.read_table(&table),
        }
    }

    fn read_table(&mut self, table: &str) {
        for line in table.lines() {
            let fields: Vec<&str> = line.split(',').map(str::trim).collect();
            let [driver, uuid, name, rest @ ..] = fields.as_slice() else {
                continue;
            };
            let Ok(driver) = driver.parse() else { continue };
            self.driver = Some(driver);
            self.gpus.push(Gpu {
                name: (*name).to_owned(),
                uuid: (*uuid).to_owned(),
                capability: rest.last().and_then(|text| text.parse().ok()),
                is_visible: true,
            });
        }
    }

    /// CUDA reads the list up to the first entry that names no GPU.
    fn apply_visibility(&mut self) {
        let Some(list) = self
            .visible_devices
            .as_ref()
            .filter(|list| !list.contains("MIG-"))
        else {
            return;
        };
        let position = |entry: &str| match entry.trim().parse::<usize>() {
            Ok(index) => Some(index).filter(|&index| index < self.gpus.len()),
            Err(_) => self.gpus.iter().position(|gpu| {
                entry.trim().starts_with("GPU-") && gpu.uuid.starts_with(entry.trim())
            }),
        };
        let visible: Vec<usize> = list.split(',').map_while(position).collect();
        for (index, gpu) in self.gpus.iter_mut().enumerate() {
            gpu.is_visible = visible.contains(&index);
        }
    }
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
        machine.apply_visibility();
        machine
    }

    #[test]
    fn the_table_gives_the_driver_and_each_gpu() {
        let machine = machine("0");
        let capabilities: Vec<_> = machine.gpus.iter().map(|gpu| gpu.capability).collect();
        assert_eq!(capabilities, [Some(Capability::from_sm(86)), None]);
        assert_eq!(machine.driver.unwrap().as_str(), "580.65.06");
    }

    #[test]
    fn the_list_of_visible_gpus_ends_at_its_first_bad_entry() {
        for (list, expected) in [
            ("1, 0", [true, true]),
            ("GPU-b", [false, true]),
            ("0,7,1", [true, false]),
            ("", [false, false]),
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
