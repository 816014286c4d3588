//! Arguments, exit statuses and output.

use super::*;

#[test]
fn every_file_gets_an_answer_and_the_worst_decides() {
    let setup = Setup::cuda();
    let (good, bad) = (
        setup.good_app(),
        c_program(&setup.root.join("bad"), &setup.torch, &[KEEP_CUDA], ""),
    );
    let (library, absent) = (setup.lib.join("libtorch.so"), setup.root.join("absent"));
    assert_eq!(
        succeed(check(&good).arg(&library))
            .stdout
            .matches(": ok")
            .count(),
        2
    );
    assert_eq!(run(check(&bad).arg(&good)).status, Some(1));
    let ran = run(check(&absent).args([&bad, &good]).arg("--json"));
    assert!(
        ran.status == Some(2) && ran.stderr.contains("absent"),
        "{ran:?}"
    );
    let json: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let verdicts: Vec<_> = json["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["ok"] == true)
        .collect();
    assert_eq!(
        (json["schema"].as_u64(), verdicts),
        (Some(1), vec![false, false, true])
    );
}

#[test]
fn bad_usage_exits_with_2() {
    let app = std::env::current_exe().unwrap();
    for flags in [
        ["--backend", "tpu"],
        ["--allow", "everything"],
        ["--sysroot", "/absent"],
        ["--json", "--tree"],
    ] {
        let ran = run(check(&app).args(flags));
        assert!(
            ran.status == Some(2) && ran.stderr.contains(flags[1]),
            "{ran:?}"
        );
        assert_eq!(ran.stdout.is_empty(), !flags.contains(&"--json"));
    }
    assert_eq!(run(&mut cli("check")).status, Some(2));
    let ran = run(check(&app).env("TORCH_LINK_GUARD_BACKEND", "tpu"));
    assert!(
        ran.status == Some(2) && ran.stderr.contains("invalid-setting"),
        "{ran:?}"
    );
}

#[test]
fn an_allowed_code_becomes_a_note() {
    let setup = Setup::cuda();
    let app = setup.app(&["-ltorch_cpu", &rpath(&setup.lib)]);
    assert_eq!(
        answer(check(&app).args(["--allow", "backend-not-linked"]))
            .passes()
            .codes("note"),
        ["backend-not-linked"]
    );
    answer(check(&app).args(["--allow", "driver-stub"]))
        .fails("backend-not-linked", "libtorch_cuda.so");
    answer(check(&app).env("TORCH_LINK_GUARD_VERIFY", "off"))
        .fails("backend-not-linked", "libtorch_cuda.so");
}

#[test]
fn the_tree_labels_rules_and_folds_repeats() {
    let setup = Setup::cuda();
    let app = setup.good_app();
    let tree = succeed(check(&app).arg("--tree")).stdout;
    assert!(tree.contains(&format!(
        "├── libtorch_cpu.so [RPATH] {}\n│   ├── libc10.so [RPATH]",
        setup.lib.display()
    )));
    assert!(
        tree.matches("libtorch_cpu.so").count() == 1 && tree.contains("more, shown elsewhere"),
        "{tree}"
    );
    fs::remove_file(setup.lib.join("libc10.so")).unwrap();
    assert!(
        run(check(&app).arg("--tree"))
            .stdout
            .contains("libc10.so [not loaded]")
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_colour_follows_the_terminal_and_no_color() {
    tool("script");
    let app = std::env::current_exe().unwrap();
    let in_terminal = |no_color: &str| {
        let mut script = command("script");
        script
            .args(["-qc", r#""$GUARD" check "$APP""#, "/dev/null"])
            .env("GUARD", cli_path())
            .env("APP", &app);
        run(script.env("TERM", "xterm").env("NO_COLOR", no_color)).stdout
    };
    assert!(in_terminal("").contains("\x1b[31merror["));
    for plain in [in_terminal("1"), run(&mut check(&app)).stdout] {
        assert!(
            plain.contains("error[") && !plain.contains('\x1b'),
            "{plain}"
        );
    }
}

#[test]
fn a_closed_pipe_changes_nothing_but_the_output() {
    let app = std::env::current_exe().unwrap();
    for format in ["--tree", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut child = check(&app)
            .arg(format)
            .stdout(writer)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stderr = String::new();
        child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        assert_eq!(
            (child.wait().unwrap().code(), stderr.as_str()),
            (Some(1), "")
        );
    }
}

#[test]
fn nothing_is_run() {
    let setup = Setup::cuda();
    let marker = setup.root.join("ran");
    let touch = format!(
        "long syscall(long, ...); void touch(void) {{ syscall(SYS_mkdirat, 0, {marker:?}, 0755); syscall(SYS_exit, 0); }}"
    );
    let touch = format!("#include <sys/syscall.h>\n{touch}");
    let interpreter = compile(
        "gcc",
        &setup.root.join("ld.so"),
        &touch,
        &["-static", "-nostartfiles", "-Wl,-e,touch"],
    );
    let library = shared_library(&setup.root.join("libinit.so"), &touch, &["-Wl,-init,touch"]);
    for flag in [
        format!("-Wl,--dynamic-linker,{}", interpreter.display()),
        library.display().to_string(),
    ] {
        let app = setup.app(&[KEEP_CUDA, &rpath(&setup.lib), &rpath(&setup.root), &flag]);
        answer(&mut check(&app));
        assert!(!marker.exists());
        run(&mut command(&app));
        fs::remove_dir(&marker).expect("running it leaves the marker");
    }
}
