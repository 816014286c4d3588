//! Rules that a model file can be read, and computes what it was trained to on the program's device.

use torch_link_guard_model::{Content, Script};

use super::messages::{
    DeviceBaked, InTrainingMode, ModelTooNew, ModelUnreadable, NoForward, NotTorchScript,
    WeightsOnGpu,
};
use crate::facts::Facts;
use crate::facts::models::ModelFacts;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    for examined in &facts.models {
        let path = examined.model.path.clone();
        match examined.model.content.clone() {
            Content::Other(format) => problems.add(Scope::Model, [NotTorchScript { path, format }]),
            Content::Unreadable(flaw) => {
                problems.add(Scope::Model, [ModelUnreadable { path, flaw }])
            }
            Content::Compiled(_) => {}
            Content::TorchScript(script) => {
                problems.add(Scope::Model, format_is_readable(examined));
                problems.add(Scope::Model, devices_are_used(facts, examined, &script));
                let gpu = script
                    .weights_device
                    .filter(|_| facts.device() == Some("cpu"));
                problems.add(
                    Scope::Model,
                    gpu.map(|device| WeightsOnGpu {
                        path: path.clone(),
                        device,
                    }),
                );
                problems.add(
                    Scope::Model,
                    script.training.map(|training| InTrainingMode {
                        path: path.clone(),
                        training,
                    }),
                );
                problems.add(
                    Scope::Model,
                    script
                        .instead_of_forward
                        // A file without any method holds weights, as a VarStore saves them.
                        .filter(|methods| !methods.is_empty())
                        .map(|methods| NoForward { path, methods }),
                );
            }
        }
    }
}

fn format_is_readable(examined: &ModelFacts) -> Option<ModelTooNew> {
    let (format, newest) = (examined.model.script()?.format?, examined.newest_format?);
    (format > newest).then(|| ModelTooNew {
        path: examined.model.path.clone(),
        format,
        newest,
    })
}

fn devices_are_used(facts: &Facts, examined: &ModelFacts, script: &Script) -> Vec<DeviceBaked> {
    let Some(used) = facts.device() else {
        return Vec::new();
    };
    let others = script.devices.iter().filter(|device| {
        let name = device.name.strip_suffix(":0").unwrap_or(&device.name);
        name != used && name != "meta"
    });
    let baked = others.map(|device| DeviceBaked {
        path: examined.model.path.clone(),
        device: device.clone(),
        used,
    });
    baked.collect()
}

#[cfg(test)]
mod tests {
    use torch_link_guard_model::NamedDevice;

    use super::*;
    use crate::checks::fixture::*;
    use crate::settings::choices::BackendChoice;

    #[test]
    fn a_format_is_readable_up_to_the_newest_that_libtorch_knows() {
        for (format, is_too_new) in [(None, false), (Some(10), false), (Some(11), true)] {
            let examined = model(Content::TorchScript(Script {
                format,
                ..Script::default()
            }));
            assert_eq!(format_is_readable(&examined).is_some(), is_too_new);
        }
    }

    #[test]
    fn only_a_device_that_the_program_does_not_use_is_reported() {
        let devices = ["cpu", "cuda", "cuda:0", "cuda:1"].map(|name| NamedDevice {
            name: name.into(),
            place: None,
        });
        let script = Script {
            devices: devices.into(),
            ..Script::default()
        };
        let named = |facts: &Facts| {
            let baked =
                devices_are_used(facts, &model(Content::TorchScript(script.clone())), &script);
            Vec::from_iter(baked.into_iter().map(|problem| problem.device.name)).join(" ")
        };
        let mut facts = cuda_program();
        assert_eq!(named(&facts), "cpu cuda:1");
        facts.settings.backend = BackendChoice::Cpu;
        assert_eq!(named(&facts), "cuda cuda:0 cuda:1");
    }
}
