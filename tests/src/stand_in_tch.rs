//! Packages named tch and torch-sys that compile at once, and link libtorch as the real ones do.

use std::path::{Path, PathBuf};

use crate::{NUM_THREADS, SYS_BUILD, write};

/// Writes both into `folder`, and returns tch's own. An empty `libtorch` leaves `TORCH_VERSION` out.
pub fn stand_in_tch(folder: &Path, version: &str, libtorch: &str) -> PathBuf {
    let head = |name: &str| {
        format!("[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n")
    };
    let constant = match libtorch {
        "" => String::new(),
        _ => format!("#[allow(dead_code)]\nconst TORCH_VERSION: &str = {libtorch:?};\n"),
    };
    write(
        folder.join("sys/Cargo.toml"),
        head("torch-sys") + "links = 'tch'\n",
    );
    write(folder.join("sys/build.rs"), constant + SYS_BUILD);
    write(
        folder.join("sys/src/lib.rs"),
        format!(
            "unsafe extern \"C\" {{ #[link_name = \"{NUM_THREADS}\"] pub safe fn threads() -> i32; }}"
        ),
    );
    write(
        folder.join("tch/Cargo.toml"),
        head("tch")
            + &format!(
                "[dependencies]\ntorch-sys = {{ path = '../sys', version = '{version}' }}\n"
            ),
    );
    write(folder.join("tch/src/lib.rs"), "pub use torch_sys::threads;");
    folder.join("tch")
}

/// Every project below `folder` then gets those in the place of the registry's.
pub fn offer_tch(folder: &Path, version: &str, libtorch: &str) {
    let tch = stand_in_tch(&folder.join(format!("crates-{version}")), version, libtorch);
    write(
        folder.join(".cargo/config.toml"),
        format!("[patch.crates-io]\ntch.path = {tch:?}\n"),
    );
}
