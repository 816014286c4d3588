//! Messages for model files that will not load, or will compute different results.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_model::{ModelError, NamedDevice, OtherFormat, Training};

use crate::checks::libraries::messages::fetch_from_lfs;
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::evidence::few;
use crate::report::problem::{Advice, Impact, Problem};

#[derive(Debug, Error)]
#[error("{} is {format}", path.display())]
pub(crate) struct NotTorchScript {
    pub path: PathBuf,
    pub format: OtherFormat,
}

impl Problem for NotTorchScript {
    fn advice(&self) -> Advice {
        let fix = match self.format {
            OtherFormat::LfsPointer => {
                return Advice::fault(Code::ModelNotTorchscript, fetch_from_lfs(&self.path));
            }
            OtherFormat::Safetensors => "load it with tch's VarStore::load",
            OtherFormat::WebPage => "download the file itself, not the page about it",
            OtherFormat::Export => {
                "compile it: torch._inductor.aoti_compile_and_package(torch.export.load(path), package_path=\"compiled.pt2\")"
            }
            OtherFormat::Legacy => {
                "export it again with a current PyTorch; without its source, convert it with PyTorch 1.9, which still reads it: torch.jit.load(path).save(new_path)"
            }
            OtherFormat::Zip => "unpack it, if the model is inside",
            // PyTorch 2.16 has dropped `torch.jit.script`, and every release has `torch.jit._script.script`.
            _ => {
                "save it with torch.jit._script.script(model.eval()).save(path);\nbefore PyTorch 2.16, torch.jit.script and torch.jit.trace work too"
            }
        };
        Advice::fault(Code::ModelNotTorchscript, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} {}", path.display(), match flaw {
    ModelError::Damaged(how) => format!("is damaged: {how}"),
    ModelError::PastLimit(limit) => format!("has more than {limit}, which is the most that the guard reads"),
})]
pub(crate) struct ModelUnreadable {
    pub path: PathBuf,
    pub flaw: ModelError,
}

impl Problem for ModelUnreadable {
    fn advice(&self) -> Advice {
        let fix = match self.flaw {
            ModelError::Damaged(_) => "download, copy or export it again",
            ModelError::PastLimit(_) => {
                "if the model is valid, leave it out of the guard's models; or script it, because a trace repeats the body of each loop and a scripted model does not"
            }
        };
        Advice::fault(Code::ModelCorrupt, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} has format {format}, and this libtorch reads up to {newest}", path.display())]
pub(crate) struct ModelTooNew {
    pub path: PathBuf,
    pub format: u64,
    pub newest: u64,
}

impl Problem for ModelTooNew {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::ModelTooNew,
            "use a newer libtorch, or export the model with this version of PyTorch",
        )
    }
}

#[derive(Debug, Error)]
#[error("{} {}", path.display(), match training {
    Training::Flag(class) => format!("was saved in training mode, which changes the results of its {class}"),
    Training::Traced(name, _) => format!("has training mode written into its call of {name}, and eval() will not undo that"),
})]
pub(crate) struct InTrainingMode {
    pub path: PathBuf,
    pub training: Training,
}

impl Problem for InTrainingMode {
    fn advice(&self) -> Advice {
        let (fix, place) = match &self.training {
            Training::Flag(_) => (
                "call model.eval() before exporting it, or set_eval() after loading it",
                None,
            ),
            Training::Traced(_, place) => (
                "call model.eval() before tracing it, and export it again; a direct call of F.dropout also needs training=self.training",
                place.as_ref(),
            ),
        };
        Advice::risk(Code::ModelInTrainingMode, fix)
            .with_any("called at", place)
            .following(Code::ModelTooNew)
    }
}

#[derive(Debug, Error)]
#[error("{} puts a tensor on {}, and the program uses {used}", path.display(), device.name)]
pub(crate) struct DeviceBaked {
    pub path: PathBuf,
    pub device: NamedDevice,
    pub used: &'static str,
}

impl Problem for DeviceBaked {
    fn advice(&self) -> Advice {
        let used = self.used;
        let fix = Fix::from(format!(
            "if the model was traced, trace it again on {used}, since a trace records the device that it ran on"
        ))
        .or("take the device from an input (device=x.device), and script the model instead of tracing it")
        .or_any((self.device.name == "cpu").then_some(
            "for a Hugging Face model, trace it with a 4-D attention mask: see \"Exporting a Hugging Face model\" in docs/guide/models.md",
        ))
        .or_any(
            (self.device.name == "cpu").then_some("run it on the CPU, and set the backend to cpu"),
        );
        Advice::risk(Code::ModelDeviceBaked, fix)
            .with_any("written at", self.device.place.as_ref())
            .following(Code::ModelTooNew)
    }
}

#[derive(Debug, Error)]
#[error("{} has weights that were saved on {device}, and the program uses the CPU", path.display())]
pub(crate) struct WeightsOnGpu {
    pub path: PathBuf,
    pub device: String,
}

impl Problem for WeightsOnGpu {
    fn advice(&self) -> Advice {
        let fix = Fix::from("load it with CModule::load_on_device(path, Device::Cpu), since CModule::load fails on it")
            .or("call model.cpu() before exporting it");
        Advice::risk(Code::ModelDeviceBaked, fix).following(Code::ModelTooNew)
    }
}

#[derive(Debug, Error)]
#[error("{} has no `forward` method", path.display())]
pub(crate) struct NoForward {
    pub path: PathBuf,
    pub methods: Vec<String>,
}

impl Problem for NoForward {
    fn advice(&self) -> Advice {
        let fix = format!(
            "wrap it in a module with a `forward`, or call a method by name with tch's method_ts: {}",
            few(&self.methods)
        );
        Advice::fault(Code::ModelWithoutForward, fix).lowered_if(true, Impact::Remark)
    }
}
