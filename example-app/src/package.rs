//! Runs AOTInductor packages, through package.cpp.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;

use anyhow::Context;
use tch::{Device, Tensor};

use crate::{input, libtorch_error};

type PushText = extern "C" fn(&mut Vec<String>, *const c_char);
type PushTensor = extern "C" fn(&mut Vec<Tensor>, *mut c_void);

// SAFETY: these match package.cpp, which only hands the vectors back to the callbacks.
#[expect(unsafe_code)]
#[expect(improper_ctypes, reason = "C++ sees the vectors as void pointers")]
unsafe extern "C" {
    fn package_device(
        path: *const c_char,
        push_text: PushText,
        devices: &mut Vec<String>,
        errors: &mut Vec<String>,
    );
    fn package_run(
        path: *const c_char,
        inputs: *const *const c_void,
        input_count: usize,
        push_tensor: PushTensor,
        outputs: &mut Vec<Tensor>,
        push_text: PushText,
        errors: &mut Vec<String>,
    );
}

/// The kind of device that the package was compiled for, such as `cpu` or `cuda`.
pub fn compiled_for(path: &Path) -> anyhow::Result<String> {
    let c_path = c_path(path)?;
    let (mut devices, mut errors) = (Vec::new(), Vec::new());
    // SAFETY: the path is a C string that outlives the call.
    #[expect(unsafe_code)]
    unsafe {
        package_device(c_path.as_ptr(), push_text, &mut devices, &mut errors);
    }
    if let Some(error) = errors.first() {
        return Err(libtorch_error::explain(path, "cannot be loaded", error));
    }
    devices
        .pop()
        .filter(|device| !device.is_empty())
        .with_context(|| format!("{} does not name its device", path.display()))
}

/// The package's outputs, on the CPU.
pub fn run(path: &Path, shapes: &[input::Shape], device: Device) -> anyhow::Result<Vec<Tensor>> {
    let c_path = c_path(path)?;
    let inputs = (0..shapes.len().max(1))
        .map(|index| {
            input::tensor(
                shapes.get(index).map_or(input::BATCH, Vec::as_slice),
                device,
            )
        })
        .collect::<anyhow::Result<Vec<_>>>()?;
    let pointers: Vec<*const c_void> = inputs.iter().map(|input| input.as_ptr().cast()).collect();
    let (mut outputs, mut errors) = (Vec::new(), Vec::new());
    // SAFETY: tch's pointers are to `at::Tensor`s, and these and the path outlive the call.
    #[expect(unsafe_code)]
    unsafe {
        package_run(
            c_path.as_ptr(),
            pointers.as_ptr(),
            pointers.len(),
            push_tensor,
            &mut outputs,
            push_text,
            &mut errors,
        );
    }
    if let Some(error) = errors.first() {
        // The package's own checks of its inputs.
        let is_input = error.contains("input_handles[") || error.contains("inputs vector size");
        let failure = if is_input {
            "needs another --shape"
        } else {
            "failed"
        };
        return Err(libtorch_error::explain(path, failure, error));
    }
    Ok(outputs)
}

fn c_path(path: &Path) -> anyhow::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

extern "C" fn push_text(texts: &mut Vec<String>, text: *const c_char) {
    // SAFETY: package.cpp passes a C string that lives until this returns.
    #[expect(unsafe_code)]
    let text = unsafe { CStr::from_ptr(text) };
    texts.push(text.to_string_lossy().into_owned());
}

extern "C" fn push_tensor(tensors: &mut Vec<Tensor>, tensor: *mut c_void) {
    // SAFETY: package.cpp passes an `at::Tensor` that lives until this returns.
    #[expect(unsafe_code)]
    tensors.push(unsafe { Tensor::clone_from_ptr(tensor.cast()) });
}
