//! Releases that came after the tables, and releases that are named with `--torch`.

use std::fs;
use std::path::PathBuf;

use torch_link_guard_tests::*;

use super::scene::*;

/// Cargo offers tch 0.99, which wants libtorch 2.99.0.
fn next_year() -> Scene {
    let scene = Scene::new();
    offer_tch(&scene.plain(""), "0.99.0", "2.99.0");
    scene
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_later_release_is_chosen_from_what_its_wheels_say() {
    let scene = next_year();
    scene.publish("2.99.0", "13.4", "80 90", |_| {});
    scene.publish("2.99.0+cu129", "12.9", "75", |_| {});
    scene.publish("2.99.0+cpu", "", "", |_| {});
    assert_eq!(scene.choice(NEW_GPU), "0.99 2.99.0 13.4");
    assert_eq!(scene.choice("--gpu T4 --driver 550"), "0.99 2.99.0 12.9");
    assert_eq!(scene.choice("--backend cpu"), "0.99 2.99.0 none");
    let plan = scene
        .ask(&format!("setup --dry-run {OLD_GPU}"))
        .quiet()
        .json;
    assert_eq!(plan["choice"]["tch"], "0.26");
    assert_eq!(
        plan["passed_over"][0]["reason"],
        "libtorch 2.99.0 has no kernels for sm_70"
    );

    scene.ask(&format!("setup --yes {NEW_GPU}")).quiet();
    assert!(scene.read("Cargo.toml").contains("tch = \"0.99\""));
    scene.run("cargo generate-lockfile").ok();
    scene.ask(&format!("doctor {NEW_GPU}")).quiet();
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_release_that_the_index_lacks_is_passed_over_and_a_later_cuda_is_unverified() {
    let scene = next_year();
    scene.publish_newest();
    assert_eq!(scene.choice(NEW_GPU), format!("{TCH} {TORCH} {CUDA}"));
    scene.publish("2.99.0", "99.0", "80", |_| {});
    for command in ["setup --dry-run", "setup --yes", "doctor"] {
        scene
            .ask(&format!("{command} {NEW_GPU}"))
            .warns("machine-unverified", "driver 580.65");
        scene.run("cargo generate-lockfile").ok();
    }
    scene
        .ask("doctor --gpu A100 --driver 550")
        .fails("driver-too-old", "CUDA 99.0");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_without_an_answer_from_the_index_the_files_are_judged_after_the_download() {
    let mut scene = next_year();
    scene.publish_newest();
    scene.publish("2.99.0", "13.4", "90", |_| {});
    // pip can read these files, and the guard's own look at the index fails.
    shell_script(
        scene.plain("tools/curl"),
        "echo 'curl: (7) no route'; echo 'https://me:secret@localhost'; exit 7",
    );
    let server = Server::start(&scene.plain("pypi"));
    scene.set(
        "PIP_INDEX_URL",
        format!("http://me:secret@127.0.0.1:{}", server.port),
    );
    let plan = scene.ask(&format!("setup --dry-run {NEW_GPU}"));
    plan.warns("machine-unverified", "no route");
    assert!(!plan.json.to_string().contains("secret"));
    let install = format!("setup --yes {NEW_GPU}");
    let refusal = scene.ask(&install);
    refusal.fails("gpu-arch-unsupported", "no kernels for sm_86");
    assert!(scene.cached().is_empty() && !scene.at("build.rs").exists());

    // With curl, that server tells enough before the download, although it serves no ranges.
    fs::remove_file(scene.plain("tools/curl")).unwrap();
    assert_eq!(scene.choice(NEW_GPU), format!("{TCH} {TORCH} {CUDA}"));
    scene
        .run(
            refusal.json["diagnostics"][0]["commands"][0]
                .as_str()
                .unwrap(),
        )
        .ok();
    scene.ask(&format!("doctor {NEW_GPU}")).quiet();
}

/// Python's file server, on a port of its own choice.
struct Server {
    child: std::process::Child,
    port: u16,
}

impl Server {
    fn start(folder: &std::path::Path) -> Self {
        use std::io::BufRead;
        use std::process::Stdio;
        let script = "import http.server as h\n\
            server = h.ThreadingHTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n\
            print(server.server_port, flush=True); server.serve_forever()";
        let mut python = command("python3");
        python.args(["-c", script]).current_dir(folder);
        let mut child = python
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let line = std::io::BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next();
        let port = line.unwrap().unwrap().parse().unwrap();
        Self { child, port }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn torch_names_a_release_or_a_build() {
    let scene = Scene::with_install();
    for (flag, expected) in [
        ("2.11", "0.24 2.11.0 13.0"),
        ("2.5", "0.18 2.5.1 12.4"),
        ("2.13.0+cu126", "0.26 2.13.0 12.6"),
        ("2.13.0+cu130", "0.26 2.13.0 13.0"),
        ("2.13.0+cpu", "0.26 2.13.0 none"),
    ] {
        assert_eq!(scene.choice(&format!("{NEW_GPU} --torch {flag}")), expected);
    }
    let refusal = |flags: &str| scene.ask(&format!("setup --yes {flags}"));
    refusal("--torch 2.14.1").fails("version-mismatch", "no release of tch");
    let fix =
        refusal(&format!("{OLD_GPU} --torch 2.13.0+cu130")).fails("gpu-arch-unsupported", "sm_70");
    assert!(fix.contains("--torch 2.13.0+cu126"), "{fix}");
    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    assert!(
        refusal("--torch 2.11.0")
            .fails("version-mismatch", TORCH)
            .contains("tch 0.24")
    );
    for flags in [
        "--torch latest",
        "--torch 2.13.0+rocm7.2",
        "--torch 2.13.0+cpu --backend cuda",
    ] {
        let ran = scene.run(&format!("torch-link-guard setup --yes {flags}"));
        assert!(
            ran.status == Some(2) && ran.stderr.contains("--torch"),
            "{ran:?}"
        );
    }
    assert!(!scene.at("build.rs").exists());
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_patch_release_that_no_tch_names_is_looked_up() {
    let scene = Scene::new();
    scene.publish("2.9.1", "12.8", "80", |_| {});
    let choice = scene.choice(&format!("{NEW_GPU} --torch 2.9.1"));
    assert_eq!(choice, "0.22 2.9.1 12.8");
    let fix = scene
        .ask(&format!("setup --dry-run {NEW_GPU} --torch 2.9.7"))
        .fails("libtorch-not-found", "has no PyTorch 2.9.7");
    assert!(
        fix.contains("--torch 2.9.0") && !fix.contains("cpu"),
        "{fix}"
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_fix_puts_no_other_build_into_a_folder_of_the_cache() {
    let mut scene = Scene::new();
    scene.publish_newest();
    let install = format!("torch-link-guard setup --yes --install-only {NEW_GPU}");
    let root = scene.run(&install).ok().stdout;
    scene.set("LIBTORCH", root.trim());
    scene.offer_tch("0.24.0");
    scene.write(
        "Cargo.toml",
        &manifest("app", "[dependencies]\ntch = '0.24'"),
    );
    let fix = || {
        let report = scene.ask(&format!("doctor {NEW_GPU}"));
        report.fails("version-mismatch", "2.11.0")
    };
    assert!(!fix().contains("the cache") && fix().contains("torch-link-guard setup"));
}

/// The folder of a command line that was built from this source, less the rows of the current tch,
/// PyTorch and cuDNN.
fn cli_without_current_rows() -> PathBuf {
    let source = platforms::lasting("without-current-rows");
    let _ = fs::remove_dir_all(&source);
    git_snapshot(&source);
    let edit = |file: &str, change: &dyn Fn(&str) -> String| {
        let before = fs::read_to_string(source.join(file)).unwrap();
        assert_ne!(change(&before), before, "{file}");
        write(source.join(file), change(&before));
    };
    let without = |start: String| {
        move |text: &str| {
            let lines = text.split_inclusive('\n');
            lines
                .filter(|line| !line.trim().starts_with(&start))
                .collect::<String>()
        }
    };
    let catalog = |file: &str| format!("build-helper/core/src/catalog/{file}.rs");
    let number = TORCH.rsplit_once('.').unwrap().0.replace('.', "");
    edit(
        &catalog("compatibility"),
        &without(format!("([{}, 0]", TCH.replace('.', ", "))),
    );
    edit(
        &catalog("builds"),
        &without(format!("({number}..={number},")),
    );
    let cudnn = CUDNN.rsplit_once('.').unwrap().0.replace('.', ", ");
    edit(&catalog("gpus"), &|text| {
        text.replace(&format!("= ({cudnn});"), "= (9, 26);")
    });
    // With another version and name it can share the target folder, and so the compiled dependencies.
    let version = env!("CARGO_PKG_VERSION");
    edit("Cargo.toml", &|text| {
        text.replace(&format!("{version}\""), &format!("{version}-rows\""))
    });
    edit("build-helper/cli/Cargo.toml", &|text| {
        text.replace("name = \"torch-link-guard\"", "name = \"without-rows\"")
    });
    let mut cargo = command("cargo");
    cargo
        .args(["build", "--bin", "without-rows", "--target-dir"])
        .arg(target_folder());
    succeed(cargo.env("CARGO_NET_OFFLINE", "true").current_dir(&source));
    let program = source.join("bin/torch-link-guard");
    fs::create_dir(source.join("bin")).unwrap();
    fs::rename(target_folder().join("debug/without-rows"), program).unwrap();
    source.join("bin")
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_current_tch_is_served_by_tables_that_end_before_it() {
    let mut scene = Scene::new();
    scene.enter(&format!(
        "export PATH='{}':\"$PATH\"",
        cli_without_current_rows().display()
    ));
    // The real registry and the real PyPI, and a Cargo that has not seen this torch-sys.
    scene.enter("rm -r ../.cargo; mkdir ../home; cp \"${CARGO_HOME:-$HOME/.cargo}\"/config.toml ../home || true; export CARGO_HOME=$(cd ../home; pwd)");
    let current = format!("{TCH} {TORCH} {CUDA}");
    assert_ne!(
        scene.choice(NEW_GPU),
        current,
        "offline, only the tables tell"
    );
    scene.enter("unset CARGO_NET_OFFLINE PIP_INDEX_URL PIP_CONFIG_FILE");
    let newest = scene.run("cargo info tch").ok().stdout;
    let newest = newest
        .lines()
        .find_map(|line| line.strip_prefix("version: "))
        .unwrap();
    assert!(newest.starts_with(scene.choice(NEW_GPU).split(' ').next().unwrap()));

    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    scene
        .run("rm -r ../home/registry/src ../home/registry/cache; cargo generate-lockfile")
        .ok();
    scene.set("LIBTORCH", installed("wheel-2.5.1").join("torch"));
    scene.set("LIBTORCH_CXX11_ABI", "0");
    let doctor = format!("doctor {NEW_GPU}");
    scene
        .ask(&doctor)
        .warns("version-unverified", "cargo fetch");
    let plan = scene
        .ask(&format!("setup --dry-run {NEW_GPU}"))
        .quiet()
        .json;
    assert_eq!(
        (&plan["download"]["version"], &plan["choice"]["cuda"]),
        (&TORCH.into(), &CUDA.into())
    );
    scene.ask(&doctor).fails("version-mismatch", TORCH);
    let volta = scene.ask(&format!("setup --dry-run {OLD_GPU}"));
    assert!(
        volta
            .fails("gpu-arch-unsupported", "no kernels for sm_70")
            .contains("tch 0.26")
    );

    scene.set("LIBTORCH", cuda_wheel());
    scene.ask(&format!("setup --yes {NEW_GPU}")).quiet();
    scene.ask(&doctor).quiet();
}
