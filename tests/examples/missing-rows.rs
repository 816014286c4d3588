//! Lists the releases in the registries that the product's tables lack. Exits with 1 if there are any.

use std::process::ExitCode;

use torch_link_guard_core::catalog::PYTORCH_INDEX;
use torch_link_guard_tests::tables::Registries;

fn main() -> ExitCode {
    let index = std::env::args().nth(1).unwrap_or(PYTORCH_INDEX.to_owned());
    let registries = match Registries::read(&index) {
        Ok(registries) => registries,
        Err(reason) => {
            eprintln!("error: {reason}");
            return ExitCode::from(2);
        }
    };
    if registries.variants.is_none() {
        eprintln!(
            "warning: {index} is out of reach, so only the builds on PyPI were compared. A mirror can be given as the argument."
        );
    }
    let rows = registries.missing_rows();
    rows.iter().for_each(|row| println!("{row}"));
    eprintln!(
        "Rows that the tables in build-helper/core/src/catalog lack: {}.",
        rows.len()
    );
    ExitCode::from(u8::from(!rows.is_empty()))
}
