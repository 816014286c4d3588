//! Calls libtorch, to confirm a backend and to load the two kinds of model. The functions are looked up
//! by their mangled names, which encode the parameters. A release with other parameters is therefore
//! skipped, and never called wrongly.

use std::ffi::c_void;
use std::mem::transmute;
use std::path::Path;

use super::string::{self, StandardLibrary};
use crate::job::Event;
use crate::system::{self, Library};

type Pointer = *const c_void;

/// The mangled names of one C++ ABI.
struct Abi {
    library: StandardLibrary,
    /// The start of the name of `torch::jit::load(const std::string &, optional<c10::Device>, bool)`.
    load: &'static str,
    /// The end of `load`'s name with `std::optional`, which came in libtorch 2.2.
    std_optional: &'static str,
    /// The possible ends of `load`'s name with `c10::optional`. libtorch 1.13 has no `bool` parameter.
    c10_optional: [&'static str; 2],
    /// The start of the name of `AOTIModelPackageLoader(const std::string &, const std::string &, …)`.
    package_loader: &'static str,
    /// The possible ends of `package_loader`'s name. Releases have added `bool`, `size_t`, `int8_t` and
    /// `bool`, in this order.
    package_options: &'static [&'static str],
    package_destructor: &'static str,
}

const GNU: Abi = Abi {
    library: StandardLibrary::Gnu,
    load: "_ZN5torch3jit4loadERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    std_optional: "St8optionalIN3c106DeviceEEb",
    c10_optional: [
        "N3c108optionalINS9_6DeviceEEEb",
        "N3c108optionalINS9_6DeviceEEE",
    ],
    package_loader: "_ZN5torch8inductor22AOTIModelPackageLoaderC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES9_",
    package_options: &["bmab", "bma", "bm", "b", ""],
    package_destructor: "_ZN5torch8inductor22AOTIModelPackageLoaderD1Ev",
};

const ABIS: [Abi; 4] = [
    GNU,
    Abi {
        library: StandardLibrary::GnuOldAbi,
        load: "_ZN5torch3jit4loadERKSs",
        c10_optional: [
            "N3c108optionalINS3_6DeviceEEEb",
            "N3c108optionalINS3_6DeviceEEE",
        ],
        package_loader: "_ZN5torch8inductor22AOTIModelPackageLoaderC1ERKSsS3_",
        ..GNU
    },
    Abi {
        library: StandardLibrary::Llvm,
        load: "_ZN5torch3jit4loadERKNSt3__112basic_stringIcNS1_11char_traitsIcEENS1_9allocatorIcEEEE",
        std_optional: "NS1_8optionalIN3c106DeviceEEEb",
        c10_optional: [
            "N3c108optionalINSA_6DeviceEEEb",
            "N3c108optionalINSA_6DeviceEEE",
        ],
        package_loader: "_ZN5torch8inductor22AOTIModelPackageLoaderC1ERKNSt3__112basic_stringIcNS2_11char_traitsIcEENS2_9allocatorIcEEEESA_",
        ..GNU
    },
    Abi {
        library: StandardLibrary::Microsoft,
        load: "?load@jit@torch@@YA?AUModule@12@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@V?$optional@UDevice@c10@@@",
        std_optional: "5@_N@Z",
        c10_optional: ["c10@@_N@Z", "c10@@@Z"],
        package_loader: "??0AOTIModelPackageLoader@inductor@torch@@QEAA@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@0",
        package_options: &["_N_KC1@Z", "_N_KC@Z", "_N_K@Z", "_N@Z", "@Z"],
        package_destructor: "??1AOTIModelPackageLoader@inductor@torch@@QEAA@XZ",
    },
];

/// Storage that is large enough for any of libtorch's objects. Because of its size it is returned
/// through a hidden pointer, as those objects are.
#[repr(C, align(16))]
struct Object([u8; 4096]);

/// An `optional<c10::Device>`: the device's type and index, and a flag that says it is set.
#[repr(C)]
#[derive(Clone, Copy)]
struct OptionalDevice([i8; 3]);

const CPU_IN_STD_OPTIONAL: OptionalDevice = OptionalDevice([0, -1, 1]);
const CPU_IN_C10_OPTIONAL: OptionalDevice = OptionalDevice([1, 0, -1]);

fn skipped_without(function: &str) -> Event {
    Event::Skipped(format!(
        "libtorch exports no {function} with a known signature"
    ))
}

/// Checks that a backend has registered itself. libtorch returns placeholder hooks of its own until the
/// backend's constructor has registered the real ones. Asking for the hooks does not touch the GPU.
pub fn confirm_backend(libtorch: &Library, backend: &str) -> Result<Event, String> {
    let name = format!("get{backend}Hooks");
    let itanium = format!("_ZN2at6detail{}{name}Ev", name.len());
    let microsoft = format!("?{name}@detail@at@@YAAEBU{backend}HooksInterface@2@XZ");
    let Some(function) = libtorch
        .symbol(&itanium)
        .or_else(|| libtorch.symbol(&microsoft))
    else {
        return Ok(skipped_without(&format!("at::detail::{name}")));
    };
    // SAFETY: the function takes nothing, and returns an object that starts with its virtual table.
    let table =
        unsafe { *transmute::<Pointer, extern "C-unwind" fn() -> *const Pointer>(function)() };
    match system::file_containing(table) == system::file_containing(function) {
        true => Err(format!(
            "the {backend} backend is loaded, and did not register itself with libtorch"
        )),
        false => Ok(Event::Passed),
    }
}

pub fn load_script(libtorch: &Library, path: &Path) -> Event {
    type Load = extern "C-unwind" fn(Pointer, OptionalDevice, bool) -> Object;
    for abi in &ABIS {
        let older = abi.c10_optional.map(|end| (end, CPU_IN_C10_OPTIONAL));
        for (end, cpu) in [(abi.std_optional, CPU_IN_STD_OPTIONAL)]
            .into_iter()
            .chain(older)
        {
            if let Some(function) = libtorch.symbol(&format!("{}{end}", abi.load)) {
                // SAFETY: the name states these parameters. A function ignores one that it does not take.
                let load = unsafe { transmute::<Pointer, Load>(function) };
                load(
                    string::new(abi.library, path.as_os_str().as_encoded_bytes()),
                    cpu,
                    true,
                );
                return Event::Passed;
            }
        }
    }
    skipped_without("torch::jit::load")
}

pub fn load_package(libtorch: &Library, path: &Path, model: &str) -> Event {
    type Constructor = extern "C-unwind" fn(&mut Object, Pointer, Pointer, bool, usize, i8, bool);
    type Destructor = extern "C-unwind" fn(&mut Object);
    for abi in &ABIS {
        let mut names = abi
            .package_options
            .iter()
            .map(|end| format!("{}{end}", abi.package_loader));
        let constructor = names.find_map(|name| libtorch.symbol(&name));
        if let Some((constructor, destructor)) =
            constructor.zip(libtorch.symbol(abi.package_destructor))
        {
            let path = string::new(abi.library, path.as_os_str().as_encoded_bytes());
            let (model, mut loader) = (string::new(abi.library, model.as_bytes()), Object([0; _]));
            // SAFETY: the names state these parameters. The last four arguments are libtorch's defaults.
            unsafe {
                transmute::<Pointer, Constructor>(constructor)(
                    &mut loader,
                    path,
                    model,
                    false,
                    1,
                    -1,
                    false,
                );
                // The destructor removes the files that the constructor unpacked.
                transmute::<Pointer, Destructor>(destructor)(&mut loader);
            }
            return Event::Passed;
        }
    }
    skipped_without("AOTIModelPackageLoader")
}
