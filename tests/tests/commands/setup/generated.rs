//! Whatever Cargo accepts before `setup`, it accepts afterwards. The projects are made from a fixed seed.

use fastrand::Rng;
use torch_link_guard_tests::*;

use super::scene::*;

const PROJECTS: u64 = 40;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    random.choice(choices).unwrap()
}

fn write_package(scene: &Scene, random: &mut Rng, folder: &str, inherits: bool) {
    let own = [
        "",
        "[dependencies] # mine\ntch = 'TCH'\n",
        "[dependencies.tch]\nversion = 'TCH'\n",
        "[dependencies]\ntorch = { package = 'tch', version = 'TCH' }\n",
        "[dependencies]\ntch = { version = 'TCH', optional = true }\n[features]\nml = ['dep:tch']\n",
        "[dev-dependencies]\ntch = 'TCH'\n",
        "[target.'cfg(unix)'.dependencies]\ntch = 'TCH'\n",
    ];
    let tch = match inherits && random.bool() {
        true => "[dependencies]\ntch.workspace = true\n",
        false => pick(random, &own),
    };
    let guard = format!("[build-dependencies]\n{}", own_guard());
    let of_script = pick(
        random,
        &[
            "",
            "",
            &guard,
            "[build-dependencies]\ncc = '1'\n",
            "[build_dependencies]\ncc = '1'\n",
        ],
    );
    let metadata = [
        "",
        "metadata = { own = 1 }\n",
        "[package.metadata.own]\na = 1 # why\n",
        "[package.metadata.torch_link_guard]\ngpu = 'V100'\n",
    ];
    let (name, metadata) = (folder.replace('.', "top"), pick(random, &metadata));
    let text = format!(
        "[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{metadata}{tch}{of_script}# the end\n"
    );
    let text = text
        .replace("TCH", TCH)
        .replace('\n', pick(random, &["\n", "\r\n"]));
    scene.write(&format!("{folder}/Cargo.toml"), &text);
    scene.write(
        &format!("{folder}/src/{}.rs", pick(random, &["main", "lib"])),
        "fn main() {}\n",
    );
    let scripts = [
        "",
        "",
        "fn main() {}\n",
        "fn main() {\n    println!(\"cargo:rerun-if-changed=a\"); // why\n    std::fs::read(\"a\").ok();\n}\n",
        "fn main() { std::fs::read(\"a\").ok(); }",
    ];
    if let Some(script) = Some(pick(random, &scripts)).filter(|own| !own.is_empty()) {
        scene.write(&format!("{folder}/build.rs"), script);
    }
}

/// Returns the folder in which to run `setup`.
fn write_project(scene: &Scene, random: &mut Rng) -> &'static str {
    scene.run("rm -r Cargo.toml src").ok();
    let configs = [
        "",
        "",
        "[env]\nA = '1' # why\n",
        "env.LIBTORCH = { value = '/old' }\n",
        "[build]\njobs = 1",
    ];
    if let Some(config) = Some(pick(random, &configs)).filter(|own| !own.is_empty()) {
        scene.write(
            pick(random, &[".cargo/config.toml", ".cargo/config"]),
            config,
        );
    }
    let members = pick(
        random,
        &["", "", "['a', 'b']", "['a', 'b']", "['?']", "['*']"],
    );
    let inherits = !members.is_empty() && random.bool();
    if members.is_empty() || members != "['*']" && random.bool() {
        write_package(scene, random, ".", inherits);
    }
    if members.is_empty() {
        return ".";
    }
    for folder in ["a", "b"] {
        write_package(scene, random, folder, inherits);
    }
    let root = std::fs::read_to_string(scene.at("Cargo.toml")).unwrap_or_default();
    let shared = format!("[workspace.dependencies]\ntch = '{TCH}'\n");
    let shared = if inherits { &shared } else { "" };
    scene.write(
        "Cargo.toml",
        &format!("{root}[workspace]\nresolver = '2'\nmembers = {members}\n{shared}"),
    );
    pick(random, &[".", "a"])
}

#[test]
fn cargo_accepts_after_setup_what_it_accepted_before() {
    // The tree fails on a stale lock file.
    let accepts = "cargo tree --workspace --all-features --locked --edges normal,build,dev --depth 1 --prefix none --no-dedupe";
    let (mut changed, mut undone) = (0, 0);
    for seed in 0..PROJECTS {
        let scene = Scene::with_install();
        let folder = write_project(&scene, &mut Rng::with_seed(seed));
        let before = scene.run(&format!("cargo generate-lockfile; {accepts}"));
        if before.status != Some(0) {
            continue;
        }
        let comments = || {
            scene
                .run("grep -rhoE '(#|//) [a-z ]+' . --exclude=Cargo.lock | sort")
                .stdout
        };
        let (contents, old_comments) = (scene.contents(), comments());
        let ran = scene.run(&format!("cd {folder}; {SET_UP}"));
        let after = scene.run(&format!(
            "{accepts}; find . -name build.rs -exec rustfmt --emit stdout {{}} + >/dev/null"
        ));
        let kept = before
            .stdout
            .lines()
            .all(|line| after.stdout.contains(line));
        assert!(
            after.status == Some(0) && kept && comments() == old_comments,
            "seed {seed}: {ran:?} {after:?}"
        );
        if ran.status == Some(0) {
            let again = scene.run(&format!("cd {folder}; torch-link-guard setup --json"));
            assert!(
                again.stdout.contains("\"changed\": false"),
                "seed {seed}: {again:?}"
            );
            changed += 1;
        } else {
            assert_eq!(scene.contents(), contents, "seed {seed}: {ran:?}");
            undone += 1;
        }
    }
    assert!(
        changed > PROJECTS / 2 && undone > 0,
        "{changed} changed, and {undone} were left alone"
    );
}
