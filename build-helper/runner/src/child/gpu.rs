//! Asks NVIDIA's driver whether this process has a GPU.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::path::Path;

use crate::job::Event;
use crate::system::Library;

// These numbers are from cuda.h.
const ERROR_STUB_LIBRARY: c_int = 34;
const ERROR_NO_DEVICE: c_int = 100;
const COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];

type Init = extern "C" fn(flags: c_int) -> c_int;
type GetName = extern "C" fn(name: *mut u8, size: c_int, device: c_int) -> c_int;
type GetAttribute = extern "C" fn(value: &mut c_int, attribute: c_int, device: c_int) -> c_int;

pub fn find(driver: &Path) -> Result<Event, String> {
    let functions = Library::open(driver).ok().and_then(|driver| {
        // SAFETY: the driver's interface declares the functions with these types.
        unsafe {
            Some((
                transmute::<*const c_void, Init>(driver.symbol("cuInit")?),
                transmute::<*const c_void, GetName>(driver.symbol("cuDeviceGetName")?),
                transmute::<*const c_void, GetAttribute>(driver.symbol("cuDeviceGetAttribute")?),
            ))
        }
    });
    let Some((init, get_name, get_attribute)) = functions else {
        return Ok(Event::Skipped("there is no NVIDIA driver".to_owned()));
    };
    match init(0) {
        0 => {}
        ERROR_NO_DEVICE | ERROR_STUB_LIBRARY => {
            return Ok(Event::Skipped("the driver shows no GPU".to_owned()));
        }
        error => return Err(format!("cuInit failed with error {error}")),
    }
    let (mut name, mut architecture) = ([0; 256], 0);
    get_name(name.as_mut_ptr(), 255, 0);
    for attribute in COMPUTE_CAPABILITY {
        let mut number = 0;
        get_attribute(&mut number, attribute, 0);
        architecture = architecture * 10 + number.unsigned_abs();
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(Event::FoundGpu(
        name.to_string_lossy().into_owned(),
        architecture,
    ))
}
