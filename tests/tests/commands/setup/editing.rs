//! The edits, with a plain `cargo build` as the oracle.

use torch_link_guard_tests::*;

use super::scene::*;

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_new_project_builds_and_a_clone_needs_only_setup_again() {
    let mut scene = Scene::new();
    scene.publish_newest();
    scene.write(".gitignore", "/target");
    scene.run(SET_UP).ok();
    let once = scene.fingerprint();
    assert_eq!(
        scene.ask(&format!("setup {NEW_GPU}")).quiet().json["changed"],
        false
    );
    assert_eq!(scene.fingerprint(), once);
    scene.set("LIBTORCH", "/from/an/old/profile");
    assert!(
        scene
            .build_and_run(".")
            .contains(&format!("wheel-{TORCH}/torch/lib/libtorch_cuda.so"))
    );

    scene
        .run(&format!("{COMMIT}; git clone -q . ../deep/clone"))
        .ok();
    let committed = scene
        .run("git ls-files | xargs; git grep -h ''")
        .ok()
        .stdout;
    assert!(
        committed.starts_with(
            ".cargo/config.toml .gitignore Cargo.lock Cargo.toml build.rs src/main.rs\n"
        )
    );
    assert!(
        !committed.contains(scene.plain("").to_str().unwrap()),
        "{committed}"
    );
    scene.root = scene.plain("deep/clone");
    let cache = scene.plain("colleague");
    scene.set("TORCH_LINK_GUARD_CACHE", cache);
    let fault = scene.fault("libtorch-not-found", "cargo run", "doctor");
    assert_eq!(fault.commands, ["torch-link-guard setup --yes"]);
    fault.mend_by_commands();
    assert!(scene.build_and_run(".").contains(&format!(
        "colleague/wheel-{TORCH}/torch/lib/libtorch_cuda.so"
    )));
    assert_eq!(scene.run("git status --porcelain").ok().stdout, "");

    // Cargo sees the same LIBTORCH before and after each of these.
    scene.publish(&format!("{TORCH}+cpu"), "", "", |_| {});
    scene
        .run(&format!("torch-link-guard setup --yes --torch {TORCH}+cpu"))
        .ok();
    scene.run("cargo build").warned("backend-not-linked");
    let maps = scene.run("env -i target/debug/app").ok().stdout;
    assert!(
        maps.contains(&format!("{TORCH}+cpu/torch/lib/libtorch_cpu.so")) && !maps.contains("cuda")
    );
    assert_eq!(scene.ask("setup").quiet().json["changed"], false);
    scene.run(&format!("{SET_UP} --backend gpu")).ok();
    assert!(
        scene
            .build_and_run(".")
            .contains(&format!("wheel-{TORCH}/torch/lib/libtorch_cuda.so"))
    );
    let other = libtorch(&scene.plain("other/torch"), TORCH, "12.6", "70");
    scene.set("LIBTORCH", other);
    scene
        .run(&format!("torch-link-guard setup --yes {OLD_GPU}"))
        .ok();
    assert!(
        scene
            .build_and_run(".")
            .contains("other/torch/lib/libtorch_cuda.so")
    );
}

#[test]
#[ignore = "tier main"]
fn in_a_workspace_each_member_that_uses_tch_gets_its_call() {
    let scene = Scene::with_install();
    scene.run("rm -r src").ok();
    scene.write(
        "Cargo.toml",
        "[workspace]\nresolver = '3'\nmembers = ['crates/*']\n",
    );
    for (name, file, rest) in [
        ("model", "lib", ""),
        (
            "app",
            "main",
            "[dependencies]\ntch = { package = 'model', path = '../model' }\n",
        ),
        ("tool", "main", ""),
    ] {
        scene.write(&format!("crates/{name}/Cargo.toml"), &manifest(name, rest));
        let code = match name {
            "model" => "pub use tch::threads;\n#[test] fn runs() { threads(); }",
            "app" => PRINT_MAPS,
            _ => "fn main() {}",
        };
        scene.write(&format!("crates/{name}/src/{file}.rs"), code);
    }
    let unsure = scene.run(SET_UP);
    assert!(
        unsure.status == Some(2) && unsure.stderr.contains("model"),
        "{unsure:?}"
    );
    scene.run(&format!("cd crates/model/src; {SET_UP}")).ok();
    assert!(
        scene
            .read("crates/model/build.rs")
            .contains("link_for_dependents()")
    );
    assert!(scene.build_and_run(".").contains("libtorch_cuda.so"));
    scene.run("cd crates/model; cargo test --lib").quiet();
    assert_eq!(
        scene.ask(&format!("setup {NEW_GPU}")).quiet().json["changed"],
        false
    );

    scene.write(
        "crates/tool/Cargo.toml",
        &manifest("tool", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    scene.run(SET_UP).ok();
    assert!(
        scene.read("crates/tool/build.rs").contains("link()")
            && !scene.at("crates/app/build.rs").exists()
    );
    scene.run("cargo build").quiet();
    scene.ask(&format!("doctor {NEW_GPU}")).quiet();
}

#[test]
fn what_the_user_wrote_stays_byte_for_byte() {
    let script = "// mine\nfn main() {\n  println!(\"cargo:rerun-if-changed=a\");\n}\n";
    let config = "# mine\n[env] # too\nA = '1'\n\n[build]\njobs = 2\n";
    for save in [
        |text: &str| text.to_owned(),
        |text: &str| text.replacen('\n', "\r\n", 2),
        |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        let scene = Scene::with_install();
        let rest = format!(
            "build = 'own.rs'\n\n[build-dependencies] # mine\n{}\n[dependencies]\n# serde = '1'\n",
            own_guard()
        );
        scene.write("Cargo.toml", &save(&manifest("app", &rest)));
        scene.write("own.rs", &save(script));
        scene.write("shared.toml", &save(config));
        scene
            .run("mkdir .cargo; ln -s ../shared.toml .cargo/config; chmod 640 own.rs")
            .ok();
        scene.ask("setup --yes").quiet();
        let without = |file: &str, word: &str| {
            let text = scene.read(file);
            assert_eq!(text.matches(word).count(), 1, "{text}");
            String::from_iter(
                text.split_inclusive('\n')
                    .filter(|line| !line.contains(word)),
            )
        };
        assert_eq!(
            without("Cargo.toml", &format!("tch = \"{TCH}\"")),
            save(&manifest("app", &rest))
        );
        assert_eq!(
            without("own.rs", "  torch_link_guard::link();"),
            save(script)
        );
        assert_eq!(without("shared.toml", "LIBTORCH"), save(config));
        scene.run("[ $(stat -c %a own.rs) = 640 ]; [ ! -e build.rs ]; [ ! -e .torch-link-guard/guard ]").ok();
        scene.ask(&format!("doctor {NEW_GPU}")).quiet();
    }
}

#[test]
fn an_edit_that_is_not_safe_is_printed() {
    let plain = manifest("app", "");
    for (manifest, script, naming) in [
        (
            plain.clone(),
            &b"fn main() { std::fs::read(\"schema\").unwrap(); }"[..],
            "rerun-if-changed",
        ),
        (plain.clone(), b"fn main() {} // \xe9", "UTF-8"),
        (
            plain.clone() + "build = false\n",
            b"fn main() {}",
            "build = false",
        ),
        (
            plain + "[target.'cfg(unix)'.build-dependencies]\n" + &own_guard(),
            b"fn main() {}",
            "some features",
        ),
    ] {
        let scene = Scene::with_install();
        scene.write("Cargo.toml", &manifest);
        write(scene.at("build.rs"), script);
        let fix = scene
            .ask(&format!("setup --yes {NEW_GPU}"))
            .warns("guard-not-called", naming);
        assert!(fix.contains("torch_link_guard::link();"));
        assert_eq!(std::fs::read(scene.at("build.rs")).unwrap(), script);
    }
    let scene = Scene::with_install();
    scene.run("chmod a-w Cargo.toml").ok();
    scene
        .ask(&format!("setup --yes {NEW_GPU}"))
        .warns("manual-edit-needed", "tch = ");
    assert!(!scene.at("build.rs").exists());
}

#[test]
fn a_setting_that_would_undo_the_work_is_named() {
    let mut scene = Scene::with_install();
    let (setup, doctor) = (
        format!("setup --yes {NEW_GPU}"),
        format!("doctor {NEW_GPU}"),
    );
    // Cargo would refuse every command if the project's file had a table for it.
    let outer = write(
        scene.plain(".cargo/config.toml"),
        "[env]\nLIBTORCH = '/old'\n",
    );
    scene
        .ask(&setup)
        .fails("libtorch-not-found", outer.to_str().unwrap());
    scene.run("cargo metadata --no-deps").ok();
    scene.offer_tch(&torch_sys());
    scene.enter("export LIBTORCH_LIB=/old");
    let answer = scene.ask(&setup);
    answer.fails("libtorch-conflict", "unset LIBTORCH_LIB");
    scene.ask(&doctor).fails("libtorch-not-found", "/old");
    scene.enter("unset LIBTORCH_LIB");
    scene.ask(&doctor).quiet();
}

#[test]
fn the_guard_comes_from_the_project_or_else_from_the_flag() {
    let flag = "--guard 'https://me:s3cret/a#b@example.org/guard.git?tag=v1&token=s3cret'";
    for (rest, expected) in [
        (
            "",
            r#"{ git = "https://example.org/guard.git", tag = "v1" }"#,
        ),
        (
            "[workspace.dependencies]\ntorch-link-guard = '0.1'\n",
            "{ workspace = true }",
        ),
        (
            "[dev-dependencies]\ntorch-link-guard = { git = 'ssh://git:s3cret@example.org/own', branch = 'a/b' }\n",
            r#"{ git = "ssh://git@example.org/own", branch = "a/b" }"#,
        ),
    ] {
        let scene = Scene::with_install();
        scene.write("Cargo.toml", &manifest("app", rest));
        // Cargo is offline, so it cannot fetch any of these, and says so.
        let ran = scene.run(&format!("{SET_UP} {flag}"));
        assert!(
            ran.stdout
                .contains(&format!("torch-link-guard = {expected}\n")),
            "{ran:?}"
        );
        assert!(
            ran.stdout.contains("Cargo says") && !(ran.stdout + &ran.stderr).contains("s3cret")
        );
    }
    let scene = Scene::with_install();
    let ran = scene.run(&format!("{SET_UP} --guard ../absent"));
    assert!(
        ran.status == Some(2) && ran.stderr.contains("../absent") && !scene.at("build.rs").exists()
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_real_libtorch_with_the_old_abi_gets_its_variable() {
    let mut scene = Scene::new();
    scene.offer_tch("0.18.1");
    scene.write(
        "Cargo.toml",
        &manifest("app", "[dependencies]\ntch = '0.18'\n"),
    );
    scene.set("LIBTORCH", installed("wheel-2.5.1").join("torch"));
    scene.run("cargo generate-lockfile").ok();
    scene
        .ask(&format!("doctor {OLD_GPU}"))
        .fails("abi-mismatch", "LIBTORCH_CXX11_ABI");
    scene.ask(&format!("setup --yes {OLD_GPU}")).quiet();
    scene.ask(&format!("doctor {OLD_GPU}")).quiet();
}

#[test]
fn a_call_in_a_comment_is_none_and_the_old_workaround_is_named() {
    let scene = Scene::with_install();
    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    let workaround = "println!(\"cargo:rustc-link-arg=-Wl,--copy-dt-needed-entries\");";
    scene.write(
        "build.rs",
        &format!("fn main() {{\n    /* torch_link_guard::link(); */\n    {workaround}\n}}\n"),
    );
    let doctor = format!("doctor {NEW_GPU}");
    scene.ask(&doctor).warns("guard-not-called", "build.rs");
    scene
        .ask(&format!("setup --yes {NEW_GPU}"))
        .warns("manual-edit-needed", "remove its link arguments");
    assert!(
        scene
            .read("build.rs")
            .starts_with("fn main() {\n    torch_link_guard::link();\n")
    );
    scene.ask(&doctor).quiet();
}
