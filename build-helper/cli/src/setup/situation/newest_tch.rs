//! The releases of tch that a project without one may get.

use toml_edit::InlineTable;
use torch_link_guard_core::catalog;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::torch_sys::TorchSys;

use crate::cargo::probe;

/// Cargo settings that make it give up quickly. The built-in table is used if the registry does not answer.
const FAIL_FAST: [&str; 2] = ["net.retry=0", "http.timeout=10"];

/// Returns the torch-sys of the newest tch that Cargo offers, followed by the older ones in the built-in table.
pub fn candidates(files: &CargoFiles, is_offline: bool) -> anyhow::Result<Vec<TorchSys>> {
    let any_tch = InlineTable::from_iter([("package", "tch"), ("version", "*")]);
    let answer = probe::resolve(vec![any_tch], files, &FAIL_FAST)?;
    let offered = answer.ok().and_then(|resolved| resolved.torch_sys);
    let mut listed =
        Vec::from_iter(catalog::choosable_releases().map(|(tch, _)| TorchSys::of_release(tch)));
    // Offline, Cargo knows only the releases that it happens to have downloaded.
    let is_outdated = |offered: &TorchSys| {
        is_offline && !offered.is_fork() && offered.version.numbers() < listed[0].version.numbers()
    };
    // Nothing can be installed for a registry's release that names no libtorch, so the table's releases are used.
    let is_usable = |offered: &TorchSys| offered.is_fork() || offered.libtorch().is_some();
    if let Some(offered) = offered.filter(|own| !is_outdated(own) && is_usable(own)) {
        listed.retain(|own| own.version.series() < offered.version.series());
        listed.insert(0, offered);
    }
    Ok(listed)
}
