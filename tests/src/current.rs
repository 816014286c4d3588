//! The current release of tch with its PyTorch. The tests name it only here, and `tests/installs.sh` reads it from here.

pub const TCH: &str = "0.28";
pub const TORCH: &str = "2.16.0";
/// Those of PyPI's wheel for Linux.
pub const CUDA: &str = "13.2";
pub const CUDNN: &str = "9.28.1";

/// The first release of [`TCH`]'s series.
pub fn torch_sys() -> String {
    format!("{TCH}.0")
}

/// The patch release after [`TORCH`].
pub fn next_patch() -> String {
    let (series, patch) = TORCH.rsplit_once('.').unwrap();
    format!("{series}.{}", patch.parse::<u32>().unwrap() + 1)
}

/// The cache's folder for [`TORCH`].
pub fn current_wheel() -> String {
    format!("wheel-{TORCH}")
}

/// [`CUDNN`] as `cudnnGetVersion` returns it.
pub fn cudnn_number() -> u32 {
    let numbers = CUDNN.split('.').map(|own| own.parse::<u32>().unwrap());
    numbers.fold(0, |number, next| number * 100 + next)
}
