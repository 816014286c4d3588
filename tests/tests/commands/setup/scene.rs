//! A user with a new project, an empty cache, and indexes on the disk.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use torch_link_guard_tests::*;

pub const NEW_GPU: &str = "--gpu 'RTX 3060' --driver 580.65";
pub const OLD_GPU: &str = "--gpu V100 --driver 535.104";
pub const SET_UP: &str = "torch-link-guard setup --yes --gpu 'RTX 3060' --driver 580.65";
pub const COMMIT: &str = "git init -q; git add -A; git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm all";
pub const PRINT_MAPS: &str = r#"fn main() {
    assert!(tch::threads() > 0);
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
}"#;

pub struct Scene(Shell);

impl Deref for Scene {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.0
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Shell {
        &mut self.0
    }
}

pub fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{rest}")
}

impl Scene {
    pub fn new() -> Self {
        let mut shell = Shell::default();
        shell.write("Cargo.toml", &manifest("app", "\n[dependencies]\n"));
        shell.write("src/main.rs", PRINT_MAPS);
        let url = |folder: &str| format!("file://{}", shell.plain(folder).display());
        let (pypi, pytorch) = (url("pypi"), url("pytorch"));
        shell.set("PIP_INDEX_URL", pypi);
        shell.set("TORCH_LINK_GUARD_TORCH_INDEX", pytorch);
        let cache = shell.plain("the cache");
        shell.set("TORCH_LINK_GUARD_CACHE", cache);
        // The scenes share their intermediate files, so that the guard is compiled once.
        shell.set("CARGO_BUILD_BUILD_DIR", target_folder().join("tmp/scenes"));
        shell.set("CARGO_NET_OFFLINE", "true");
        shell.set("CARGO_PROFILE_DEV_DEBUG", "false");
        shell.enter("unset PIP_FIND_LINKS PIP_EXTRA_INDEX_URL; export PIP_CONFIG_FILE=/dev/null");
        let mut scene = Self(shell);
        scene.has_gpus("");
        scene.offer_tch(&torch_sys());
        scene
    }

    /// Rows of name and capability, with driver 580.
    pub fn has_gpus(&mut self, rows: &str) {
        let lines: String = rows
            .lines()
            .map(|row| format!("echo '580.65.06, GPU-1, {row}'\n"))
            .collect();
        shell_script(self.plain("tools/nvidia-smi"), &lines);
        let tools = self.plain("tools");
        self.enter(&format!("export PATH='{}':\"$PATH\"", tools.display()));
    }

    /// Puts stand-ins of this release in the place of the registry's.
    pub fn offer_tch(&self, version: &str) {
        offer_tch(&self.plain(""), version, "");
    }

    pub fn use_the_registrys_tch(&self) {
        std::fs::remove_dir_all(self.plain(".cargo")).unwrap();
    }

    /// `version` may have a label, which puts the wheel on PyTorch's index.
    pub fn publish(&self, version: &str, cuda: &str, kernels: &str, alter: impl FnOnce(&Path)) {
        let folder = self.plain(&format!("made/torch-{version}"));
        let (release, index) = match version.split_once('+') {
            Some((release, label)) => (release, format!("pytorch/{label}")),
            None => (version, "pypi".to_owned()),
        };
        alter(&libtorch(&folder.join("torch"), release, cuda, kernels));
        let helper = self.plain("made/helper-1.0");
        write(helper.join("helper.py"), "");
        for (folder, requires, page) in [
            (
                folder,
                &["helper", "triton==3.9"][..],
                format!("{index}/torch"),
            ),
            (helper, &[], "pypi/helper".to_owned()),
        ] {
            pack_wheel(&folder, requires, &self.plain(&page));
            let list =
                r#"for name in *.whl; do echo "<a href='$name'>$name</a>"; done >index.html"#;
            succeed(
                command("sh")
                    .args(["-c", list])
                    .current_dir(self.plain(&page)),
            );
        }
    }

    pub fn publish_newest(&self) {
        self.publish(TORCH, CUDA, "75 80 86 90", |_| {});
    }

    /// An install that the shell names, so that nothing is downloaded.
    pub fn with_install() -> Self {
        let mut scene = Self::new();
        let root = libtorch(&scene.plain("own/torch"), TORCH, CUDA, "75 80 86 90");
        scene.set("LIBTORCH", root);
        scene
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.at(relative)).unwrap()
    }

    /// The name, time and content of everything in the project.
    pub fn fingerprint(&self) -> String {
        let list = "find . -mindepth 1 -printf '%p %T@ %l\\n' | sort; find . -type f -exec cksum {} + | sort";
        self.run(list).ok().stdout
    }

    /// The name and content of everything in the project.
    pub fn contents(&self) -> String {
        self.run("find . | sort; find . -type f -exec cksum {} + | sort")
            .ok()
            .stdout
    }

    pub fn cached(&self) -> String {
        let list = r#"ls "$TORCH_LINK_GUARD_CACHE" 2>/dev/null | grep -v '\.lock$' | xargs"#;
        self.run(list).stdout.trim().to_owned()
    }

    /// The chosen tch, libtorch and CUDA of a dry run, which must write nothing.
    #[track_caller]
    pub fn choice(&self, flags: &str) -> String {
        let before = (self.fingerprint(), self.cached());
        let choice = self.ask(&format!("setup --dry-run {flags}")).passes().json["choice"].take();
        assert_eq!((self.fingerprint(), self.cached()), before);
        ["tch", "libtorch", "cuda"]
            .map(|key| choice[key].as_str().unwrap_or("none"))
            .join(" ")
    }

    /// Builds in `folder` with plain Cargo, and returns the libraries that the program loads with
    /// an empty environment.
    #[track_caller]
    pub fn build_and_run(&self, folder: &str) -> String {
        self.run(&format!("cd {folder}; cargo build")).quiet();
        self.run(&format!("cd {folder}; env -i target/debug/app"))
            .ok()
            .stdout
    }
}

/// Names the checkout's guard, as a project may do already.
pub fn own_guard() -> String {
    format!(
        "torch-link-guard = {{ path = {:?} }}\n",
        repository().join("build-helper")
    )
}
