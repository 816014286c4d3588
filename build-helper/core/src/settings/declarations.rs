//! Every setting, with its type, its variable and its flag.

use std::collections::BTreeMap;
use std::path::PathBuf;

use torch_link_guard_loader::stored;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use super::choices::{BackendChoice, Load, Rpath, Trial, Verify};
use super::named_torch::NamedTorch;
use super::origin::Origin;
use super::setting::Command::{Bundle, Check, Doctor, Setup};
use super::setting::{Flag, Setting};
use crate::report::code::Code;

/// Declares the `Settings` struct, one constant for each setting, and the list `ALL`.
///
/// Each entry is `NAME field: Type = flag;`. `NAME` names the constant and the variable `TORCH_LINK_GUARD_NAME`.
macro_rules! settings {
    ($($name:ident $field:ident: $type:ty = $flag:expr;)*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Settings {
            $(pub $field: $type,)*
            /// The origin of each setting that has been given a value, keyed by the name of its variable.
            /// The origin of `recorded_libtorch` is under the key `libtorch`.
            pub origins: BTreeMap<String, Origin>,
            /// The build that `setup` chose, as the manifest records it.
            pub recorded_libtorch: Option<NamedTorch>,
            /// The setting that kept the GPU backend out of a linked program, if that is known.
            pub backend_left_out_by: Option<Origin>,
        }

        stored! { struct Settings { $($field,)* origins, recorded_libtorch, backend_left_out_by } }

        $(pub const $name: Setting = Setting {
            variable: concat!("TORCH_LINK_GUARD_", stringify!($name)),
            flag: $flag,
            field: |settings| &mut settings.$field,
            copy: |from, to| to.$field = from.$field.clone(),
        };)*

        pub const ALL: &[Setting] = &[$($name,)*];
    };
}

settings! {
    BACKEND backend: BackendChoice = Some(Flag {
        long: "backend",
        value_name: "B",
        help: "The backend to require: gpu (the default), cuda, rocm, xpu, auto or cpu",
        commands: &[Check, Doctor, Bundle, Setup],
        adds_to_variable: false,
    });
    LOAD load: Load = Some(Flag {
        long: "load",
        value_name: "WHEN",
        help: "When the build's program loads the backend: always (the default), or if-gpu",
        commands: &[Doctor],
        adds_to_variable: false,
    });
    KEEP keep: Vec<PathBuf> = Some(Flag {
        long: "keep",
        value_name: "FILE",
        help: "A further shared library, or a package such as torchvision, that must be loaded at start; may be repeated",
        commands: &[Check, Doctor, Bundle],
        adds_to_variable: false,
    });
    MODEL models: Vec<PathBuf> = Some(Flag {
        long: "model",
        value_name: "FILE",
        help: "A TorchScript file or AOTInductor package that the program must load; may be repeated",
        commands: &[Check, Doctor, Bundle],
        adds_to_variable: false,
    });
    SEARCH search: Vec<PathBuf> = Some(Flag {
        long: "search",
        value_name: "DIR",
        help: "A folder or prefix to try first for libraries that libtorch cannot find; may be repeated",
        commands: &[Doctor],
        adds_to_variable: false,
    });
    RPATH rpath: Rpath = Some(Flag {
        long: "rpath",
        value_name: "KIND",
        help: "The build's rpath: absolute (the default), origin:RELATIVE_DIR or none",
        commands: &[Doctor],
        adds_to_variable: false,
    });
    VERIFY verify: Verify = None;
    TRIAL trial: Trial = Some(Flag {
        long: "trial",
        value_name: "LEVEL",
        help: "What really runs in a child process: off (the default of check), libraries (that of the others) or program",
        commands: &[Check, Doctor, Bundle, Setup],
        adds_to_variable: false,
    });
    ALLOW allow: Vec<Code> = Some(Flag {
        long: "allow",
        value_name: "CODE",
        help: "Report this code as a note",
        commands: &[Check, Doctor, Bundle],
        adds_to_variable: true,
    });
    GPU gpus: Vec<Capability> = Some(Flag {
        long: "gpu",
        value_name: "GPU",
        help: "A GPU of the machine that will run the program, by name or as sm_86 or 8.6; may be repeated",
        commands: &[Check, Doctor, Bundle, Setup],
        adds_to_variable: false,
    });
    DRIVER driver: Option<Version> = Some(Flag {
        long: "driver",
        value_name: "VERSION",
        help: "That machine's NVIDIA driver, such as 535.104",
        commands: &[Check, Doctor, Bundle, Setup],
        adds_to_variable: false,
    });
    SYSROOT sysroot: Option<PathBuf> = Some(Flag {
        long: "sysroot",
        value_name: "DIR",
        help: "The root folder of the target system, such as an unpacked container image",
        commands: &[Check, Doctor, Bundle],
        adds_to_variable: false,
    });
    MSVC_HOOK msvc_hook: bool = None;
}

impl Settings {
    pub fn origin(&self, setting: &Setting) -> Origin {
        self.origins
            .get(setting.variable)
            .cloned()
            .unwrap_or_default()
    }

    pub fn set_origin(&mut self, setting: &Setting, origin: Origin) {
        self.origins.insert(setting.variable.to_owned(), origin);
    }

    /// Copies every setting that was given a value in `other`. A list is replaced as a whole.
    pub fn overlay(&mut self, other: &Self) {
        for setting in ALL
            .iter()
            .filter(|setting| other.origins.contains_key(setting.variable))
        {
            (setting.copy)(other, self);
            self.set_origin(setting, other.origin(setting));
        }
    }

    /// Whether the user has described the machine that will run the program, by its GPUs or its driver.
    pub fn names_a_machine(&self) -> bool {
        self.driver.is_some() || !self.gpus.is_empty()
    }
}
