//! With `--json`, a command that exits with 2 still prints one document.

use std::process::Command;

use serde_json::Value;
use torch_link_guard_tests::*;

/// Runs the command with and without `--json`, and returns the document. Only stdout may differ between the two.
#[track_caller]
fn document(command: &mut Command, naming: &str) -> Value {
    let plain = run(command);
    assert!(
        plain.status == Some(2) && plain.stdout.is_empty(),
        "{plain:?}"
    );
    let ran = run(command.arg("--json"));
    assert!(
        ran.status == Some(2) && ran.stderr.contains(naming),
        "{ran:?}"
    );
    assert_eq!(ran.stderr.lines().next(), plain.stderr.lines().next());
    // This fails on a second document too.
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(json["schema"] == 1 && json["ok"] == false, "{json}");
    assert!(json["diagnostics"].to_string().contains(naming), "{json}");
    for diagnostic in json["diagnostics"].as_array().unwrap() {
        assert_eq!(diagnostic["severity"], "error");
        for field in ["code", "message", "fix", "commands", "evidence"] {
            assert!(diagnostic.get(field).is_some(), "{field}: {json}");
        }
    }
    json
}

#[test]
fn a_bad_command_line_gets_a_document() {
    for subcommand in ["setup", "check", "doctor", "bundle"] {
        let json = document(cli(subcommand).args(["--backend", "tpu"]), "tpu");
        assert!(json["diagnostics"][0]["code"].is_null());
        document(cli(subcommand).arg("--no-such-flag"), "--no-such-flag");
    }
    document(&mut cli("check"), "<FILE>");
    document(&mut cli("chekc"), "chekc");
}

#[test]
fn a_command_that_stops_gets_a_document() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    document(&mut bundle(&absent, &folder.path().join("dist")), "absent");
    let json = document(cli("check").arg(&absent), "absent");
    assert!(json["files"][0]["error"].is_string());

    write(folder.path().join(".cargo/config.toml"), "[env");
    for subcommand in ["doctor", "setup"] {
        document(cli(subcommand).current_dir(folder.path()), "config.toml");
    }
}

#[test]
fn each_invalid_variable_keeps_its_code_and_fix() {
    let mut check = cli("check");
    check
        .arg("app")
        .env("TORCH_LINK_GUARD_BACKEND", "tpu")
        .env("TORCH_LINK_GUARD_TRIAL", "maybe");
    let json = document(&mut check, "maybe");
    let diagnostics = json["diagnostics"].as_array().unwrap();
    assert_eq!(diagnostics.len(), 2);
    for diagnostic in diagnostics {
        assert!(diagnostic["code"] == "invalid-setting" && diagnostic["fix"].is_string());
    }
}

#[test]
fn help_and_a_file_named_like_the_flag_get_no_document() {
    let help = succeed(cli("check").args(["--json", "--help"])).stdout;
    assert!(help.contains("Usage:") && !help.contains("\"schema\""));
    let ran = run(cli("check").args(["--sysroot", "absent", "--", "--json"]));
    assert!(ran.status == Some(2) && ran.stdout.is_empty(), "{ran:?}");
}
