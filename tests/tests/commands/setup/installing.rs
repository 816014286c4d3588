//! The cache, filled by real pip and uv.

use std::process::Stdio;

use torch_link_guard_tests::*;

use super::scene::*;

fn whole() -> String {
    format!("wheel-{TORCH} wheel-{TORCH}.done")
}

/// Runs `body` where pip would install, with `$PIP` for the real one and `$SITE` for its target.
fn around_pip(scene: &Scene, body: &str) {
    let script = format!(
        "PIP='{}'; SITE=$5\n[ \"$3\" = install ] || exec \"$PIP\" \"$@\"\n{body}",
        scene
            .run("python3 -c 'import sys; print(sys.executable)'")
            .ok()
            .stdout
            .trim()
    );
    shell_script(scene.plain("tools/python3"), &script);
}

fn restore_pip(scene: &Scene) {
    std::fs::remove_file(scene.plain("tools/python3")).unwrap();
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_pip_and_uv_install_from_the_users_index_and_from_pytorchs() {
    for has_uv_index in [false, true] {
        let mut scene = Scene::new();
        scene.publish_newest();
        scene.publish("2.13.0+cu126", "12.6", "60 70", |_| {});
        // A build with a label must not pass for PyPI's.
        scene.publish(&format!("{TORCH}+cpu"), "", "", |_| {});
        let (uv, cpu) = (
            installed("uv").join("bin"),
            scene.plain("pytorch/cpu/torch"),
        );
        scene.enter(&format!(
            "export PATH='{}':\"$PATH\" PIP_FIND_LINKS='{}'",
            uv.display(),
            cpu.display()
        ));
        scene.enter("export UV_CACHE_DIR=\"$PWD/../uv\" PIP_REQUIRE_VIRTUALENV=1 PIP_USER=1");
        // NVIDIA's containers pin their own torch, and other machines send pip elsewhere.
        write(scene.plain("pins.txt"), "torch==2.9.0a0\nhelper==9\n");
        write(
            scene.plain("pip.conf"),
            "[global]\nrequire-hashes = true\n[install]\nroot = /nowhere\n",
        );
        scene.enter("cd ..; export PIP_CONSTRAINT=$PWD/pins.txt UV_CONSTRAINT=$PWD/pins.txt PIP_PREFIX=$PWD/prefix PIP_NO_DEPS=1 PIP_CONFIG_FILE=$PWD/pip.conf");
        if has_uv_index {
            scene.enter("export UV_DEFAULT_INDEX=$PIP_INDEX_URL UV_TORCH_BACKEND=cpu");
        }
        for (flags, version) in [(NEW_GPU, TORCH), (OLD_GPU, "2.13.0+cu126")] {
            let before = scene.fingerprint();
            let ran = scene
                .run(&format!(
                    "torch-link-guard setup --install-only --yes {flags}"
                ))
                .ok();
            let site = scene.plain(&format!("the cache/wheel-{version}"));
            assert_eq!(ran.stdout, format!("{}/torch\n", site.display()));
            assert!(ran.stderr.contains("helper"), "no progress: {ran:?}");
            let installer = std::fs::read_to_string(site.join("helper-1.0.dist-info/INSTALLER"));
            assert_eq!(
                installer.unwrap().trim(),
                if has_uv_index { "uv" } else { "pip" }
            );
            assert_eq!(scene.fingerprint(), before);
        }
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_failed_or_interrupted_install_leaves_nothing_that_passes_for_whole() {
    let scene = Scene::new();
    let before = scene.fingerprint();
    let refuses = |status: Option<i32>, naming: &str| {
        let ran = scene.run(&format!("exec {SET_UP}"));
        assert!(
            ran.status == status && format!("{ran:?}").contains(naming),
            "{ran:?}"
        );
        assert_eq!(scene.fingerprint(), before);
        let plan = scene.ask(&format!("setup --dry-run {NEW_GPU}"));
        assert!(plan.json["root"].is_null());
    };
    refuses(Some(2), "could not install");
    scene.publish(TORCH, CUDA, "86", |root| {
        drop(write(root.join("lib/libc10.so"), "cut"))
    });
    refuses(Some(1), "library-invalid");
    scene.publish_newest();
    for (after, status, naming) in [
        ("exit 1", Some(2), "could not install"),
        ("kill -INT $PPID; exec sleep 600", Some(2), "interrupted"),
        ("kill -TERM $PPID; exec sleep 600", Some(2), "interrupted"),
    ] {
        around_pip(&scene, &format!("\"$PIP\" \"$@\"; {after}"));
        refuses(status, naming);
        assert_eq!(scene.cached(), "");
        restore_pip(&scene);
    }
    around_pip(&scene, "\"$PIP\" \"$@\"; kill -KILL $PPID");
    refuses(None, "Successfully installed");
    assert!(scene.cached().contains('~'));
    restore_pip(&scene);
    scene.run(SET_UP).ok();
    assert_eq!(scene.cached(), whole());
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_full_disk_leaves_the_project_and_the_cache_as_they_were() {
    let mut scene = Scene::new();
    scene.publish(TORCH, CUDA, "86", |root| {
        drop(write(root.join("large"), vec![0; 1 << 22]))
    });
    let before = scene.fingerprint();
    let on_disk = |size: &str, folder: &str, then: &str| {
        format!(r#"mkdir -p "{folder}"; mount -t tmpfs -o size={size} none "{folder}"; {then}"#)
    };
    let install = format!(r#"{SET_UP} || echo "status $?"; ls "$TORCH_LINK_GUARD_CACHE""#);
    let run_on = |scene: &mut Scene, script: String| {
        scene.set("SCRIPT", script);
        scene.run("unshare -rm sh -ec \"$SCRIPT\"").ok()
    };
    let ran = run_on(
        &mut scene,
        on_disk("1m", "$TORCH_LINK_GUARD_CACHE", &install),
    );
    assert!(
        ran.stdout
            .ends_with(&format!("status 2\nwheel-{TORCH}.lock\n"))
            && ran.stderr.contains("No space"),
        "{ran:?}"
    );
    assert_eq!(scene.fingerprint(), before);

    let edit = format!(
        r#"cp -r . ../small; cd ../small; {SET_UP} || echo "status $?"; diff Cargo.toml "$OLDPWD"; find . -type f | sort"#
    );
    // The first size stops an edit of our own, and the second one stops Cargo's of the lock file.
    for (size, status) in [("16k", 2), ("24k", 1)] {
        let ran = run_on(&mut scene, on_disk(size, "../small", &edit));
        let end = format!("status {status}\n./Cargo.toml\n./src/main.rs\n");
        assert!(ran.stdout.ends_with(&end), "{ran:?}");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_runs_at_once_share_one_install() {
    let scene = Scene::new();
    scene.publish_newest();
    scene.run("cp -r . ../other").ok();
    let log = scene.plain("installs");
    // The first one holds the lock until both others have said that they wait.
    let wait = format!(
        "until [ $(cat '{0}'.* | grep -c Waiting) = 2 ]; do sleep 0.1; done; echo >>'{0}'",
        log.display()
    );
    around_pip(
        &scene,
        &format!("timeout 120 sh -c {:?} && exec \"$PIP\" \"$@\"", wait).replace("$(", "\\$("),
    );
    let start = |(index, folder): (usize, &str)| {
        let script = format!("cd {folder}; {SET_UP} 2>'{}.{index}'", log.display());
        scene.sh(&script).stdout(Stdio::null()).spawn().unwrap()
    };
    let runs = Vec::from_iter([".", ".", "../other"].into_iter().enumerate().map(start));
    for mut run in runs {
        assert!(
            run.wait().unwrap().success(),
            "{:?}",
            scene.run("cat ../installs.*")
        );
    }
    // One install is two runs of pip: for torch, and for what it needs.
    assert_eq!(std::fs::read_to_string(log).unwrap(), "\n\n");
    assert_eq!(scene.cached(), whole());
    for file in ["Cargo.toml", "build.rs", ".gitignore", ".cargo/config.toml"] {
        assert_eq!(scene.read(file), scene.read(&format!("../other/{file}")));
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_damaged_or_unmarked_install_is_made_again() {
    let scene = Scene::new();
    scene.publish_newest();
    for damage in [
        "true",
        &format!("rm wheel-{TORCH}/torch/lib/libc10.so"),
        &format!("rm wheel-{TORCH}.done"),
        &format!("rm -r wheel-{TORCH}"),
    ] {
        scene
            .run(&format!(
                "mkdir -p \"$TORCH_LINK_GUARD_CACHE\"; cd \"$TORCH_LINK_GUARD_CACHE\"; {damage}"
            ))
            .ok();
        assert!(
            scene
                .run(SET_UP)
                .ok()
                .stderr
                .contains("Successfully installed"),
            "{damage}"
        );
        assert_eq!(scene.cached(), whole());
        scene.ask(&format!("doctor {NEW_GPU}")).quiet();
    }
    assert_eq!(scene.run(SET_UP).ok().stderr, "");
}

#[test]
fn without_an_installer_it_says_how_to_get_one() {
    let scene = Scene::new();
    for name in ["python3", "python", "py", "pip", "pip3"] {
        shell_script(scene.plain("tools").join(name), "exit 1");
    }
    let hide_uv = r#"PATH=$(echo "$PATH" | tr : '\n' | while read -r d; do [ -e "$d/uv" ] || printf %s: "$d"; done)"#;
    let ran = scene.run(&format!("{hide_uv}; {SET_UP}"));
    assert!(
        ran.status == Some(2) && ran.stderr.contains("apt install python3-pip"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_it_asks_on_a_terminal_and_otherwise_needs_yes() {
    let scene = Scene::with_install();
    let before = scene.fingerprint();
    let ran = scene.run("echo y | torch-link-guard setup");
    assert!(
        ran.status == Some(2) && ran.stderr.contains("--yes"),
        "{ran:?}"
    );
    let answer = |word: &str| {
        scene.run(&format!(
            "echo '{word}' | script -qec 'torch-link-guard setup' /dev/null"
        ))
    };
    for word in ["", "no"] {
        assert_eq!(answer(word).status, Some(2));
    }
    assert_eq!(scene.fingerprint(), before);
    assert!(answer("Y").ok().stdout.contains("Go ahead?") && scene.at("build.rs").exists());
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_paths_of_an_unfinished_install_are_no_longer_than_its_final_ones() {
    let scene = Scene::new();
    scene.publish_newest();
    around_pip(&scene, "printf %s \"$SITE\" >../site; exec \"$PIP\" \"$@\"");
    let root = scene.run(&format!("{SET_UP} --install-only")).ok().stdout;
    let site = scene.read("../site");
    assert!(format!("{site}/torch\n").len() <= root.len(), "{site}");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_fix_for_another_libtorch_in_the_shell_runs_setup() {
    let mut scene = Scene::new();
    scene.publish_newest();
    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("\n[dependencies]\ntch = \"{TCH}\"\n")),
    );
    let cpu_only = libtorch(&scene.plain("cpu/torch"), TORCH, "", "");
    scene.set("LIBTORCH", cpu_only);
    let doctor = format!("doctor {NEW_GPU}");
    let fix = scene.ask(&doctor).fails("libtorch-cpu-only", "setup --yes");
    let command = fix
        .lines()
        .find(|line| line.contains("setup --yes"))
        .unwrap();
    scene.run(command).ok();
    scene.ask(&doctor).passes();
    assert!(scene.build_and_run(".").contains("libtorch_cuda.so"));
}
