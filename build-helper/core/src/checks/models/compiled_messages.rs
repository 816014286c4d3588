//! Messages for compiled models (AOTInductor packages) that will not load or run.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::rejection::{RejectReason, Rejection};
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::checks::extensions::messages::libtorch;
use crate::checks::libraries::rejection_messages::reason;
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::evidence::{few, few_symbols, name};
use crate::report::problem::{Advice, Impact, Problem};

const COMPILE_ON_TARGET: &str = "compile it again on the system that will run it";
/// The fix for a model that asks for an executable stack, because the assembly file with its weights has no stack note.
/// The weights can be compiled as C++ instead, but that is slow unless they are memory-mapped.
const WITHOUT_EXECUTABLE_STACK: &str = "compile it again with inductor_configs={'aot_inductor.use_consts_asm_build': False, 'aot_inductor.force_mmap_weights': True}";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CompiledModelFault {
    NotRead,
    Damaged(String),
    Foreign {
        own: Platform,
        target: Platform,
    },
    /// The backend for `device` is not loaded. `is_installed` says whether this libtorch has that backend.
    NoBackend {
        device: String,
        is_installed: bool,
    },
    OnlyCpu {
        used: &'static str,
    },
    LibraryMissing {
        name: String,
        belongs_to_libtorch: bool,
    },
    Rejected(Rejection),
    OtherLibtorch {
        actual: Option<Version>,
        lacking: Vec<String>,
    },
    SymbolsMissing(Vec<String>),
    VersionsMissing {
        library: PathBuf,
        names: Vec<String>,
    },
    NoKernels {
        gpu: Capability,
        kernels: String,
        is_certain: bool,
    },
    Instructions(Vec<String>),
}

#[derive(Debug, Error)]
#[error("{} {}", path.display(), describe(fault))]
pub(crate) struct CompiledModelProblem {
    pub path: PathBuf,
    pub fault: CompiledModelFault,
}

fn describe(fault: &CompiledModelFault) -> String {
    use CompiledModelFault::*;
    match fault {
        NotRead => "was only partly checked: its shared library is compressed or not compiled yet, or libtorch is not a shared one".to_owned(),
        Damaged(how) => format!("has a shared library that cannot be loaded: {how}"),
        Foreign { own, target } => format!("is compiled for {own}, and the program is for {target}"),
        NoBackend { device, is_installed: true } => format!("is compiled for {device}, and the program does not load that backend"),
        NoBackend { device, .. } => format!("is compiled for {device}, and this libtorch has no such backend"),
        OnlyCpu { used } => format!("is compiled for cpu, and the program uses {used}"),
        LibraryMissing { name, .. } => format!("needs {name}, which the program will not find"),
        Rejected(rejection) => format!("has a shared library that the loader refuses: {}", reason(&rejection.reject_reason)),
        OtherLibtorch { actual, .. } => format!("is compiled for a libtorch other than {}", libtorch(actual)),
        SymbolsMissing(names) => format!("needs {}, which no library defines", few_symbols(names)),
        VersionsMissing { library, names } => format!("needs version {} of {}, but the loaded copy is too old", few(names), name(library)),
        NoKernels { gpu, .. } => format!("has no kernels for {gpu}"),
        Instructions(names) => format!("is compiled for a CPU with {}, which this one lacks", few(names)),
    }
}

impl Problem for CompiledModelProblem {
    fn advice(&self) -> Advice {
        use CompiledModelFault::*;
        let for_device = |device: &str| {
            format!("export it with the model and its inputs on {device}, and compile it again")
        };
        match &self.fault {
            NotRead => Advice::risk(Code::FileUnverified, "load it once, or use the file as aoti_compile_and_package wrote it"),
            Damaged(_) => Advice::fault(Code::ModelCorrupt, "download, copy or compile it again"),
            Foreign { .. } => Advice::fault(Code::WrongPlatform, COMPILE_ON_TARGET),
            NoBackend { is_installed: true, .. } => Advice::fault(
                Code::BackendNotLinked,
                Fix::from("call the guard in build.rs, with a backend other than cpu").or(for_device("cpu")),
            ),
            NoBackend { device, .. } => Advice::fault(
                Code::LibtorchCpuOnly,
                Fix::from(format!("use a libtorch for {device}")).or(for_device("cpu")),
            ),
            OnlyCpu { used } => Advice::risk(
                Code::ModelDeviceBaked,
                Fix::from(for_device(used)).or("run it on the CPU, and set the backend to cpu"),
            ),
            LibraryMissing { name, belongs_to_libtorch: true } => Advice::fault(
                Code::LibraryNotFound,
                Fix::from(format!("link the program with {name} under --no-as-needed"))
                    .or("put that file's folder into its rpath, with -Wl,--disable-new-dtags: a RUNPATH does not apply to plug-ins"),
            ),
            LibraryMissing { name, .. } => Advice::fault(Code::LibraryNotFound, Fix::from(format!("install {name}, or pass its path to Guard::keep")).or(COMPILE_ON_TARGET)),
            Rejected(rejection) => {
                let is_stack = matches!(rejection.reject_reason, RejectReason::ExecutableStack(_));
                Advice::fault(Code::LibraryUnloadable, if is_stack { WITHOUT_EXECUTABLE_STACK } else { COMPILE_ON_TARGET }).lowered_if(!rejection.is_certain, Impact::Risk)
            }
            OtherLibtorch { actual, lacking } => {
                let release = actual.as_ref().map_or("this version of PyTorch".to_owned(), |version| format!("PyTorch {version}"));
                let fix = Fix::from(format!("compile it again with {release}")).or("use the libtorch that it was compiled with");
                Advice::fault(Code::VersionMismatch, fix).with("lacking", few_symbols(lacking))
            }
            SymbolsMissing(_) => Advice::fault(Code::SymbolMissing, COMPILE_ON_TARGET),
            VersionsMissing { library, .. } => Advice::fault(Code::SymbolVersionMissing, COMPILE_ON_TARGET).with("loaded", library.display()),
            NoKernels { gpu, kernels, is_certain } => Advice::fault(Code::GpuArchUnsupported, format!("compile it again on an {gpu} GPU"))
                .lowered_if(!is_certain, Impact::Risk)
                .with("kernels", kernels),
            // The program may be meant for another machine.
            Instructions(_) => Advice::risk(Code::LibraryUnloadable, "compile it again on a CPU like the one that will run it"),
        }
    }
}
