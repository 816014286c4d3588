//! Small wheels, for pip and uv to install.

use std::path::{Path, PathBuf};

use crate::{command, succeed, write};

/// Packs a folder that is named like `torch-2.13.0` into a wheel in `index`.
pub fn pack_wheel(folder: &Path, requires: &[&str], index: &Path) -> PathBuf {
    let title = folder.file_name().unwrap().to_str().unwrap();
    let (name, version) = title.split_once('-').unwrap();
    let (name, record) = (
        name.replace('_', "-"),
        folder.join(format!("{title}.dist-info")),
    );
    let requires: String = requires
        .iter()
        .map(|pin| format!("Requires-Dist: {pin}\n"))
        .collect();
    write(
        record.join("METADATA"),
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"),
    );
    write(
        record.join("WHEEL"),
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    std::fs::create_dir_all(index).unwrap();
    let wheel = index.join(format!("{title}-py3-none-any.whl"));
    let pack = r#"touch "$0"; find * -type f | sed 's/$/,,/' >"$0"; python3 -m zipfile -c "$1" *"#;
    succeed(
        command("sh")
            .args(["-ec", pack])
            .args([record.join("RECORD"), wheel.clone()])
            .current_dir(folder),
    );
    wheel
}
