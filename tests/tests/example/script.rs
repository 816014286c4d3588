//! What `example-app/run` tells the guard. A stand-in for Cargo prints it.
#![cfg(unix)]

use super::*;

fn model_variable(folder: &Path, arguments: &[&str], users_value: Option<&str>) -> String {
    let cargo = r#"printf %s "${TORCH_LINK_GUARD_MODEL-unset}""#;
    shell_script(folder.join("bin/cargo"), cargo);
    let mut script = command(repository().join("example-app/run"));
    script
        .args(arguments)
        .envs(users_value.map(|value| ("TORCH_LINK_GUARD_MODEL", value)))
        .env("PATH", first_on_path(&folder.join("bin")))
        .env("LIBTORCH", folder)
        .env("CARGO_TARGET_DIR", "target")
        .current_dir(folder);
    succeed(&mut script).stdout
}

#[test]
fn the_guard_gets_the_absolute_path_of_an_existing_model() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    let model = write(folder.join("my model.pt"), "");
    let absolute = model.to_str().unwrap();
    for (arguments, expected) in [
        (&["--model", "my model.pt"][..], absolute),
        (
            &["--drop-cuda", "--device", "cpu", "--model=my model.pt"],
            absolute,
        ),
        (&["--model", absolute], absolute),
        (&["--model", "absent.pt"], "unset"),
        (&["--model", "."], "unset"),
        (&["--model"], "unset"),
        (&[], "unset"),
    ] {
        assert_eq!(
            model_variable(&folder, arguments, None),
            expected,
            "{arguments:?}"
        );
    }
    for value in ["other.pt", ""] {
        assert_eq!(
            model_variable(&folder, &["--model", absolute], Some(value)),
            value
        );
    }
}
