//! Carries out the recipes of docs/guide/teams.md.

use torch_link_guard_tests::*;

use super::scene::*;

/// A project for an L4, committed in `origin`, with a shell in a fresh clone of it.
struct Team {
    scene: Scene,
}

impl Team {
    /// `prepare` runs before the first `setup`.
    fn new(prepare: impl FnOnce(&Scene)) -> Self {
        let scene = Scene::new();
        scene.publish_newest();
        scene.write(".gitignore", "/target\n/dist\n");
        prepare(&scene);
        scene
            .run(&format!(
                "{} {COMMIT}; git branch -M main",
                team_recipe("Name the machine")
            ))
            .ok();
        let mut team = Self { scene };
        team.scene.run("git clone -q . ../origin").ok();
        team.clone_into("colleague");
        team
    }

    /// Moves to another machine, which has an empty cache.
    fn clone_into(&mut self, name: &str) {
        let scene = &mut self.scene;
        scene.root = scene.plain("");
        scene
            .run(&format!(
                "rm -rf {name} {name}-cache; git clone -q origin {name}"
            ))
            .ok();
        scene.root = scene.plain(name);
        let cache = scene.plain(&format!("{name}-cache"));
        scene.set("TORCH_LINK_GUARD_CACHE", cache);
    }

    fn follow(&self, heading: &str) -> Ran {
        self.scene.run(&team_recipe(heading))
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_colleague_gets_the_same_build_and_a_laptop_changes_nothing_for_others() {
    let mut team = Team::new(|_| {});
    team.scene
        .run("cargo metadata --format-version 1 --filter-platform host-tuple --locked; cargo check")
        .warned("libtorch-not-found");
    assert!(
        team.follow("A colleague's first day")
            .quiet()
            .stdout
            .contains("libtorch_cuda.so")
    );
    let laptop = team
        .follow("A laptop without a GPU")
        .warned("backend-not-linked");
    assert!(
        laptop.stdout.contains("libtorch_cpu.so") && !laptop.stdout.contains("libtorch_cuda.so")
    );
    assert_eq!(team.scene.run("git status --porcelain").ok().stdout, "");

    team.clone_into("laptop");
    team.scene.publish(&format!("{TORCH}+cpu"), "", "", |_| {});
    assert!(
        team.follow("A laptop without a GPU")
            .ok()
            .stdout
            .contains("+cpu/torch/lib/libtorch_cpu.so")
    );
    assert_eq!(team.scene.run("git status --porcelain").ok().stdout, "");

    // Only this project's build of torch-sys is outdated by a new link.
    let of_another = write(
        target_folder().join("tmp/scenes/debug/build/torch-sys-0/output"),
        "cargo:rustc-link-search=/other/.torch-link-guard/libtorch/lib",
    );
    let plan = team
        .scene
        .run("torch-link-guard setup --yes --backend gpu")
        .ok()
        .stdout;
    assert!(
        plan.contains("so that Cargo builds torch-sys again"),
        "{plan}"
    );
    let built = team.scene.run("cargo run").quiet();
    assert!(
        built.stderr.contains("Compiling torch-sys")
            && built.stdout.contains("libtorch_cuda.so")
            && of_another.exists()
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_an_upgrade_of_tch_is_recorded_and_a_build_job_notices_one_that_is_not() {
    let team = Team::new(|scene| {
        scene.offer_tch("0.27.0");
        scene.publish("2.15.0", "13.2", "75 80 86 90", |_| {});
        scene.write(
            "Cargo.toml",
            &manifest("app", "[dependencies]\ntch = '0.27'\n"),
        );
    });
    assert!(
        team.follow("A colleague's first day")
            .quiet()
            .stdout
            .contains("wheel-2.15.0")
    );
    team.scene.offer_tch(&torch_sys());
    assert!(
        team.follow("Upgrading tch")
            .quiet()
            .stdout
            .contains(&format!("wheel-{TORCH}/torch/lib"))
    );
    assert!(
        team.scene
            .read("Cargo.toml")
            .contains(&format!("libtorch = \"{TORCH}+cu"))
    );

    team.scene
        .run(&format!(
            "sed -i /^libtorch/s/{TORCH}/2.15.0/ Cargo.toml; {COMMIT}"
        ))
        .ok();
    let job = team
        .scene
        .run(&format!("KEPT=../kept; {}", team_recipe("A build job")));
    assert!(
        job.status == Some(1) && job.stdout.contains("+libtorch = "),
        "{job:?}"
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_second_build_job_downloads_nothing_and_compiles_torch_sys_from_the_cache() {
    tool("sccache");
    let mut team = Team::new(|_| {});
    // The system picks a free port, for a server of this test's own.
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let kept = team.scene.plain("kept");
    team.scene.set("KEPT", kept);
    team.scene.set("SCCACHE_SERVER_PORT", port.to_string());
    let mut job = || {
        team.clone_into("job");
        team.scene.run("touch ../crates-*/sys/src/lib.rs").ok();
        let ran = team.follow("A build job");
        let statistics = team.scene.run("sccache --stop-server").stdout;
        team.scene.run("rm -rf ../pypi ../pytorch").ok();
        ran.quiet();
        assert!(
            team.scene
                .run("env -i dist/app")
                .ok()
                .stdout
                .contains("dist/libtorch_cuda.so")
        );
        statistics.contains("Cache hits (Rust)")
    };
    assert_eq!([job(), job()], [false, true]);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_in_the_dockerfile_an_edit_of_the_sources_downloads_nothing() {
    let mut team = Team::new(|_| {});
    let (dockerfile, context) = (team_recipe("A Dockerfile"), team.scene.root.clone());
    let stage = dockerfile
        .split("WORKDIR /app\n")
        .nth(1)
        .unwrap()
        .split("\nFROM")
        .next()
        .unwrap();
    let (cached, repeated) = stage.split_at(stage.find("COPY . .").unwrap());
    team.scene.run("mkdir ../image").ok();
    team.scene.root = team.scene.plain("image");
    team.scene.set("CONTEXT", &context);
    let carry_out = |steps: &str| {
        let script = steps
            .lines()
            .map(|line| match line.split_once(' ').unwrap() {
                ("RUN", command) => format!("({command}) || exit\n"),
                (_, paths) => format!(
                    "(cd \"$CONTEXT\"; tar c {}) | tar x -m\n",
                    paths.rsplit_once(' ').unwrap().0
                ),
            });
        team.scene.run(&String::from_iter(script)).quiet().stderr
    };
    carry_out(cached);
    team.scene.run("rm -r ../pypi").ok();
    let printed = carry_out(repeated);
    assert!(
        printed.contains("Compiling app") && !printed.contains("Compiling torch-sys"),
        "{printed}"
    );
    assert!(
        team.scene
            .run("mv libraries dist/lib; env -i dist/app")
            .ok()
            .stdout
            .contains("dist/lib/libtorch_cuda.so")
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_lint_job_with_real_tch_needs_no_libtorch_and_no_model() {
    let team = Team::new(|scene| {
        scene.use_the_registrys_tch();
        scene.write("Cargo.toml", &manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n[package.metadata.torch-link-guard]\nmodel = ['absent.pt']\n")));
        scene.write("src/main.rs", "fn main() {\n    tch::manual_seed(1);\n}\n");
        std::fs::copy(repository().join("Cargo.lock"), scene.at("Cargo.lock")).unwrap();
    });
    let ran = team.follow("A lint job").warned("libtorch-not-found");
    assert!(ran.stderr.contains("absent.pt"), "{ran:?}");
}
