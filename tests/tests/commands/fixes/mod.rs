//! For every code: break something, see the real run fail, carry out the fix, and see both the
//! run and the verdict pass.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod building;
mod bundling;
mod loading;
mod locating;
mod models;
mod wheels;

use torch_link_guard_core::report::code::Code;

const NEEDS_GPU: &str = "only a run on a GPU fails";
const ONLY_UNCHECKED: &str = "it says that something was not checked, so no run fails";

const EXCEPTIONS: &[(Code, &str)] = &[
    (Code::DriverMissing, NEEDS_GPU),
    (Code::DriverTooOld, NEEDS_GPU),
    (Code::DriverRestartNeeded, NEEDS_GPU),
    (Code::GpuHidden, NEEDS_GPU),
    (Code::GpuArchUnsupported, NEEDS_GPU),
    (
        Code::LibtorchNotLinked,
        "the wrong file was checked, and it runs",
    ),
    (
        Code::VerificationUnavailable,
        "it names a group, and has no message",
    ),
    (
        Code::ModelWithoutForward,
        "it is a note, and the model loads",
    ),
    (
        Code::ManualEditNeeded,
        "it names an edit that setup left to the user, and no run need fail without it",
    ),
    (Code::HookUnavailable, ONLY_UNCHECKED),
    (Code::LoaderUnknown, ONLY_UNCHECKED),
    (Code::SysrootMissing, ONLY_UNCHECKED),
    (Code::FileUnverified, ONLY_UNCHECKED),
    (Code::StaticBackendUnverified, ONLY_UNCHECKED),
    (Code::MachineUnverified, ONLY_UNCHECKED),
    (Code::TrialUnverified, ONLY_UNCHECKED),
    (Code::VersionUnverified, ONLY_UNCHECKED),
];

/// Makes a test of each function, which is named after its code and is given it.
macro_rules! cases {
    ($($module:ident::{$($name:ident),*};)*) => {
        const CASES: &[&str] = &[$($(stringify!($name)),*),*];
        $($(
            mod $name {
                #[test]
                #[ignore = "tier installs"]
                fn tier_installs_fix_works() {
                    super::$module::$name(&stringify!($name).replace('_', "-"));
                }
            }
        )*)*
    };
}

cases! {
    locating::{libtorch_not_found, libtorch_conflict, wrong_platform, version_mismatch, abi_mismatch, compiler_unsuitable};
    wheels::{libtorch_cpu_only, library_invalid, symbol_missing, cuda_version_mismatch};
    loading::{backend_not_linked, library_not_found, library_unloadable, library_shadowed, symbol_clash};
    loading::{symbol_version_missing, companion_missing, cudnn_version_mismatch, driver_stub};
    building::{invalid_setting, invalid_manifest, guard_not_called, not_relocatable, package_is_library};
    building::{anchor_unavailable, rpath_weak, cannot_write, library_in_target_folder, setup_undone};
    bundling::{backend_always_loaded, bundle_file_missing, bundle_file_changed, bundle_unfinished, backend_still_linked};
    models::{model_not_torchscript, model_corrupt, model_too_new, model_in_training_mode};
    models::{model_device_baked, model_operator_missing, trial_failed};
}

#[test]
fn every_code_has_a_case_or_a_reason() {
    for code in Code::ALL {
        let has_case = CASES.contains(&code.as_str().replace('-', "_").as_str());
        let is_excepted = EXCEPTIONS.iter().any(|(other, _)| other == code);
        assert_ne!(has_case, is_excepted, "{code}");
    }
}
