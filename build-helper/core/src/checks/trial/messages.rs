//! Messages for trials that failed, did not finish or were skipped.

use thiserror::Error;

use super::{End, Step, Stop, StopKind};
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::problem::{Advice, Impact, Problem};

const EXPORT_WITH_THIS_RELEASE: &str = "export the model with the release of PyTorch that this libtorch belongs to, or use the libtorch of the release that exported it";

/// Pairs of phrases and the fix that they call for. The phrases are sought in the child's message and exit status, and
/// the first match is taken.
const KNOWN_FAILURES: &[(&[&str], &str)] = &[
    (
        &[
            "was defined more than once",
            "linked both statically and dynamically",
        ],
        "glog or gflags is in the process twice: link your own code with the shared library that libtorch loads, and not with a static copy",
    ),
    (
        &[
            "Key already registered",
            "Duplicate DeviceGuardImpl",
            "Tried to register multiple backend fallbacks",
        ],
        "a part of libtorch is in the process twice: link everything with one shared libtorch",
    ),
    (
        &[
            "Only a single TORCH_LIBRARY",
            "Tried to register an operator",
            "is already registered",
        ],
        "two files register the same operators: keep only one of them; if their operators differ, give each its own namespace, or use TORCH_LIBRARY_FRAGMENT",
    ),
    (
        &["File already exists in database"],
        "two files contain the code generated from one .proto file: keep it in only one of them, or rename yours",
    ),
    (
        &["could not be converted to any of the known types"],
        "register the torch::class_ before the operators that use it, in the same source file",
    ),
    (
        &["undefined symbol", "Symbol not found"],
        "build that file against the libtorch that is loaded first; all the plug-ins of one process share it",
    ),
    (
        &[
            "bad_alloc",
            "invalid pointer",
            "double free",
            "length_error",
        ],
        "a library in the process may have another C++ ABI than libtorch: compile it with the same _GLIBCXX_USE_CXX11_ABI, which `torch-link-guard doctor` shows",
    ),
    (
        &["OMP: Error #15"],
        "two OpenMP runtimes are loaded: link every library with the one that libtorch uses",
    ),
    (
        &["static TLS block"],
        "link the library that the message names into the program, so that it loads at start",
    ),
    (
        &["did not register itself"],
        "install libtorch again, so that the backend and libtorch_cpu come from one build",
    ),
    (
        &["no kernel image is available", "invalid device function"],
        "this build of libtorch has no code for the GPU: run `torch-link-guard setup` on this machine to choose one that has",
    ),
    (
        &[
            "cuInit failed",
            "driver on your system is too old",
            "driver version is insufficient",
        ],
        "make `nvidia-smi` work, and compare its driver with the one that `torch-link-guard doctor` asks for; after a driver update, reboot",
    ),
    (
        &["the result is wrong"],
        "find the library that replaces one of libtorch's own, such as another BLAS, with `torch-link-guard check --tree`, or else install libtorch again",
    ),
    (
        &["SIGILL", "0xc000001d"],
        "that file was compiled for instructions which this CPU lacks, or it is damaged: use a build for this CPU",
    ),
];

/// The failure that only a program with a late loader can have, in the words of the trial and of that loader.
const ASKED_TOO_EARLY: (&[&str], &str) = (
    &["did not register itself", "before the backend was loaded"],
    "set TORCH_LINK_GUARD_LOAD=always\nor, if one of your libraries asks libtorch about the GPU as it starts, have it ask later",
);

/// Further pairs of phrases and fixes, which apply only to the loading of a model.
const KNOWN_MODEL_FAILURES: &[(&[&str], &str)] = &[
    (
        &["required keyword attribute 'value'", "ConstantMKLDNNTensor"],
        "the model was saved after optimize_for_inference: save torch.jit._freeze.freeze(model) in its place, and optimize only after loading",
    ),
    (
        &[
            "Unknown builtin op",
            "Unknown type name",
            "Arguments for call are not valid",
            "Unknown qengine",
            "unknown opcode",
            "Expected at most",
            "Unknown global",
            "Expected a value of type",
        ],
        EXPORT_WITH_THIS_RELEASE,
    ),
    (
        &["but found", "expected a valid token", "ill formed octal"],
        "PyTorch wrote code that it cannot read back: give each module and attribute an ASCII name that is not a keyword, and export again with LC_ALL=C",
    ),
    (
        &["Didn't find engine for operation", "NoQEngine"],
        "this libtorch lacks the engine that the model was quantized for: quantize it for this kind of CPU, or use an official build",
    ),
];

#[derive(Debug, Error)]
#[error("{}", match &stop.step {
    Step::Start => "the process dies as it starts, before any `main` could run".to_owned(),
    Step::Backend => "the GPU backend was loaded in the trial, but libtorch does not use it".to_owned(),
    Step::OnCpu(computation) => format!("libtorch cannot compute a {} on the CPU", computation.title()),
    Step::Gpu => "NVIDIA's driver cannot be started".to_owned(),
    Step::OnGpu(computation) => format!("libtorch cannot compute a {} on the GPU, through {}", computation.title(), computation.cuda_library()),
    Step::Model(path) | Step::ModelOnGpu(path) => format!("libtorch cannot load {}", path.display()),
})]
pub struct TrialFailed {
    pub stop: Stop,
    /// Whether the failure is expected or not final, and so is only a remark.
    pub is_excused: bool,
    /// Whether the libraries were started without the program that loads them.
    pub lacks_program: bool,
    /// Whether the program opens its backend late.
    pub loads_late: bool,
}

impl Problem for TrialFailed {
    fn advice(&self) -> Advice {
        let stop = &self.stop;
        let text = format!("{} {}", stop.message, describe_end(stop));
        let model_failures = KNOWN_MODEL_FAILURES
            .iter()
            .filter(|_| stop.step.model().is_some());
        let late_failures = self.loads_late.then_some(&ASKED_TOO_EARLY);
        let mut known = model_failures.chain(late_failures).chain(KNOWN_FAILURES);
        let known = known.find(|(phrases, _)| phrases.iter().any(|phrase| text.contains(phrase)));
        let fix = known.map_or_else(
            || match stop.step {
                Step::Start => "repair or replace the file in which the process ended; if it is a part of libtorch, install libtorch again",
                Step::Model(_) | Step::ModelOnGpu(_) => EXPORT_WITH_THIS_RELEASE,
                _ => "install libtorch again, with the libraries that come with it",
            },
            |(_, fix)| *fix,
        );
        let needs_program = "if that library can start only inside your own program, set the trial to `program` or `off`";
        let fix =
            Fix::from(fix).or_any((self.lacks_program && known.is_none()).then_some(needs_program));
        with_evidence(Advice::fault(Code::TrialFailed, fix), stop)
            .lowered_if(self.is_excused, Impact::Remark)
    }
}

#[derive(Debug, Error)]
#[error("the trial did not get past its step `{}`, so that step and the later ones are unverified", .0.step)]
pub(crate) struct TrialUnfinished(pub Stop);

impl Problem for TrialUnfinished {
    fn advice(&self) -> Advice {
        let fix = match (self.0.kind, self.0.end) {
            (StopKind::NeedsGpu, _) => {
                "that step needs a GPU: run `torch-link-guard doctor` on a machine that has one"
            }
            (_, End::OutOfTime(_)) => {
                "try again when the machine is less busy (to repeat it in a build, touch build.rs);\nif it stops at the same place, your program will hang there too"
            }
            _ => {
                "try again when the machine has more free resources (to repeat it in a build, touch build.rs)"
            }
        };
        with_evidence(Advice::risk(Code::TrialUnverified, fix), &self.0)
    }
}

#[derive(Debug, Error)]
#[error("the trial was skipped in whole or in part, because {0}")]
pub struct TrialSkipped(pub String);

impl Problem for TrialSkipped {
    fn advice(&self) -> Advice {
        let fix = "run the program itself on the machine that it is for; to do without the trial here, set TORCH_LINK_GUARD_TRIAL=off";
        Advice::risk(Code::TrialUnverified, fix)
    }
}

fn with_evidence(advice: Advice, stop: &Stop) -> Advice {
    advice
        .with("step", &stop.step)
        .with_any(
            "message",
            Some(&stop.message).filter(|text| !text.is_empty()),
        )
        .with("ended", describe_end(stop))
        .with_any("in", stop.file.as_ref().map(|file| file.display()))
}

fn describe_end(stop: &Stop) -> String {
    match stop.end {
        End::Exited(status) => format!("with {status}"),
        End::Killed => "when it was killed from outside, as when memory runs out".to_owned(),
        End::OutOfTime(limit) => format!("at the limit of {} seconds", limit.as_secs()),
        End::OutOfMemory(limit) => format!("at the limit of {} MiB of memory", limit >> 20),
    }
}
